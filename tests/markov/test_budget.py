"""Tests that generation cost is bounded for any corpus and prompt, in steps rather than time."""

from functools import cache
from random import Random

import pytest

from tests.markov.models import InstrumentedCorpus, generate_messages

MAX_STEP_COUNT = 2_000_000
"""About twenty full scans of a test corpus."""
SPAM_GENERATORS = {
    "one emoji": lambda rng: "😂 " * rng.randint(20, 200),
    "two alternating emoji": lambda rng: "😂 🔥 " * rng.randint(10, 100),
    "three emoji at random": lambda rng: " ".join(rng.choices("😂🔥🎉", k=rng.randint(20, 200))),
    "short sentences": lambda rng: "😂 😂 😂\n" * rng.randint(5, 45),
    "interleaved with words": lambda rng: " ".join(
        f"😂 😂 w{rng.randrange(300)} w{rng.randrange(300)}\n" for _ in range(20)
    ),
}


@cache
def build_spam_corpus(spam_type, non_spam_count):
    rng = Random(1)
    return InstrumentedCorpus(
        [
            *(SPAM_GENERATORS[spam_type](rng) for _ in range(1000)),
            *generate_messages(rng, non_spam_count),
        ]
    )


@pytest.fixture(params=SPAM_GENERATORS)
def spam_type(request):
    return request.param


def reset_corpus(corpus):
    corpus.step_count, corpus.rng = 0, Random(1)
    return corpus


@pytest.mark.parametrize("non_spam_count", [0, 200])
@pytest.mark.parametrize("order", [0, 1, 3])
@pytest.mark.parametrize(("prompt", "is_opening"), [("", False), ("😂", False), ("😂", True)])
def test_generator_step_count_is_bounded_on_spam_corpus(
    spam_type, non_spam_count, order, prompt, is_opening
):
    corpus = reset_corpus(build_spam_corpus(spam_type, non_spam_count))
    assert prompt in corpus.generate_sentence(prompt, is_opening=is_opening, order=order).text
    assert 0 < corpus.step_count < MAX_STEP_COUNT


def test_generator_step_count_is_bounded_for_maximum_prompt_length():
    corpus = reset_corpus(build_spam_corpus("one emoji", 0))
    assert corpus.generate_sentence("😂 " * 100, max_words=100).text.count("😂") == 100
    assert 0 < corpus.step_count < MAX_STEP_COUNT


def test_generator_step_count_is_bounded_when_all_candidates_are_rejected(spam_type):
    corpus = reset_corpus(build_spam_corpus(spam_type, 200))
    assert corpus.generate_sentence("😂", render=lambda _: "") is None
    assert 0 < corpus.step_count < MAX_STEP_COUNT


def test_generator_prefers_non_spam_occurrences_of_prompt():
    rng = Random(1)
    non_spam_texts = [f"{text} 😂" for text in generate_messages(rng, 20)]
    corpus = InstrumentedCorpus(
        [
            *(SPAM_GENERATORS["one emoji"](rng) for _ in range(1000)),
            *non_spam_texts,
            *generate_messages(rng, 200),
        ]
    )
    for _ in range(10):
        assert len(set(corpus.generate_sentence("😂").text.split())) > 2
