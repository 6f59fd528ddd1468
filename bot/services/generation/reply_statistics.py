"""Weighs what members replied to messages like the one being answered."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from bot.markov.association import compute_log_likelihood_ratio
from bot.markov.corpus import WordIds
from bot.markov.lines import Line
from bot.services.generation.retrieval import Exchange, Reply
from bot.services.generation.snapshot_reader import SnapshotReader
from bot.services.snapshot import ModelSnapshot
from bot.storage import vocabulary

MAX_REPLY_PHRASE_LENGTH = 4
_READ_IN_FULL = 14
"""So many exchanges have their long replies read too. Of the others, only the short ones count."""
_SHORT_REPLY, _LONG_REPLY = 6, 60
_NEWCOMER = 0.4
"""A member who was not talking just before a call is less likely to be answering it."""
_OCCASIONS_FOR_WORD = 3
_SURPRISING_WORD = 8.0
"""Hundreds of words are tested, so it takes a lot for one to be no accident."""


@dataclass
class ReplyPhrase:
    """A short line that stands among the replies."""

    lines: list[Line] = field(default_factory=list)
    """As it was written, once for each occasion."""
    support: float = 0
    is_direct: bool = False
    """Whether it opened a reply by a member who had also spoken just before the call."""


class ReplyStatistics:
    """The replies of some exchanges, and what they have in common."""

    def __init__(self, view: ModelSnapshot, exchanges: list[Exchange]) -> None:
        self._view = view
        self._count = sum(len(exchange.replies) for exchange in exchanges)
        self._direct = {
            it.post.document_id for found in exchanges for it in found.replies if it.was_talking
        }
        self.support = {
            reply.post.document_id: exchange.similarity
            * reply.weight
            * (reply.was_talking or _NEWCOMER)
            for index, exchange in enumerate(exchanges)
            for reply in exchange.replies
            if reply.post.token_count <= (_LONG_REPLY if index < _READ_IN_FULL else _SHORT_REPLY)
        }
        """For the ref of each reply that was read, how much it says about the answer to give."""
        self.lines = SnapshotReader(view).load_lines(self.support)
        occasions = [
            [
                (reply, line)
                for reply in it.replies
                for line in self.lines.get(reply.post.document_id, ())
            ]
            for it in exchanges
        ]
        self.agreed = self._agreed_words(occasions)
        """The words that far more occasions have than chance would give, with their surprise."""
        self.phrases = self._phrases(occasions)

    def compute_log_likelihood_ratio(self, phrase: ReplyPhrase, uses: int) -> float:
        """How unlikely it is by chance that so many replies hold a phrase with so many uses."""
        return compute_log_likelihood_ratio(
            len(phrase.lines), self._count * uses / len(self._view.corpus)
        )

    def get_opening_words(self) -> dict[WordIds, float]:
        """The support of each word that stands apart at the start of a reply, as in "oh, I see"."""
        support: defaultdict[WordIds, float] = defaultdict(float)
        for ref, lines in self.lines.items():
            if lines and lines[0].pauses and ref in self._direct:
                support[lines[0].tokens.word_ids[:1]] += self.support[ref]
        return support

    def _agreed_words(self, occasions: list[list[tuple[Reply, Line]]]) -> dict[int, float]:
        counts: Counter[int] = Counter()
        for said in occasions:
            counts.update({word for _, line in said for word in line.tokens.word_ids})
        repeated = [word for word, count in counts.items() if count >= _OCCASIONS_FOR_WORD]
        uses = vocabulary.get_frequencies(self._view.connection, self._view.model_ids, repeated)
        share = self._count / len(self._view.corpus)
        surprises = {
            word: compute_log_likelihood_ratio(counts[word], uses[word] * share) for word in uses
        }
        return {word: it for word, it in surprises.items() if it >= _SURPRISING_WORD}

    def _phrases(self, occasions: list[list[tuple[Reply, Line]]]) -> dict[WordIds, ReplyPhrase]:
        phrases: dict[WordIds, ReplyPhrase] = {}
        for said in occasions:
            first_uses = {line.tokens.word_ids: (reply, line) for reply, line in reversed(said)}
            for words, (reply, line) in first_uses.items():
                if len(words) <= MAX_REPLY_PHRASE_LENGTH:
                    phrase = phrases.setdefault(words, ReplyPhrase())
                    phrase.lines.append(line)
                    phrase.support += self.support[reply.post.document_id]
                    phrase.is_direct |= (
                        reply.was_talking and line is self.lines[reply.post.document_id][0]
                    )
        return phrases
