"""The `Corpus` implementation over the stored index of one or more models."""

import struct
from bisect import bisect
from collections.abc import Iterable, Sequence
from itertools import accumulate
from random import Random
from sqlite3 import Connection
from typing import NamedTuple, Self

import numpy as np
import orjson
from numpy.typing import NDArray

from bot.markov.corpus import EMPTY_POSITIONS, OFFSET_BITS, IntArray, TokenSequence, WordIds
from bot.storage import pending_deletes
from bot.storage.document_ids import SEGMENT_SHIFT, get_document_id_range
from bot.storage.index_writer import load_messages
from bot.storage.sql import (
    JSON_ARRAY_VALUES,
    encode_json_array,
    fetch_column,
    fetch_rows,
    fetch_value,
    reorder_slices,
    unpack_blob,
)

_MAX_SUBCORPUS_SEGMENTS = 16
_MAX_MEMBER_SAMPLE_SIZE = 1500
"""The maximum number of a member's messages from which imitation builds its chain."""
_POSTINGS_QUERY_PREFIX = (
    "SELECT json_group_array(g.key << 32 | v.value), json_group_array(count),"
    " CAST(group_concat(positions, '') AS BLOB)"
    " FROM json_each(?) AS g CROSS JOIN json_each(?) AS v CROSS JOIN transitions"
    " ON segment_id = v.value AND "
)
_UNIGRAM_POSTINGS_QUERY = _POSTINGS_QUERY_PREFIX + "word_id = g.value"
_BIGRAM_POSTINGS_QUERY = (
    _POSTINGS_QUERY_PREFIX + "word_id = g.value >> 32 AND next_word_id = g.value & 0xffffffff"
)
_SUCCESSORS_QUERY = (
    "SELECT json_group_array(next_word_id), json_group_array(count),"
    " json_group_array(segment_id), {}"
    f" FROM transitions WHERE segment_id IN {JSON_ARRAY_VALUES} AND word_id = ?"
)
_POSITIONS_AGGREGATE = "CAST(group_concat(positions, '') AS BLOB)"


class Segment(NamedTuple):
    """The id and the row counts of one segment."""

    id: int
    allocated_row_count: int
    """The number of allocated rows, including those of deleted messages."""
    message_count: int
    """The number of stored messages that are not excluded."""


class SqliteCorpus:
    """A `Corpus` that is valid within one database snapshot, and excludes pending deletes."""

    def __init__(
        self,
        connection: Connection,
        segments: list[Segment],
        excluded_ids: IntArray,
        message_cache: dict[int, TokenSequence],
    ) -> None:
        self._connection = connection
        self._segments = segments
        self._encoded_segment_ids = encode_json_array(segment.id for segment in segments)
        self._cumulative_counts = list(accumulate(segment.message_count for segment in segments))
        self._excluded_ids = excluded_ids
        """The sorted document ids of the excluded messages."""
        self._message_cache = message_cache
        """The messages that have been read, by document id."""
        self._included_id_cache: dict[int, IntArray] = {}

    @classmethod
    def from_models(
        cls, connection: Connection, model_ids: list[int], excluded_document_ids: Sequence[int] = ()
    ) -> Self:
        """Return the corpus of `model_ids`, without the messages in `excluded_document_ids`."""
        from_clause = f"FROM segments WHERE model_id IN {JSON_ARRAY_VALUES}"
        pending_ids, segments = pending_deletes.get_pending_document_ids(connection, model_ids), []
        excluded_ids = (
            np.union1d(pending_ids, excluded_document_ids) if excluded_document_ids else pending_ids
        )
        columns = "id", "allocated_row_count", "message_count"
        rows = fetch_rows(connection, columns, from_clause, encode_json_array(model_ids))
        for segment_id, allocated_row_count, stored_count in sorted(rows):
            message_count = stored_count
            if len(excluded_ids):
                first_id, last_id = get_document_id_range(segment_id)
                end_index = excluded_ids.searchsorted(last_id, "right")
                message_count -= int(end_index - excluded_ids.searchsorted(first_id))
            if message_count:
                segments.append(Segment(segment_id, allocated_row_count, message_count))
        return cls(connection, segments, excluded_ids, {})

    @property
    def has_excluded_messages(self) -> bool:
        """Whether any message is excluded, in which case `word_counts` is too high."""
        return bool(len(self._excluded_ids))

    def __len__(self) -> int:
        return self._cumulative_counts[-1] if self._cumulative_counts else 0

    def sample_document_id(self, rng: Random) -> int:
        segment = self._segments[bisect(self._cumulative_counts, rng.randrange(len(self)))]
        first_id, last_id = get_document_id_range(segment.id)
        # Use rejection sampling if enough allocated rows hold a message, else select by offset.
        for _ in range(16 if segment.message_count * 8 > segment.allocated_row_count else 0):
            document_id = first_id + rng.randrange(segment.allocated_row_count)
            if (
                not self.has_excluded_messages
                or self._compute_inclusion_mask(np.array([document_id]))[0]
            ) and self._cache_message(document_id):
                return document_id
        index = rng.randrange(segment.message_count)
        if self.has_excluded_messages:
            return int(self._get_included_ids(segment.id)[index])
        query = (
            "SELECT document_id FROM messages WHERE document_id BETWEEN ? AND ?"
            " ORDER BY document_id LIMIT 1 OFFSET ?"
        )
        return int(fetch_value(self._connection, query, first_id, last_id, index))

    def get_message(self, document_id: int) -> TokenSequence:
        self._cache_message(document_id)
        return self._message_cache[document_id]

    def get_postings(
        self, ngrams: Sequence[WordIds], near_positions: IntArray | None = None
    ) -> tuple[IntArray, IntArray]:
        """Implement `Corpus.get_postings`. Postings are sorted by n-gram index, then segment."""
        if not ngrams:
            return EMPTY_POSITIONS, EMPTY_POSITIONS
        encoded_segment_ids = self._encoded_segment_ids
        if near_positions is not None and len(self._segments) > 1:
            # Deduplicate without np.unique, which imports numpy.ma in 8 ms. The ids are sorted.
            near_segment_ids = near_positions >> SEGMENT_SHIFT
            later_ids = near_segment_ids[1:][near_segment_ids[1:] != near_segment_ids[:-1]].tolist()
            encoded_segment_ids = encode_json_array([int(near_segment_ids[0]), *later_ids])
        if len(ngrams[0]) == 1:
            query, encoded_ngrams = (
                _UNIGRAM_POSTINGS_QUERY,
                encode_json_array(word_id for (word_id,) in ngrams),
            )
        else:
            query = _BIGRAM_POSTINGS_QUERY
            encoded_ngrams = encode_json_array(
                word_id << 32 | next_word_id for word_id, next_word_id in ngrams
            )
        encoded_keys, counts, positions = self._connection.execute(
            query, (encoded_ngrams, encoded_segment_ids)
        ).fetchone()
        if positions is None:
            return EMPTY_POSITIONS, EMPTY_POSITIONS
        row_keys, counts = orjson.loads(encoded_keys), orjson.loads(counts)
        positions = unpack_blob(positions)
        posting_keys = np.array(row_keys, np.int64).repeat(counts)
        if row_keys != sorted(row_keys):
            order = np.argsort(row_keys, kind="stable")
            posting_keys, positions = (
                np.sort(posting_keys),
                reorder_slices(positions, np.array(counts), order),
            )
        return self._filter_postings(
            posting_keys >> 32, (posting_keys & 0xFFFFFFFF) << SEGMENT_SHIFT | positions
        )

    def get_successors(self, word_id: int) -> tuple[IntArray, IntArray]:
        """Return the ids and frequencies of the successors of `word_id`, most frequent first."""
        query = _SUCCESSORS_QUERY.format(
            _POSITIONS_AGGREGATE if self.has_excluded_messages else "NULL"
        )
        row = self._connection.execute(query, (self._encoded_segment_ids, word_id)).fetchone()
        word_ids, counts, segment_ids = (
            np.array(orjson.loads(json_array), np.int64) for json_array in row[:3]
        )
        if self.has_excluded_messages:
            positions = np.repeat(segment_ids << SEGMENT_SHIFT, counts) | unpack_blob(row[3])
            word_ids, _ = self._filter_postings(np.repeat(word_ids, counts), positions)
            counts = np.ones(len(word_ids), np.int64)
        frequencies = np.bincount(word_ids, counts).astype(np.int64)
        successor_ids = np.flatnonzero(frequencies)
        successor_ids = successor_ids[np.argsort(-frequencies[successor_ids], kind="stable")]
        return successor_ids, frequencies[successor_ids]

    def sample_subcorpus(self, rng: Random, message_count: int) -> Self:
        if len(self._segments) == 1 or (
            len(self) <= message_count and len(self._segments) <= _MAX_SUBCORPUS_SEGMENTS
        ):
            return self
        # Weighted sampling without replacement, with `message_count` as the weight.
        shuffled_segments = sorted(
            self._segments, key=lambda segment: rng.expovariate(segment.message_count)
        )
        segment_count = bisect(
            list(accumulate(segment.message_count for segment in shuffled_segments)), message_count
        )
        sampled_segments = shuffled_segments[: min(max(segment_count, 1), _MAX_SUBCORPUS_SEGMENTS)]
        return type(self)(
            self._connection, sorted(sampled_segments), self._excluded_ids, self._message_cache
        )

    def _get_included_ids(self, segment_id: int) -> IntArray:
        """Return the sorted document ids of `segment_id` that are not excluded."""
        if segment_id not in self._included_id_cache:
            from_clause = "FROM messages WHERE document_id BETWEEN ? AND ?"
            document_ids = np.sort(
                fetch_column(
                    self._connection, "document_id", from_clause, *get_document_id_range(segment_id)
                )
            )
            self._included_id_cache[segment_id] = document_ids[
                self._compute_inclusion_mask(document_ids)
            ]
        return self._included_id_cache[segment_id]

    def _compute_inclusion_mask(self, document_ids: IntArray) -> NDArray[np.bool_]:
        nearest_indexes = self._excluded_ids.searchsorted(document_ids).clip(
            max=len(self._excluded_ids) - 1
        )
        is_included: NDArray[np.bool_] = self._excluded_ids[nearest_indexes] != document_ids
        return is_included

    def _filter_postings(self, values: IntArray, positions: IntArray) -> tuple[IntArray, IntArray]:
        """Filter the parallel arrays `values` and `positions` to the included messages."""
        if not self.has_excluded_messages:
            return values, positions
        is_included = self._compute_inclusion_mask(positions >> OFFSET_BITS)
        return values[is_included], positions[is_included]

    def _cache_message(self, document_id: int) -> bool:
        """Load `document_id` into the message cache. Return False if it is not stored."""
        if document_id not in self._message_cache:
            query = "SELECT word_ids, surface_form_ids FROM messages WHERE document_id = ?"
            if not (row := self._connection.execute(query, (document_id,)).fetchone()):
                return False
            blob_format = f"<{len(row[0]) // 4}I"
            self._message_cache[document_id] = TokenSequence(
                struct.unpack(blob_format, row[0]),
                struct.unpack(blob_format, row[1]),
                (document_id,),
            )
        return True


def sample_member_messages(
    connection: Connection, model_ids: Iterable[int], member_id: int, rng: Random
) -> dict[int, TokenSequence]:
    """Return a bounded random sample of the messages of `member_id`, except imported ones."""
    from_clause = (
        f"FROM messages WHERE author_id = ? AND author_id != 0 AND model_id IN {JSON_ARRAY_VALUES}"
        " AND is_imported = 0"
    )
    document_ids = fetch_column(
        connection,
        "document_id",
        f"{from_clause} AND NOT {pending_deletes.IS_PENDING}",
        member_id,
        encode_json_array(model_ids),
    )
    messages = load_messages(
        connection,
        f"document_id IN {JSON_ARRAY_VALUES}",
        encode_json_array(
            rng.sample(sorted(document_ids), min(len(document_ids), _MAX_MEMBER_SAMPLE_SIZE))
        ),
    )
    return messages.to_token_sequences()
