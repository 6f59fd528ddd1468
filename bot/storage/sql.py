"""Helpers that transfer many rows per statement.

Each statement and each result row acquires the GIL, which is slow while the event loop is busy.
Bulk input therefore uses multi-row statements, and bulk output is aggregated into one row.

SQLite does not specify the order in which an aggregate receives rows, even from an ordered
subquery, and aggregates accept ORDER BY only from 3.44. Results are therefore sorted in Python.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from sqlite3 import Connection
from typing import Any

import numpy as np
import orjson

from bot.markov.corpus import IntArray

JSON_ARRAY_VALUES = "(SELECT value FROM json_each(?))"
"""The right operand of `IN` for a parameter from `encode_json_array`."""
_BATCH_ROW_COUNTS = (1024, 64, 8, 1)  # Few sizes, to limit the number of prepared statements.


def encode_json_array(values: Iterable[Any]) -> str:
    """Encode `values` as one parameter for `JSON_ARRAY_VALUES`."""
    return orjson.dumps(values.tolist() if isinstance(values, np.ndarray) else [*values]).decode()


def fetch_value(connection: Connection, query: str, *parameters: object) -> Any:
    """Return the first column of the first row of `query`, or None if there is no row."""
    row = connection.execute(query, parameters).fetchone()
    return row[0] if row else None


def get_data_version(connection: Connection) -> int:
    """Return a number that changes whenever another connection commits."""
    return int(fetch_value(connection, "PRAGMA data_version"))


def get_sqlite_error_code(error: Exception) -> int | None:
    """Return the primary SQLite result code of `error`, or None if Python raised it."""
    extended_code: int | None = getattr(error, "sqlite_errorcode", None)
    return None if extended_code is None else extended_code & 0xFF


def fetch_column(
    connection: Connection, column: str, from_clause: str, *parameters: object
) -> list[Any]:
    """Return `column` for each row of `from_clause`, in unspecified order.

    SQLite aggregates the rows into one JSON value, so BLOB columns are unsupported.
    """
    query = f"SELECT json_group_array({column}) {from_clause}"
    values: list[Any] = orjson.loads(fetch_value(connection, query, *parameters))
    return values


def fetch_rows(
    connection: Connection, columns: Sequence[str], from_clause: str, *parameters: object
) -> list[Any]:
    """Return a list of `columns` for each row of `from_clause`; see `fetch_column`."""
    return fetch_column(connection, f"json_array({', '.join(columns)})", from_clause, *parameters)


def execute_batched_query(
    connection: Connection, query: str, *columns: Sequence[object] | IntArray
) -> list[Any]:
    """Execute `query` in batches, with `{values}` replaced by the rows that `columns` form."""
    column_count = len(columns)
    parameters: list[object] = [None] * (column_count * len(columns[0]))
    for column_index, column in enumerate(columns):
        parameters[column_index::column_count] = (
            column.tolist() if isinstance(column, np.ndarray) else column
        )
    results, offset = [], 0
    for row_count in _BATCH_ROW_COUNTS:
        parameter_count = row_count * column_count
        if len(parameters) - offset >= parameter_count:
            statement = query.format(
                values="VALUES " + ",".join([f"({','.join('?' * column_count)})"] * row_count)
            )
            while len(parameters) - offset >= parameter_count:
                results += connection.execute(
                    statement, parameters[offset : offset + parameter_count]
                ).fetchall()
                offset += parameter_count
    return results


def pack_blobs(values: IntArray, lengths: IntArray) -> list[bytearray]:
    """Split `values` into slices of `lengths`, and encode each as a BLOB of 32-bit integers."""
    data = bytearray(values.astype("<u4").tobytes())  # sqlite3 binds these faster than bytes
    ends = (np.cumsum(lengths) * 4).tolist()
    return [data[start:end] for start, end in pairwise([0, *ends])]


def unpack_blob(blob: bytes | None) -> IntArray:
    """Decode `blob` as 32-bit integers. None gives an empty array."""
    return np.frombuffer(blob or b"", "<u4").astype(np.int64)


def build_packed_select(integer_columns: str, *blob_columns: str) -> str:
    """Return a select list that aggregates all rows into one, for `unpack_rows`.

    The last of `integer_columns` must be the length of each of `blob_columns`, in 32-bit values.
    """
    blob_aggregates = ", ".join(
        f"CAST(group_concat({column}, '') AS BLOB)" for column in blob_columns
    )
    return f"json_group_array(json_array({integer_columns})), {blob_aggregates}"


def unpack_rows(rows: Sequence[Sequence[Any]], column_count: int) -> list[IntArray]:
    """Decode `rows` of `build_packed_select` into one array per integer column and BLOB column.

    The decoded rows are sorted by their `column_count` integers, and the BLOBs are concatenated in
    that order. The last integer of a row must be the length of its BLOBs, in 32-bit values.
    """
    json_arrays, *blobs = zip(*rows, strict=True)
    table = np.array(
        [row for json_array in json_arrays for row in orjson.loads(json_array)], np.int64
    )
    integer_columns = table.reshape(-1, column_count).T
    blob_columns = [unpack_blob(b"".join(filter(None, column))) for column in blobs]
    order = np.lexsort(integer_columns[::-1])
    if (order[1:] < order[:-1]).any():
        blob_columns = [
            reorder_slices(column, integer_columns[-1], order) for column in blob_columns
        ]
        integer_columns = integer_columns[:, order]
    return [*integer_columns, *blob_columns]


def reorder_slices(values: IntArray, lengths: IntArray, order: IntArray) -> IntArray:
    """Split `values` into slices of `lengths`, and concatenate those in `order`."""
    offsets = np.cumsum(lengths)[order] - np.cumsum(lengths[order])
    return values[np.repeat(offsets, lengths[order]) + np.arange(lengths.sum())]
