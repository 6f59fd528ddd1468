"""Tests of the size limits of `RecentSentenceCache`."""

from bot.services import recent_sentences
from bot.services.recent_sentences import RecentSentenceCache


def test_cache_retains_newest_sentences_in_order():
    cache = RecentSentenceCache()
    sentences = [(word_id,) for word_id in range(10)]
    for sentence in sentences:
        cache.add_sentence(1, sentence)
    assert cache.get_sentences(1) == sentences[2:]


def test_cache_evicts_least_recently_written_channel(monkeypatch):
    monkeypatch.setattr(recent_sentences, "_MAX_CHANNEL_COUNT", 2)
    cache = RecentSentenceCache()
    for channel_id in (1, 2, 1, 3):
        cache.add_sentence(channel_id, (7,))
    assert [len(cache.get_sentences(channel_id)) for channel_id in (1, 2, 3)] == [2, 0, 1]
