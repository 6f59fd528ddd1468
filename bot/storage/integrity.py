"""Verification and repair of all counts, against the stored messages."""

from collections import Counter
from collections.abc import Iterator
from sqlite3 import SQLITE_ERROR, Connection

import numpy as np

from bot.errors import UserError
from bot.markov.batch import hash_texts
from bot.markov.corpus import BOUNDARY_ID, IntArray
from bot.storage import index_writer, lexicon
from bot.storage.document_ids import ROW_BITS, get_document_id_range
from bot.storage.index_writer import MessageColumns
from bot.storage.sql import (
    build_packed_select,
    execute_batched_query,
    fetch_column,
    fetch_rows,
    fetch_value,
    get_sqlite_error_code,
    unpack_rows,
)

_FROM_UNERASED_TEXTS = "FROM token_texts WHERE text != zeroblob(length(text))"
_SEGMENT_COLUMNS = "id", "model_id", "allocated_row_count", "message_count", "quota_units"
_MALFORMED_MESSAGES_QUERY = """
SELECT document_id FROM messages
WHERE typeof(word_ids) != 'blob' OR typeof(surface_form_ids) != 'blob'
    OR length(word_ids) % 4 OR length(word_ids) < 8 OR length(word_ids) != length(surface_form_ids)
    OR model_id NOT IN (SELECT id FROM models)"""


class CorruptDataError(UserError):
    """The stored messages are corrupt, so the counts cannot be rebuilt from them."""

    def __init__(self, cause: object) -> None:
        super().__init__(
            f"The stored messages are corrupt ({cause}). Restore a backup.", code="messages_corrupt"
        )


def find_file_problems(connection: Connection) -> list[str]:
    """Return the errors of SQLite's integrity check. Only a restore can fix them."""
    return [row for (row,) in connection.execute("PRAGMA integrity_check(5)") if row != "ok"]


def find_count_problems(connection: Connection, *, repair: bool = False) -> list[str]:
    """Describe each count that differs from the stored messages. With `repair`, also fix it."""
    try:
        if (document_id := fetch_value(connection, _MALFORMED_MESSAGES_QUERY)) is not None:
            raise CorruptDataError(f"messages row {document_id} is malformed or has no model")
        return _compare_counts(connection, repair)
    except connection.OperationalError as error:
        if get_sqlite_error_code(error) == SQLITE_ERROR:  # A table or a column is missing.
            raise CorruptDataError(error) from None
        if get_sqlite_error_code(error) is None:  # A decoding error, which quotes the text.
            raise CorruptDataError("token_texts.text contains invalid UTF-8") from None
        raise


def _compare_counts(connection: Connection, repair: bool) -> list[str]:
    problems = []
    segments = {
        segment_id: row
        for segment_id, *row in fetch_rows(connection, _SEGMENT_COLUMNS, "FROM segments")
    }
    reference_counts = np.zeros(
        (fetch_value(connection, "SELECT max(id) FROM token_texts") or 0) + 1, np.int64
    )
    np.add.at(
        reference_counts,
        np.array(fetch_column(connection, "token_text_id", "FROM blocked_phrases"), np.int64),
        1,
    )
    word_counts: dict[int, Counter[int]] = {}
    for segment_id, messages in _iter_segments(connection, segments):
        if not _verify_transitions(connection, segment_id, messages, repair):
            problems.append(f"the transitions of segment {segment_id} differ from its messages")
        if not _verify_segment(connection, segment_id, segments.get(segment_id), messages, repair):
            problems.append(f"the size of segment {segment_id} differs from its messages")
        token_ids = np.concatenate((messages.word_ids, messages.surface_form_ids))
        if len(token_ids) and token_ids.max() >= len(reference_counts):
            raise CorruptDataError(f"token id {token_ids.max()} has no row in token_texts")
        np.add.at(reference_counts, token_ids, 1)
        for model_id, word_id, count in zip(
            *map(np.ndarray.tolist, index_writer.compute_word_counts(messages)), strict=True
        ):
            word_counts.setdefault(model_id, Counter())[word_id] += count
    for model_id in sorted(
        {*word_counts, *fetch_column(connection, "DISTINCT model_id", "FROM word_counts")}
    ):
        if not _verify_word_counts(
            connection, model_id, word_counts.get(model_id, Counter()), repair
        ):
            problems.append(f"the word counts of model {model_id} differ from its messages")
    reference_counts[BOUNDARY_ID] = 0
    return problems + _find_lexicon_problems(connection, reference_counts, repair)


def _iter_segments(
    connection: Connection, segment_rows: dict[int, list[int]]
) -> Iterator[tuple[int, MessageColumns]]:
    populated_ids = fetch_column(connection, f"DISTINCT document_id >> {ROW_BITS}", "FROM messages")
    for segment_id in sorted(
        {
            *segment_rows,
            *populated_ids,
            *fetch_column(connection, "DISTINCT segment_id", "FROM transitions"),
        }
    ):
        yield (
            segment_id,
            index_writer.load_messages(
                connection, "document_id BETWEEN ? AND ?", *get_document_id_range(segment_id)
            ),
        )


def _verify_transitions(
    connection: Connection, segment_id: int, messages: MessageColumns, repair: bool
) -> bool:
    expected = index_writer.compute_transitions(messages)
    size_column = "iif(typeof(word_id + next_word_id + count) = 'integer', length(positions), -1)"
    select_list = build_packed_select(
        f"segment_id, word_id, next_word_id, count, {size_column}, length(positions) / 4",
        "positions",
    )
    rows = connection.execute(
        f"SELECT {select_list} FROM transitions WHERE segment_id = ?", (segment_id,)
    ).fetchall()
    try:
        *actual, sizes, _, positions = unpack_rows(rows, 6)
        columns = (*actual, positions, sizes), (*expected, expected.counts * 4)
        is_consistent = all(map(np.array_equal, *columns, strict=True))
    except ValueError:  # A value is not numeric.
        is_consistent = False
    if repair and not is_consistent:
        connection.execute("DELETE FROM transitions WHERE segment_id = ?", (segment_id,))
        index_writer.write_transitions(connection, expected)
    return is_consistent


def _verify_segment(
    connection: Connection,
    segment_id: int,
    actual: list[int] | None,
    messages: MessageColumns,
    repair: bool,
) -> bool:
    if not len(messages.document_ids):
        if repair:
            connection.execute("DELETE FROM segments WHERE id = ?", (segment_id,))
        return actual is None
    row_count = int(messages.document_ids[-1]) - get_document_id_range(segment_id)[0] + 1
    if actual and actual[1] in range(row_count, index_writer.MAX_SEGMENT_MESSAGES + 1):
        row_count = actual[1]  # The last rows may be deleted, and ids are never reused.
    quota_units = int(messages.quota_units.sum())
    expected = [int(messages.model_ids[0]), row_count, len(messages.document_ids), quota_units]
    if repair and actual != expected:
        row = segment_id, *expected, len(messages.word_ids)
        columns = ", ".join(_SEGMENT_COLUMNS)
        connection.execute(
            f"REPLACE INTO segments ({columns}, token_count) VALUES (?,?,?,?,?,?)", row
        )
    return actual == expected


def _verify_word_counts(
    connection: Connection, model_id: int, expected: Counter[int], repair: bool
) -> bool:
    rows = fetch_rows(
        connection, ("word_id", "count"), "FROM word_counts WHERE model_id = ?", model_id
    )
    is_consistent = dict(rows) == dict(expected)
    if repair and not is_consistent:
        connection.execute("DELETE FROM word_counts WHERE model_id = ?", (model_id,))
        columns = [model_id] * len(expected), list(expected), list(expected.values())
        execute_batched_query(connection, "INSERT INTO word_counts {values}", *columns)
    return is_consistent


def _find_lexicon_problems(
    connection: Connection, reference_counts: IntArray, repair: bool
) -> list[str]:
    texts = dict(fetch_rows(connection, ("id", "CAST(text AS TEXT)"), _FROM_UNERASED_TEXTS))
    token_ids = np.flatnonzero(reference_counts).tolist()
    if missing_ids := set(token_ids) - texts.keys():
        raise CorruptDataError(f"token id {min(missing_ids)} has no text in token_texts")
    problems = []
    hashes = hash_texts(texts[word_id] for word_id in token_ids)
    rows = fetch_rows(connection, ("id", "hash", "reference_count"), "FROM lexicon")
    actual = np.array(sorted(rows)).reshape(-1, 3)
    if not np.array_equal(
        actual,
        np.column_stack((np.flatnonzero(reference_counts), hashes, reference_counts[token_ids])),
    ):
        problems.append("the lexicon differs from the stored messages")
        if repair:
            connection.execute("DELETE FROM lexicon")
            execute_batched_query(
                connection,
                "INSERT INTO lexicon {values}",
                token_ids,
                hashes,
                reference_counts[token_ids],
            )
    if unreferenced_ids := sorted(texts.keys() - set(token_ids)):
        problems.append(f"{len(unreferenced_ids)} token texts are stored but not referenced")
        if repair:
            lexicon.erase_tokens(connection, unreferenced_ids)
    return problems
