"""Transition probabilities of the "Jack and Jill" corpus, queried through the CLI."""

import re
from collections import Counter, defaultdict
from fractions import Fraction
from itertools import pairwise

import pytest

from tests.cli.fixtures import RHYME_PATH

pytestmark = pytest.mark.usefixtures("rhyme")

EXPECTED_TRANSITIONS = {
    "Jack": {"and": 2, "fell": 1},
    "and": {"jill": 2, "broke": 1, "home": 1, "bound": 1, "brown": 1},
    "as": {"fast": 1, "he": 1},
    "he": {"could": 1, "went": 1},
    "his": {"crown": 1, "head": 1},
    "Jill": {"went": 1, "came": 1},
    "to": {"fetch": 1, "bed": 1},
    "up": {"the": 1, "got": 1},
    "went": {"up": 1, "to": 1},
}


def split_words(text):
    return re.findall("[a-z]+", text.lower())


@pytest.mark.parametrize(("word", "counts"), EXPECTED_TRANSITIONS.items())
def test_next_returns_transition_counts(run, word, counts):
    rows = run("next", word, "--json").json
    assert {row["word"].lower(): row["count"] for row in rows} == counts
    assert [row["count"] for row in rows] == sorted(counts.values(), reverse=True)
    for row in rows:
        assert row.keys() == {"word", "count", "probability"}
        assert row["probability"] == pytest.approx(row["count"] / sum(counts.values()))


def test_next_encodes_end_of_sentence_as_null(run):
    assert run("next", "water", "--json").json == [{"word": None, "count": 1, "probability": 1}]


def test_explain_returns_step_probabilities(run):
    explanation = run("explain", "Jack fell down and home did trot", "--json").json
    assert explanation.keys() == {"steps", "average", "probability"}
    assert explanation["steps"][0].keys() == {"word", "next", "probability"}
    steps = [step["probability"] for step in explanation["steps"]]
    assert steps == pytest.approx([1 / 3, 1, 1, 1 / 6, 1, 1])
    assert (explanation["average"], explanation["probability"]) == pytest.approx((0.75, 1 / 18))


def test_raw_sentence_frequencies_match_transition_probabilities(run):
    successors = defaultdict(list)
    for line in RHYME_PATH.read_text().splitlines():
        for word, successor in pairwise([*split_words(line), None]):
            successors[word].append(successor)
    probabilities = Counter()

    def enumerate_walks(sentence, probability):
        if sentence[-1] is None or len(sentence) == 7:
            probabilities[" ".join(filter(None, sentence))] += probability
            return
        for successor in (choices := successors[sentence[-1]]):
            enumerate_walks([*sentence, successor], probability / len(choices))

    enumerate_walks(["jack"], Fraction(1))
    sample_count = 5000
    options = f"--start --raw --order 1 --max-words 7 --seed 1 -n {sample_count}".split()
    observed_counts = Counter(
        " ".join(split_words(line)) for line in run("say", "Jack", *options).stdout.splitlines()
    )
    assert observed_counts.total() == sample_count
    assert "jack fell down and bound his crown" in observed_counts
    assert observed_counts.keys() == probabilities.keys()
    expected_counts = {
        text: probability * sample_count for text, probability in probabilities.items()
    }
    chi_square = sum(
        (observed_counts[text] - count) ** 2 / count for text, count in expected_counts.items()
    )
    degrees_of_freedom = len(probabilities) - 1
    # The 0.999 quantile, by the Wilson-Hilferty approximation.
    variance = 2 / (9 * degrees_of_freedom)
    assert chi_square < degrees_of_freedom * (1 - variance + 3.09 * variance**0.5) ** 3
