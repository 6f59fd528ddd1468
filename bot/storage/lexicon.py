"""The reference-counted mapping of token texts to ids. Unreferenced texts are zeroed."""

from collections.abc import Iterable, Sequence
from sqlite3 import Connection

import numpy as np

from bot.markov.corpus import BOUNDARY_ID, IntArray
from bot.storage.sql import (
    JSON_ARRAY_VALUES,
    encode_json_array,
    execute_batched_query,
    fetch_column,
    fetch_rows,
    fetch_value,
)
from bot.text.tokenizer import BOUNDARY


def look_up_token_ids(connection: Connection, hashes: IntArray) -> IntArray:
    """Return the token id for each of `hashes`, or 0 where the hash is unknown."""
    order = np.argsort(hashes)  # Sorted lookups read each index page once.
    from_clause = "FROM json_each(?) AS requested CROSS JOIN lexicon ON hash = value"
    rows = fetch_column(
        connection,
        "requested.key << 32 | lexicon.id",
        from_clause,
        encode_json_array(hashes[order]),
    )
    matches = np.array(rows, np.int64)
    token_ids = np.zeros(len(hashes), np.int64)
    token_ids[order[matches >> 32]] = matches & 0xFFFFFFFF
    return token_ids


def acquire_token_ids(
    connection: Connection, texts: Sequence[str], hashes: IntArray, reference_counts: IntArray
) -> IntArray:
    """Add `reference_counts` to `texts`, inserting those that are new, and return their ids."""
    referenced_indexes = np.flatnonzero(reference_counts)
    token_ids = np.zeros(len(texts), np.int64)
    token_ids[referenced_indexes] = look_up_token_ids(connection, hashes[referenced_indexes])
    existing_indexes = np.flatnonzero(token_ids)
    _add_reference_counts(
        connection, token_ids[existing_indexes], reference_counts[existing_indexes]
    )
    new_indexes = referenced_indexes[token_ids[referenced_indexes] == 0]
    # Frequent tokens get small ids, which take fewer bytes.
    new_indexes = new_indexes[np.argsort(-reference_counts[new_indexes], kind="stable")]
    next_id = fetch_value(connection, "SELECT coalesce(max(id), 0) + 1 FROM token_texts")
    token_ids[new_indexes] = np.arange(len(new_indexes)) + next_id
    encoded_texts = [bytearray(texts[index], "utf-8") for index in new_indexes.tolist()]
    execute_batched_query(
        connection, "INSERT INTO token_texts {values}", token_ids[new_indexes], encoded_texts
    )
    execute_batched_query(
        connection,
        "INSERT INTO lexicon {values}",
        token_ids[new_indexes],
        hashes[new_indexes],
        reference_counts[new_indexes],
    )
    return token_ids


def release_token_ids(connection: Connection, references: IntArray) -> None:
    """Release one reference for each token id in `references`, and erase unreferenced texts."""
    token_ids, reference_counts = np.unique(
        references[references != BOUNDARY_ID], return_counts=True
    )
    _add_reference_counts(connection, token_ids, -reference_counts)
    from_clause = f"FROM lexicon WHERE id IN {JSON_ARRAY_VALUES} AND reference_count <= 0"
    erase_tokens(
        connection, fetch_column(connection, "id", from_clause, encode_json_array(token_ids))
    )


def erase_tokens(connection: Connection, token_ids: list[int]) -> None:
    """Overwrite the texts of `token_ids` with zeros, and delete their hashes."""
    parameters = (encode_json_array(token_ids),)
    connection.execute(
        f"UPDATE token_texts SET text = zeroblob(length(text)) WHERE id IN {JSON_ARRAY_VALUES}",
        parameters,
    )
    connection.execute(f"DELETE FROM lexicon WHERE id IN {JSON_ARRAY_VALUES}", parameters)


def decode_tokens(connection: Connection, token_ids: Iterable[int]) -> dict[int, str]:
    """Map each of `token_ids`, and `BOUNDARY_ID`, to its text."""
    from_clause = f"FROM token_texts WHERE id IN {JSON_ARRAY_VALUES}"
    rows = fetch_rows(
        connection, ("id", "CAST(text AS TEXT)"), from_clause, encode_json_array({*token_ids})
    )
    return dict(rows) | {BOUNDARY_ID: BOUNDARY}


def _add_reference_counts(connection: Connection, token_ids: IntArray, deltas: IntArray) -> None:
    order = np.argsort(token_ids)
    execute_batched_query(
        connection,
        "UPDATE lexicon SET reference_count = reference_count + column2 FROM ({values})"
        " WHERE id = column1",
        token_ids[order],
        deltas[order],
    )
