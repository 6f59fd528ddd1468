"""Builds a tree of the most probable transitions from a word."""

from collections.abc import Sequence
from statistics import mode
from typing import NamedTuple

from bot.markov.corpus import BOUNDARY_ID, MAX_TOKENS, OFFSET_BITS, WordIds, find_phrase_positions
from bot.services.snapshot import ModelSnapshot, UnknownWordError
from bot.storage import lexicon
from bot.text.tokenizer import join_tokens, strip_punctuation

_MAX_CHILD_COUNT = 5
_MAX_GRANDCHILD_COUNT = 12
"""The total for the tree, divided equally among the children of the root."""
_EXTRA_CANDIDATE_COUNT = 5
"""The successors read beyond the limit, because the output filter may reject some."""
_MAX_SURFACE_FORM_SAMPLES = 5


class TransitionNode(NamedTuple):
    """A transition, with its most probable successors."""

    word: str | None
    """None for the end of the sentence."""
    probability: float
    children: Sequence[TransitionNode] = ()


class TransitionTree(NamedTuple):
    """The most probable paths of two transitions from `word`."""

    word: str
    children: Sequence[TransitionNode]
    omitted_count: int
    """The number of successors of `word` that are not in `children`."""


class _Transition(NamedTuple):
    word_id: int
    token: str
    """Empty for the end of the sentence."""
    probability: float

    def to_node(self, children: Sequence[TransitionNode] = ()) -> TransitionNode:
        return TransitionNode(join_tokens([self.token]) or None, self.probability, children)


def build_transition_tree(snapshot: ModelSnapshot, text: str) -> TransitionTree:
    """Return the tree of depth 2 for the last word of `text`, with unadjusted probabilities."""
    root = _get_root(snapshot, text)
    children, successor_count = _get_transitions(snapshot, [root], _MAX_CHILD_COUNT)
    if successor_count > len(children):
        children = children[: _MAX_CHILD_COUNT - 1]  # Reserves a row for `omitted_count`.
    nodes = []
    for child in children:
        grandchildren: list[_Transition] = []
        if child.word_id != BOUNDARY_ID:
            limit = min(_MAX_GRANDCHILD_COUNT // len(children), _MAX_CHILD_COUNT)
            grandchildren, _ = _get_transitions(snapshot, [root, child], limit)
        nodes.append(child.to_node([grandchild.to_node() for grandchild in grandchildren]))
    return TransitionTree(
        join_tokens([root.token]), nodes, omitted_count=successor_count - len(nodes)
    )


def _get_root(snapshot: ModelSnapshot, text: str) -> _Transition:
    """Return the last word of `text`, in its most frequent surface form."""
    word_id = snapshot.get_displayable_word(text).id
    token = _get_surface_form(snapshot, (word_id,))
    if not snapshot.output_filter.is_text_allowed(token):  # Its case may match a password.
        raise UnknownWordError
    return _Transition(word_id, token, probability=1)


def _get_transitions(
    snapshot: ModelSnapshot, path: list[_Transition], limit: int
) -> tuple[list[_Transition], int]:
    """Return up to `limit` displayable transitions after `path`, and the successor count."""
    successor_ids, counts = snapshot.corpus.get_successors(path[-1].word_id)
    total_count = int(counts.sum())
    transitions = []
    for word_id, count in zip(
        successor_ids[: limit + _EXTRA_CANDIDATE_COUNT].tolist(), counts.tolist(), strict=False
    ):
        token = (
            ""
            if word_id == BOUNDARY_ID
            else _get_surface_form(snapshot, (path[-1].word_id, word_id))
        )
        transition = _Transition(word_id, token, count / total_count)
        if word_id == BOUNDARY_ID or _can_show_transition(snapshot, path, transition):
            transitions.append(transition)
        if len(transitions) == limit:
            break
    return transitions, len(successor_ids)


def _get_surface_form(snapshot: ModelSnapshot, phrase: WordIds) -> str:
    """Return the most frequent surface form of the last word of `phrase`, in that context."""
    positions = find_phrase_positions(snapshot.corpus, phrase) + len(phrase) - 1
    samples = positions[:: len(positions) // _MAX_SURFACE_FORM_SAMPLES + 1].tolist()
    surface_form_ids = [
        snapshot.corpus.get_message(position >> OFFSET_BITS).surface_form_ids[position & MAX_TOKENS]
        for position in samples
    ]
    texts = lexicon.decode_tokens(snapshot.connection, surface_form_ids)
    return mode(strip_punctuation(texts[surface_form_id]) for surface_form_id in surface_form_ids)


def _can_show_transition(
    snapshot: ModelSnapshot, path: list[_Transition], transition: _Transition
) -> bool:
    """Return whether `transition` may follow `path`. Allowed words can form a blocked phrase."""
    phrase = join_tokens(element.token for element in [*path, transition])
    return snapshot.output_filter.is_text_allowed(phrase) and snapshot.can_show_word(
        (path[-1].word_id, transition.word_id), transition.token
    )
