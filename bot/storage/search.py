"""Phrase search over the stored messages, with `transitions` as the inverted index."""

from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import batched, groupby
from operator import attrgetter
from sqlite3 import Connection

import numpy as np

from bot.markov.corpus import EMPTY_POSITIONS, OFFSET_BITS, IntArray
from bot.storage import index_writer, lexicon, models, pending_deletes, vocabulary
from bot.storage.document_ids import get_document_id_range
from bot.storage.sql import (
    JSON_ARRAY_VALUES,
    encode_json_array,
    fetch_column,
    fetch_rows,
    fetch_value,
    unpack_blob,
)
from bot.text.phrases import Phrase, PhraseSet, extract_search_terms
from bot.types import Scope

_MAX_INDEX_TERMS = 4
"""Number of a phrase's terms that are looked up. The longest are likely to be the rarest."""
_MESSAGES_PER_STEP = 100
_POSTINGS_PER_STEP = 30_000
_SEEK_COST = 20
"""Cost of looking up one word, in postings."""
_RESCAN_PASS_COUNT = 3
_POSTINGS_QUERY = (
    "SELECT CAST(group_concat(positions, '') AS BLOB) FROM transitions"
    f" WHERE segment_id = ? AND word_id IN {JSON_ARRAY_VALUES}"
)

type _WordCounts = list[tuple[int, int]]
"""Pairs of a word id and its frequency in a model."""


@dataclass
class _SegmentState:
    """The search state of one segment."""

    model_id: int
    id: int
    initial_deleted_count: int
    deleted_count: int = 0
    row_count: int = 0
    searched_row_count: int = 0
    matches: list[IntArray] = field(default_factory=list)


class PhraseSearch:
    """An incremental search for the messages in `scope` that contain any of `phrases`.

    It reads each word of the vocabulary once and each message at most once, for any number of
    phrases. It can span snapshots because rows are immutable and document ids are never reused:
    only rows appended to a segment since can be new matches.
    """

    def __init__(self, scope: Scope, phrases: Collection[Phrase]) -> None:
        self._scope = scope
        self._phrases = phrases
        self._phrase_set = PhraseSet(phrases)
        self._segments: dict[tuple[int, int], _SegmentState] = {}

    def run_steps(self, connection: Connection) -> Iterator[None]:
        """Search the index in short steps. `connection` may change its snapshot at each yield."""
        index_terms = _select_index_terms(self._phrases)
        term_sets = list(map(PhraseSet, index_terms))
        all_terms = {term for terms in index_terms for term in terms}
        combined_term_set, substrings = PhraseSet(all_terms), {term.text for term in all_terms}
        for model_id, segments in groupby(
            self._refresh_segments(connection), attrgetter("model_id")
        ):
            word_lists: list[_WordCounts] = [[] for _ in term_sets]
            for page in vocabulary.scan_pages(connection, model_id, substrings):
                for word_id, frequency, text in page:
                    if combined_term_set.matches(terms := extract_search_terms(text)):
                        for term_set, word_counts in zip(term_sets, word_lists, strict=True):
                            if term_set.matches(terms):
                                word_counts.append((word_id, frequency))
                yield
            word_batches = list(map(_batch_by_frequency, word_lists))
            for segment in segments:
                yield from self._search_segment(connection, segment, word_batches)
        for _ in range(_RESCAN_PASS_COUNT):
            yield from self._scan_new_rows(connection)

    def get_document_ids(self, connection: Connection) -> list[int]:
        """Return the sorted document ids that match in this snapshot, except pending deletes.

        Rows that `run_steps` has not covered are scanned first.
        """
        for _ in self._scan_new_rows(connection):
            pass
        matches = [EMPTY_POSITIONS]
        for segment in self._segments.values():
            document_ids = np.concatenate([EMPTY_POSITIONS, *segment.matches])
            if segment.deleted_count != segment.initial_deleted_count:
                stored_ids = fetch_column(
                    connection,
                    "document_id",
                    f"FROM messages WHERE document_id IN {JSON_ARRAY_VALUES}",
                    encode_json_array(document_ids),
                )
                document_ids = np.array(stored_ids, np.int64)
            matches.append(document_ids)
        pending_ids = pending_deletes.get_pending_document_ids(
            connection, {model_id for model_id, _ in self._segments}
        )
        document_ids = np.setdiff1d(np.concatenate(matches), pending_ids, assume_unique=True)
        return sorted(document_ids.tolist())

    def _refresh_segments(self, connection: Connection) -> list[_SegmentState]:
        """Return the scope's segments, sorted by model. A change of model resets their state."""
        model_ids = models.get_model_ids(connection, self._scope) if self._phrases else []
        from_clause = f"FROM segments WHERE model_id IN {JSON_ARRAY_VALUES}"
        rows = fetch_rows(
            connection,
            ("model_id", "id", "allocated_row_count", "allocated_row_count - message_count"),
            from_clause,
            encode_json_array(model_ids),
        )
        previous_segments, self._segments = self._segments, {}
        for model_id, segment_id, row_count, deleted_count in sorted(rows):
            key = model_id, segment_id
            segment = self._segments[key] = previous_segments.get(key) or _SegmentState(
                *key, deleted_count
            )
            segment.row_count, segment.deleted_count = row_count, deleted_count
        return list(self._segments.values())

    def _search_segment(
        self,
        connection: Connection,
        segment: _SegmentState,
        word_batches: Sequence[list[list[int]]],
    ) -> Iterator[None]:
        """Search `segment`. `word_batches` has the word ids for each `_select_index_terms` list."""
        masks = []
        for batches in word_batches:
            masks.append((yield from _read_row_mask(connection, segment, batches)))
        is_match, *has_terms = masks
        first_document_id, _ = get_document_id_range(segment.id)
        matches = [first_document_id + np.flatnonzero(is_match)]
        if has_terms:
            candidates = first_document_id + np.flatnonzero(
                reduce(np.logical_and, has_terms, ~is_match)
            )
            for document_ids in batched(candidates.tolist(), _MESSAGES_PER_STEP, strict=False):
                matches.append(self._filter_matches(connection, document_ids))
                yield
        segment.matches, segment.searched_row_count = matches, segment.row_count

    def _scan_new_rows(self, connection: Connection) -> Iterator[None]:
        for segment in self._refresh_segments(connection):
            first_document_id, _ = get_document_id_range(segment.id)
            new_ids = range(
                first_document_id + segment.searched_row_count,
                first_document_id + segment.row_count,
            )
            for document_ids in batched(new_ids, _MESSAGES_PER_STEP, strict=False):
                segment.matches.append(self._filter_matches(connection, document_ids))
                segment.searched_row_count += len(document_ids)
                yield

    def _filter_matches(self, connection: Connection, document_ids: Iterable[int]) -> IntArray:
        messages = load_search_terms(connection, document_ids).items()
        return np.array(
            [document_id for document_id, terms in messages if self._phrase_set.matches(terms)],
            np.int64,
        )


def load_search_terms(connection: Connection, document_ids: Iterable[int]) -> dict[int, list[str]]:
    """Return the search terms of each stored message in `document_ids`."""
    messages = index_writer.load_messages(
        connection, f"document_id IN {JSON_ARRAY_VALUES}", encode_json_array(document_ids)
    )
    texts = lexicon.decode_tokens(connection, messages.surface_form_ids.tolist())
    terms = {surface_form_id: extract_search_terms(text) for surface_form_id, text in texts.items()}
    return {
        document_id: [
            term for surface_form_id in tokens.surface_form_ids for term in terms[surface_form_id]
        ]
        for document_id, tokens in messages.to_token_sequences().items()
    }


def _select_index_terms(phrases: Iterable[Phrase]) -> list[list[Phrase]]:
    """Return lists of single terms to look up.

    A message with a term of the first list matches. Any other message can match only if it has a
    term of each remaining list, as every multi-term phrase contributes to each of those.
    """
    single_terms, longest_terms = [], []
    for phrase in phrases:
        *leading_terms, last_term = phrase.terms
        if leading_terms:
            texts = sorted(dict.fromkeys([*leading_terms, last_term]), key=len)[-_MAX_INDEX_TERMS:]
            longest_terms.append(
                [Phrase(text, phrase.is_prefix and text == last_term) for text in texts]
            )
        else:
            single_terms.append(phrase)
    ranks = range(max(map(len, longest_terms), default=0))
    return [
        single_terms,
        *([terms[rank % len(terms)] for terms in longest_terms] for rank in ranks),
    ]


def _batch_by_frequency(word_counts: _WordCounts) -> list[list[int]]:
    """Split the word ids into batches of about `_POSTINGS_PER_STEP` postings."""
    batches: dict[int, list[int]] = {}
    total_cost = 0
    for word_id, frequency in word_counts:
        total_cost += frequency + _SEEK_COST
        batches.setdefault(total_cost // _POSTINGS_PER_STEP, []).append(word_id)
    return list(batches.values())


def _read_row_mask(
    connection: Connection, segment: _SegmentState, batches: Iterable[list[int]]
) -> Generator[None, None, np.ndarray]:
    """Return whether each of the segment's `row_count` rows has a word of `batches`."""
    mask = np.zeros(segment.row_count, np.bool_)
    for word_ids in batches:
        rows = (
            unpack_blob(
                fetch_value(connection, _POSTINGS_QUERY, segment.id, encode_json_array(word_ids))
            )
            >> OFFSET_BITS
        )
        mask[rows[rows < len(mask)]] = True
        yield
    return mask
