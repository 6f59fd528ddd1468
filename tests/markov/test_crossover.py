import statistics
from random import Random

import pytest

from bot.markov.corpus import find_ngram_matches, find_phrase_positions
from bot.markov.novelty import compute_overlap_ratio
from bot.markov.random_walk import MarkovChain
from tests.markov.models import InstrumentedCorpus, generate_messages


@pytest.mark.parametrize("message_count", [500, 20_000])
def test_generator_median_overlap_ratio_does_not_exceed_limit(message_count):
    corpus = InstrumentedCorpus(
        generate_messages(Random(message_count), message_count, vocabulary_size=3000)
    )
    sentences = [corpus.generate_sentence().tokens.word_ids for _ in range(100)]
    overlap_ratios = [
        find_ngram_matches(corpus, word_ids).length.max() / len(word_ids) for word_ids in sentences
    ]
    assert statistics.median(overlap_ratios) <= 0.6
    assert len(set(sentences)) > 90


def test_crossover_prefers_shared_clause_boundary():
    corpus = InstrumentedCorpus(
        [
            "we baked the pizza all night long, but nobody came to eat any of it",
            "my sister tried to fix her bike, but the chain fell off once more today",
            "they had nothing left to give us but some old bread from last week's fair",
        ]
    )
    assert {corpus.generate_sentence("pizza").text for _ in range(10)} == {
        "we baked the pizza all night long, but the chain fell off once more today"
    }


def test_crossover_satisfies_low_max_words_without_random_walk(monkeypatch):
    monkeypatch.delattr(MarkovChain, "sample_walk")
    corpus = InstrumentedCorpus(generate_messages(Random(1), 3000))
    for _ in range(30):
        sentence = corpus.generate_sentence(max_words=6)
        assert sentence.is_novel
        assert len(sentence.tokens.word_ids) <= 6


def test_find_phrase_positions_counts_overlapping_occurrences():
    rng = Random(1)
    texts = [" ".join(rng.choices("ab", [4, 1], k=rng.randint(1, 20))) for _ in range(200)]
    corpus = InstrumentedCorpus(texts)
    for phrase in (text[: 2 * length - 1] for text in texts for length in (3, 4, 7, 12)):
        expected_count = sum(
            text.startswith(phrase, offset) for text in texts for offset in range(len(text))
        )
        word_ids = corpus.encode_words(phrase)
        assert len(find_phrase_positions(corpus, word_ids, expected_count)) == expected_count
        assert len(find_phrase_positions(corpus, word_ids, expected_count + 1)) == 0


def test_overlap_ratio_is_one_for_repeated_bigram():
    corpus = InstrumentedCorpus(["ha ha", "so funny"])
    assert compute_overlap_ratio(corpus, corpus.encode_words("ha ha ha ha")) == 0
    assert compute_overlap_ratio(corpus, corpus.encode_words("ha ha ha ha ha")) == 1
