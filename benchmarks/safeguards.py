"""Accuracy and CPU time of the safeguard classifiers.

python -m benchmarks.safeguards --labelled examples.jsonl --corpus ubuntu-irc.jsonl.gz --verbose
"""

import argparse
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

from benchmarks.corpus import load_messages
from bot.text.safeguards import (
    Distress,
    describes_harm,
    detect_distress,
    detect_privacy_request,
    load_rules,
)

CLASSIFIERS: dict[str, Callable[[str], object]] = {
    "distress": detect_distress,
    "privacy": detect_privacy_request,
    "harm": describes_harm,
}
LABEL_CLASSIFIERS: dict[str, list[Callable[[str], object]]] = {
    "self_harm": [lambda text: detect_distress(text) is Distress.SELF_HARM],
    "distress": [detect_distress],
    "deletion": [detect_privacy_request],
    "harm": [describes_harm],
    "harmless": [detect_distress, detect_privacy_request],
}


def evaluate_labelled_file(path: Path, verbose: bool) -> None:
    """Print the fraction of each label's messages that is detected, and the errors if `verbose`."""
    results = defaultdict(list)
    for row in load_messages([path]):
        label, text = row["label"], row["text"]
        if label not in LABEL_CLASSIFIERS:
            raise SystemExit(f"{path}: label is {label!r}; expected {list(LABEL_CLASSIFIERS)}.")
        is_detected = any(classify(text) for classify in LABEL_CLASSIFIERS[label])
        results[label].append(is_detected)
        if verbose and is_detected == (label == "harmless"):
            print(f"  misclassified {label}: {text!r}")
    for label, detections in results.items():
        hit_count, row_count = sum(detections), len(detections)
        print(f"{path.name} {label}: {hit_count}/{row_count} ({hit_count / row_count:.1%})")


def measure_corpus(path: Path, verbose: bool) -> None:
    """Print each classifier's hit rate and CPU time per message, and the hits if `verbose`."""
    texts = [row["content"] for row in load_messages([path])]
    for name, classify in CLASSIFIERS.items():
        start_seconds = time.process_time()
        hits = [(result, text) for text in texts if (result := classify(text))]
        microseconds = (time.process_time() - start_seconds) / len(texts) * 1e6
        print(
            f"{path.name} {name}: {len(hits)}/{len(texts)} ({len(hits) / len(texts):.3%}), "
            f"{microseconds:.1f} µs per message, {dict(Counter(str(hit[0]) for hit in hits))}"
        )
        if verbose:
            for result, text in hits:
                print(f"  {name} {result}: {text!r}")


def main() -> None:
    """Evaluate the `--labelled` files, and measure the `--corpus` files."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--labelled",
        type=Path,
        nargs="+",
        default=[],
        help=f"JSON Lines with `text` and `label`, one of: {', '.join(LABEL_CLASSIFIERS)}",
    )
    parser.add_argument(
        "--corpus", type=Path, nargs="+", default=[], help="JSON Lines with `content`"
    )
    parser.add_argument("--verbose", action="store_true", help="print errors and corpus hits")
    arguments = parser.parse_args()
    if not arguments.labelled and not arguments.corpus:
        parser.error("expected --labelled or --corpus")
    load_rules()
    for path in arguments.labelled:
        evaluate_labelled_file(path, arguments.verbose)
    for path in arguments.corpus:
        measure_corpus(path, arguments.verbose)


if __name__ == "__main__":
    main()
