"""Corpus files, the CLI that imports them, and result tables."""

import gzip
import json
import re
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from random import Random

from loopback.process import CLI_COMMAND

CorpusMessage = dict[str, str]
"""An object with the keys `author` and `content`."""


def load_messages(paths: Iterable[Path]) -> list[CorpusMessage]:
    """Return the concatenated objects of the JSON Lines files `paths`, which may be gzipped."""
    messages: list[CorpusMessage] = []
    for path in paths:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
            messages += (json.loads(line) for line in file if line.strip())
    return messages


def write_messages(path: Path, messages: Iterable[CorpusMessage]) -> Path:
    """Write `messages` to `path` as JSON Lines, and return `path`."""
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(message, ensure_ascii=False) + "\n" for message in messages)
    return path


def run_subcommand(database_path: Path, *arguments: object) -> str:
    """Run `markov-bot` with `arguments` on `database_path`, and return its stdout."""
    command = [*CLI_COMMAND, *map(str, arguments), "--db", str(database_path)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout


def import_messages(database_path: Path, messages: Iterable[CorpusMessage]) -> Path:
    """Import `messages` into the local channel of `database_path`, and return that path."""
    import_path = write_messages(database_path.with_suffix(".jsonl"), messages)
    run_subcommand(database_path, "seed", import_path)
    return database_path


def compute_quantile(values: Sequence[float], quantile: float) -> float:
    """Return the element of `values` at `quantile`, from 0 to 1, without interpolation."""
    return sorted(values)[min(int(len(values) * quantile), len(values) - 1)]


def format_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """Return `header` and `rows` as a Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def extend_corpus(messages: Sequence[CorpusMessage], total_count: int) -> Iterator[CorpusMessage]:
    """Yield `messages`, then random walks of their order-2 chain, up to `total_count` messages.

    A word with frequency 1 gets a new prefix after every `len(messages)` walks, so that the
    vocabulary keeps growing as it does in real chat.
    """
    rng, frequencies = Random(1), _count_words(messages)
    successors = defaultdict(list)
    for message in messages:
        words = ["", "", *message["content"].split(), ""]
        for index in range(len(words) - 2):
            successors[words[index], words[index + 1]].append(words[index + 2])
    yield from messages
    for index in range(len(messages), total_count):
        prefix, words = chr(ord("a") + index // len(messages) % 26), ["", ""]
        while (word := rng.choice(successors[words[-2], words[-1]])) and len(words) < 300:
            words.append(word)
        text = " ".join(prefix + word if frequencies[word] == 1 else word for word in words[2:])
        yield {"content": text or "ok", "author": rng.choice(messages)["author"]}


def select_keywords(messages: Sequence[CorpusMessage], word_count: int) -> dict[str, list[str]]:
    """Return `word_count` "rare" words, with frequency 2 to 5, and the most "common" ones."""
    prose_frequencies = _count_words(
        message
        for message in messages
        if re.fullmatch("[A-Za-z][A-Za-z ,.?']*", message["content"])
    )
    words = [
        word for word, _ in prose_frequencies.most_common() if re.fullmatch("[a-z]{1,19}", word)
    ]
    frequencies = _count_words(messages)
    rare_words = [word for word in words if 2 <= frequencies[word] <= 5]
    return {
        "rare": Random(1).sample(rare_words, min(word_count, len(rare_words))),
        "common": words[:word_count],
    }


def _count_words(messages: Iterable[CorpusMessage]) -> Counter[str]:
    return Counter(word for message in messages for word in message["content"].split())
