"""Builds a corpus from the messages of one or two members, for a sentence in their style."""

from collections.abc import Sequence
from random import Random

from bot.errors import UserError
from bot.markov.corpus import OFFSET_BITS, Corpus, MemoryCorpus, TokenSequence
from bot.services.generation.prompts import PromptMode
from bot.services.snapshot import InputWord, ModelSnapshot
from bot.storage import conversations, index_reader, messages, rules

_MAX_SEARCHED_WORDS = 3
_MAX_SEARCHED_POSTINGS = 30_000
"""Per prompt word, the number of postings that are searched for messages by the member."""
_MAX_MESSAGES_PER_WORD = 30


class ImitationError(UserError):
    """The members in `member_ids` cannot be imitated. The interface adds their names."""

    def __init__(self, message: str, member_ids: Sequence[int], *, code: str) -> None:
        super().__init__(message, code=code)
        self.member_ids = member_ids


def build_member_corpus(
    snapshot: ModelSnapshot,
    member_ids: Sequence[int],
    requester_id: int,
    words: list[InputWord],
    rng: Random,
) -> Corpus:
    """Return a sample of the messages by `member_ids`, including uses of the rarest `words`.

    Raise `ImitationError` if a member other than `requester_id` has not consented, or if a
    member has no messages.
    """
    connection, model_ids = snapshot.connection, snapshot.model_ids
    samples = []
    for member_id in member_ids:
        if member_id != requester_id and not rules.has_imitation_consent(connection, member_id):
            message = "This member has not allowed imitation with `mimic on`."
            raise ImitationError(message, [member_id], code="imitation_not_allowed")
        sample = index_reader.sample_member_messages(connection, model_ids, member_id, rng)
        if not sample:
            message = _describe_missing_messages(snapshot, member_id)
            raise ImitationError(message, [member_id], code="no_messages_by_member")
        samples.append(sample | _find_messages_with_words(snapshot, member_id, words, rng))
    return MemoryCorpus(samples)


def restrict_to_member_words(
    corpus: Corpus, member_ids: Sequence[int], words: list[InputWord], mode: PromptMode
) -> list[InputWord]:
    """Return `words`, with those that `corpus` lacks marked as unknown.

    Raise `ImitationError` if it lacks all of them, or in `mode` "start" any of them.
    """
    known_ids = {word.id for word in words if word.frequency}
    used_ids = {word_id for word_id in known_ids if len(corpus.get_postings([(word_id,)])[1])}
    are_used = [word.id in used_ids for word in words]
    if words and not (all(are_used) if mode == "start" else any(are_used)):
        subject = "that word" if len(words) == 1 else "those words"
        message = f"Their messages in this model do not contain {subject}."
        raise ImitationError(message, member_ids, code="unknown_word")
    return [word if word.id in used_ids else word._replace(frequency=0) for word in words]


def _describe_missing_messages(snapshot: ModelSnapshot, member_id: int) -> str:
    description = "This model contains no messages by this member."
    if messages.has_possible_imports(snapshot.connection, snapshot.model_ids, member_id):
        description += (
            " A seeded file does not count, because its author ids are missing or unverified."
            " An admin's `seed` of the channel's history does."
        )
    return description


def _find_messages_with_words(
    snapshot: ModelSnapshot, member_id: int, words: list[InputWord], rng: Random
) -> dict[int, TokenSequence]:
    """Return messages by `member_id` that contain the rarest of `words`, by document id."""
    corpus, document_ids = snapshot.corpus, []
    known_words = sorted({(word.frequency, word.id) for word in words if word.frequency})
    for frequency, word_id in known_words[:_MAX_SEARCHED_WORDS]:
        subcorpus = corpus.sample_subcorpus(rng, len(corpus) * _MAX_SEARCHED_POSTINGS // frequency)
        positions = subcorpus.get_postings([(word_id,)])[1][:_MAX_SEARCHED_POSTINGS]
        document_ids += conversations.filter_by_author(
            snapshot.connection, member_id, positions >> OFFSET_BITS, _MAX_MESSAGES_PER_WORD
        )
    return {document_id: corpus.get_message(document_id) for document_id in document_ids}
