"""Caches the latest generated sentences of each channel, so that generation avoids repeats."""

from cachetools import FIFOCache

from bot.markov.corpus import WordIds

_MAX_SENTENCES_PER_CHANNEL = 8
_MAX_CHANNEL_COUNT = 2000


class RecentSentenceCache:
    """Stores word ids only, so it retains no erased text. Evicts the least recently written."""

    def __init__(self) -> None:
        self._sentences = FIFOCache[int, list[WordIds]](_MAX_CHANNEL_COUNT)

    def get_sentences(self, channel_id: int) -> list[WordIds]:
        """Return the recent sentences of `channel_id`, oldest first."""
        return list(self._sentences.get(channel_id, ()))

    def add_sentence(self, channel_id: int, sentence: WordIds) -> None:
        """Append `sentence` to the recent sentences of `channel_id`."""
        sentences = [*self._sentences.pop(channel_id, ()), sentence]
        self._sentences[channel_id] = sentences[-_MAX_SENTENCES_PER_CHANNEL:]
