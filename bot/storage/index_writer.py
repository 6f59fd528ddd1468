"""Insertion and deletion of messages, keeping all counts consistent with the stored messages.

Ingestion, edits and erasures all use `add_messages` and `remove_messages`.
"""

from collections.abc import Sequence
from itertools import chain
from sqlite3 import Connection
from typing import NamedTuple

import numpy as np

from bot.markov.batch import TokenizedBatch
from bot.markov.corpus import (
    BOUNDARY_ID,
    OFFSET_BITS,
    IntArray,
    TokenSequence,
    compute_token_positions,
)
from bot.storage import lexicon
from bot.storage.document_ids import ROW_BITS, SEGMENT_SHIFT, get_document_id_range
from bot.storage.sql import (
    JSON_ARRAY_VALUES,
    build_packed_select,
    encode_json_array,
    execute_batched_query,
    fetch_rows,
    fetch_value,
    pack_blobs,
    unpack_rows,
)

MAX_SEGMENT_MESSAGES = 1 << ROW_BITS
_MAX_SEGMENT_TOKENS = 1_000_000
"""A segment is full at this many tokens or at `MAX_SEGMENT_MESSAGES`, whichever comes first."""
_LOW_32_BITS_MASK = (1 << 32) - 1
"""Extracts the second of two 32-bit values that are packed into one sort key."""


class NewMessage(NamedTuple):
    """The index of a message in its batch, followed by its columns in `messages`."""

    batch_index: int
    model_id: int
    message_key: int
    author_id: int
    thread_id: int
    import_id: int
    is_imported: int
    edited_at_ms: int
    quota_units: int


class MessageColumns(NamedTuple):
    """Stored messages as column arrays, sorted by document id, with their tokens concatenated."""

    document_ids: IntArray
    model_ids: IntArray
    quota_units: IntArray
    token_counts: IntArray
    word_ids: IntArray
    surface_form_ids: IntArray

    def to_token_sequences(self) -> dict[int, TokenSequence]:
        word_ids, surface_form_ids = (
            tuple(self.word_ids.tolist()),
            tuple(self.surface_form_ids.tolist()),
        )
        ends = np.cumsum(self.token_counts).tolist()
        spans = zip(self.document_ids.tolist(), [0, *ends], ends, strict=False)
        return {
            document_id: TokenSequence(
                word_ids[start:end], surface_form_ids[start:end], (document_id,)
            )
            for document_id, start, end in spans
        }


class TransitionColumns(NamedTuple):
    """Rows of `transitions` as column arrays, sorted by key, with their positions concatenated."""

    segment_ids: IntArray
    word_ids: IntArray
    next_word_ids: IntArray
    counts: IntArray
    positions: IntArray


def add_messages(
    connection: Connection, batch: TokenizedBatch, new_messages: Sequence[NewMessage]
) -> None:
    """Insert `new_messages` of `batch`, and update the word counts and posting lists."""
    if not new_messages:
        return
    sorted_messages = sorted(new_messages, key=lambda message: message.model_id)
    table = np.fromiter(chain.from_iterable(sorted_messages), np.int64).reshape(
        len(new_messages), -1
    )
    batch_indexes, model_ids, *columns, quota_units = table.T
    token_counts, token_indexes = batch.get_message_tokens(batch_indexes)
    word_indexes = batch.word_indexes[token_indexes]
    reference_counts = np.bincount(
        np.concatenate((token_indexes, word_indexes)), minlength=len(batch.texts)
    )
    reference_counts[BOUNDARY_ID] = 0
    token_ids = lexicon.acquire_token_ids(connection, batch.texts, batch.hashes, reference_counts)
    messages = MessageColumns(
        _allocate_document_ids(connection, model_ids, token_counts),
        model_ids,
        quota_units,
        token_counts,
        token_ids[word_indexes],
        token_ids[token_indexes],
    )
    speaker_hashes = np.array(batch.speaker_hashes)[batch_indexes]
    blobs = (
        pack_blobs(messages.word_ids, token_counts),
        pack_blobs(messages.surface_form_ids, token_counts),
    )
    execute_batched_query(
        connection,
        "INSERT INTO messages {values}",
        messages.document_ids,
        model_ids,
        *columns,
        *blobs,
        speaker_hashes,
        quota_units,
    )
    write_transitions(connection, compute_transitions(messages))
    _update_totals(connection, messages, +1)


def remove_messages(connection: Connection, document_ids: Sequence[int]) -> None:
    """Delete the messages `document_ids`, and revert all updates that `add_messages` made."""
    if not document_ids:
        return
    condition, encoded_ids = f"document_id IN {JSON_ARRAY_VALUES}", encode_json_array(document_ids)
    messages = load_messages(connection, condition, encoded_ids)
    if not len(messages.document_ids):
        return
    connection.execute(f"DELETE FROM messages WHERE {condition}", (encoded_ids,))
    delete_query = (
        "DELETE FROM pending_deletes WHERE (model_id, document_id) IN (SELECT * FROM ({values}))"
    )
    execute_batched_query(connection, delete_query, messages.model_ids, messages.document_ids)
    _remove_transitions(connection, messages)
    _update_totals(connection, messages, -1)
    lexicon.release_token_ids(
        connection, np.concatenate((messages.word_ids, messages.surface_form_ids))
    )


def load_messages(connection: Connection, condition: str, *parameters: object) -> MessageColumns:
    """Return the stored messages that satisfy the SQL `condition`."""
    select_list = build_packed_select(
        "document_id, model_id, quota_units, length(word_ids) / 4", "word_ids", "surface_form_ids"
    )
    query = f"SELECT {select_list} FROM messages WHERE {condition}"
    return MessageColumns(*unpack_rows(connection.execute(query, parameters).fetchall(), 4))


def compute_transitions(messages: MessageColumns) -> TransitionColumns:
    """Return the count and the posting list of each bigram in `messages`, per segment."""
    bigrams = messages.word_ids[:-1] << 32 | messages.word_ids[1:]
    bigram_indexes = np.flatnonzero(bigrams)  # Two boundaries in a row separate messages.
    bigrams = bigrams[bigram_indexes]
    positions = compute_token_positions(messages.document_ids, messages.token_counts)[
        bigram_indexes
    ]
    order = np.lexsort((bigrams, positions >> SEGMENT_SHIFT))
    bigrams, positions = bigrams[order], positions[order]
    segment_ids = positions >> SEGMENT_SHIFT
    start_indexes = np.flatnonzero(np.diff(bigrams, prepend=-1) | np.diff(segment_ids, prepend=-1))
    counts = np.diff(start_indexes, append=len(bigrams))
    return TransitionColumns(
        segment_ids[start_indexes],
        bigrams[start_indexes] >> 32,
        bigrams[start_indexes] & _LOW_32_BITS_MASK,
        counts,
        positions & _LOW_32_BITS_MASK,
    )


def compute_word_counts(messages: MessageColumns) -> tuple[IntArray, IntArray, IntArray]:
    """Return the model ids, word ids and frequencies of the words in `messages`.

    The final boundary of a message has no successor, so it is not counted.
    """
    keys = np.repeat(messages.model_ids << 32, messages.token_counts) | messages.word_ids
    keys, counts = np.unique(
        np.delete(keys, np.cumsum(messages.token_counts) - 1), return_counts=True
    )
    return keys >> 32, keys & _LOW_32_BITS_MASK, counts


def write_transitions(connection: Connection, rows: TransitionColumns) -> None:
    """Add the counts and positions of `rows` to `transitions`."""
    execute_batched_query(
        connection,
        "INSERT INTO transitions {values} ON CONFLICT DO UPDATE SET"
        " count = count + excluded.count,"
        " positions = CAST(positions || excluded.positions AS BLOB)",
        *rows[:4],
        pack_blobs(rows.positions, rows.counts),
    )


def _remove_transitions(connection: Connection, messages: MessageColumns) -> None:
    """Remove the postings of `messages`, and delete the bigrams whose count becomes 0."""
    packed_rows = execute_batched_query(
        connection,
        f"SELECT {build_packed_select('segment_id, word_id, next_word_id, count', 'positions')}"
        f" FROM ({{values}}) CROSS JOIN"
        " transitions ON segment_id = column1 AND word_id = column2 AND next_word_id = column3",
        *compute_transitions(messages)[:3],
    )
    rows = TransitionColumns(*unpack_rows(packed_rows, 4))
    document_ids = (
        np.repeat(rows.segment_ids << ROW_BITS, rows.counts) | rows.positions >> OFFSET_BITS
    )
    is_retained = ~np.isin(document_ids, messages.document_ids)
    counts = np.add.reduceat(is_retained, np.cumsum(rows.counts) - rows.counts, dtype=np.int64)
    has_postings = counts > 0
    execute_batched_query(
        connection,
        "DELETE FROM transitions WHERE (segment_id, word_id, next_word_id) IN (SELECT *"
        " FROM ({values}))",
        *(column[~has_postings] for column in rows[:3]),
    )
    execute_batched_query(
        connection,
        "INSERT INTO transitions {values} ON CONFLICT DO UPDATE SET"
        " count = excluded.count, positions = excluded.positions",
        *(column[has_postings] for column in rows[:3]),
        counts[has_postings],
        pack_blobs(rows.positions[is_retained], counts[has_postings]),
    )


def _update_totals(connection: Connection, messages: MessageColumns, sign: int) -> None:
    """Add (`sign` 1) or subtract (-1) the word and segment totals of `messages`.

    Rows whose total becomes 0 are deleted.
    """
    model_ids, word_ids, counts = compute_word_counts(messages)
    upsert_query = (
        "INSERT INTO word_counts {values} ON CONFLICT DO UPDATE SET count = count + excluded.count"
    )
    execute_batched_query(connection, upsert_query, model_ids, word_ids, sign * counts)
    segment_ids, segment_indexes, counts = np.unique(
        messages.document_ids >> ROW_BITS, return_inverse=True, return_counts=True
    )
    quota_units = np.bincount(segment_indexes, messages.quota_units).astype(np.int64)
    update_query = (
        "UPDATE segments SET message_count = message_count + column2,"
        " quota_units = quota_units + column3"
        " FROM ({values}) WHERE id = column1"
    )
    execute_batched_query(connection, update_query, segment_ids, sign * counts, sign * quota_units)
    if sign < 0:
        delete_query = (
            "DELETE FROM word_counts WHERE (model_id, word_id) IN (SELECT *"
            " FROM ({values})) AND count <= 0"
        )
        execute_batched_query(connection, delete_query, model_ids, word_ids)
        connection.execute(
            f"DELETE FROM segments WHERE id IN {JSON_ARRAY_VALUES} AND message_count <= 0",
            (encode_json_array(segment_ids),),
        )


def _allocate_document_ids(
    connection: Connection, model_ids: IntArray, token_counts: IntArray
) -> IntArray:
    """Return a new document id for each message, creating segments. `model_ids` must be sorted."""
    distinct_model_ids, start_indexes, message_counts = np.unique(
        model_ids, return_index=True, return_counts=True
    )
    from_clause = (
        "FROM segments WHERE id IN"
        " (SELECT (SELECT max(id) FROM segments WHERE model_id = value) FROM json_each(?))"
    )
    newest_segments = {
        row[0]: row[1:]
        for row in fetch_rows(
            connection,
            ("model_id", "id", "allocated_row_count", "token_count"),
            from_clause,
            encode_json_array(distinct_model_ids),
        )
    }
    last_segment_id = (
        fetch_value(connection, "SELECT seq FROM sqlite_sequence WHERE name = 'segments'") or 0
    )
    message_lengths: list[int] = token_counts.tolist()
    document_ids: list[int] = []
    segment_rows = []
    for model_id, start_index, message_count in zip(
        distinct_model_ids.tolist(), start_indexes.tolist(), message_counts.tolist(), strict=True
    ):
        segment_id, row_count, token_count = newest_segments.get(
            model_id, (0, MAX_SEGMENT_MESSAGES, 0)
        )
        index, end_index = start_index, start_index + message_count
        while index < end_index:
            if row_count >= MAX_SEGMENT_MESSAGES or token_count >= _MAX_SEGMENT_TOKENS:
                segment_id, row_count, token_count = (last_segment_id := last_segment_id + 1), 0, 0
            allocated_count = min(end_index - index, MAX_SEGMENT_MESSAGES - row_count)
            first_id = get_document_id_range(segment_id)[0] + row_count
            document_ids += range(first_id, first_id + allocated_count)
            row_count += allocated_count
            token_count += sum(message_lengths[index : index + allocated_count])
            index += allocated_count
            segment_rows.append((segment_id, model_id, row_count, token_count))
    execute_batched_query(
        connection,
        "INSERT INTO segments (id, model_id, allocated_row_count, token_count) {values}"
        " ON CONFLICT DO UPDATE SET allocated_row_count = excluded.allocated_row_count,"
        " token_count = excluded.token_count",
        *zip(*segment_rows, strict=True),
    )
    return np.array(document_ids)
