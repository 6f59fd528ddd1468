"""What the channel did before when somebody posted a message like the one being answered."""

import math
from collections.abc import Iterable
from random import Random
from typing import NamedTuple

from bot.clock import SECOND
from bot.markov.corpus import BOUNDARY_ID, OFFSET_BITS, WordIds, find_phrase_positions
from bot.services.generation.input_analysis import AnalyzedMessage
from bot.services.snapshot import ModelSnapshot
from bot.storage import conversations
from bot.storage.conversations import MessageMetadata

_SEARCHED = 72
_SAMPLE = 20_000
_FEWEST_OPENINGS = 15
_LEAST_LIKENESS = 0.15
_FAIR_LIKENESS = 0.3
_LOOSE_MATCHES = 14
"""Where no call has a fair likeness, only so many are worth reading."""
_NEAR_THE_BEST = 0.6
"""A share of the third best likeness, so that one lucky match does not hide the others."""
_MESSAGES_BEFORE, _MESSAGES_AFTER = 5, 4
_REPLY_WEIGHTS = 1.0, 0.6, 0.4
"""For the first message by another member, the second and the third."""
_LONGEST_SILENCE = 3600 * SECOND
_OCCASION_MESSAGES = 10
_OCCASION_TIME = 600 * SECOND
"""Messages that are this far apart, in number or in time, belong to separate occasions."""


class Reply(NamedTuple):
    """A learned message that may be a reply to an earlier one."""

    post: MessageMetadata
    weight: float
    """How likely it is to answer the call, rather than something else, up to 1."""
    was_talking: bool
    """Whether its member also spoke just before the call."""


class Exchange(NamedTuple):
    """A learned message, and what other members said right after it."""

    similarity: float
    """From 0 to 1: how much its *call*, the first message, is like the one being answered."""
    replies: list[Reply]


def find_similar_exchanges(view: ModelSnapshot, heard: AnalyzedMessage) -> list[Exchange]:
    """The exchanges whose call is most like a message, best first, each from its own occasion."""
    query = heard.query
    shares = {ref: it for ref, it in query.alike(_SEARCHED).items() if it >= _LEAST_LIKENESS}
    likeness = {
        post: shares[post.document_id] * math.sqrt(min(len(query.words) / post.token_count, 1))
        for post in conversations.get_message_metadata(
            view.connection, shares.keys() - heard.document_ids
        )
    }
    calls = filter_distinct_conversations(sorted(likeness, key=lambda post: -likeness[post]))
    if calls and likeness[calls[0]] < _FAIR_LIKENESS:
        del calls[_LOOSE_MATCHES:]
    least = max(_NEAR_THE_BEST * likeness[calls[:3][-1]], _LEAST_LIKENESS) if calls else 0
    return _exchanges(view, heard, {it: likeness[it] for it in calls if likeness[it] >= least})


def find_exchanges_by_opening(
    view: ModelSnapshot, opening: WordIds, heard: AnalyzedMessage, rng: Random
) -> list[Exchange]:
    """Random exchanges whose call opens with some words, as far as enough calls do."""
    corpus = view.corpus.sample_subcorpus(rng, _SAMPLE)
    for length in range(len(opening), 0, -1):
        start = (BOUNDARY_ID, *opening[:length])
        if len(positions := find_phrase_positions(corpus, start, min_count=_FEWEST_OPENINGS)):
            chosen = rng.sample(range(len(positions)), min(len(positions), _SEARCHED))
            refs = set((positions[chosen] >> OFFSET_BITS).tolist())
            break
    else:
        refs = {corpus.sample_document_id(rng) for _ in range(_SEARCHED)}
    calls = filter_distinct_conversations(
        conversations.get_message_metadata(view.connection, refs - heard.document_ids)
    )
    return _exchanges(view, heard, dict.fromkeys(calls, _LEAST_LIKENESS))


def filter_distinct_conversations(posts: Iterable[MessageMetadata]) -> list[MessageMetadata]:
    """Some posts, leaving out any from the same occasion as one before it."""
    kept: dict[int, MessageMetadata] = {}
    for post in posts:
        near = kept.keys() & range(
            post.document_id - _OCCASION_MESSAGES + 1, post.document_id + _OCCASION_MESSAGES
        )
        if all(_are_long_apart(post, kept[ref]) for ref in near):
            kept[post.document_id] = post
    return list(kept.values())


def _exchanges(
    view: ModelSnapshot, heard: AnalyzedMessage, likeness: dict[MessageMetadata, float]
) -> list[Exchange]:
    around = conversations.get_adjacent_messages(
        view.connection, list(likeness), _MESSAGES_BEFORE, _MESSAGES_AFTER
    )
    return [
        Exchange(likeness[call], _replies(call, around[call.document_id], heard))
        for call in likeness
    ]


def _replies(
    call: MessageMetadata, neighbours: list[MessageMetadata], heard: AnalyzedMessage
) -> list[Reply]:
    """The first few messages that other members posted soon after a call."""
    talking = {post.member_id for post in neighbours if post.sort_key < call.sort_key}
    later = [
        post
        for post in neighbours
        if _may_reply(post, call) and post.document_id not in heard.document_ids
    ]
    pairs = zip(later, _REPLY_WEIGHTS, strict=False)
    return [Reply(post, weight, post.member_id in talking) for post, weight in pairs]


def _may_reply(post: MessageMetadata, call: MessageMetadata) -> bool:
    is_by_another = post.member_id != call.member_id or not call.member_id
    return is_by_another and 0 < post.sort_key - call.sort_key <= _LONGEST_SILENCE


def _are_long_apart(post: MessageMetadata, other: MessageMetadata) -> bool:
    return (
        min(post.message_key, other.message_key) > 0
        and abs(post.message_key - other.message_key) >= _OCCASION_TIME
    )
