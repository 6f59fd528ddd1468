"""Comparison of a database with one of its backups, and row copying between the two.

Document ids are never reused, so an allocated document id without a row was erased, whichever
command or event erased it.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from sqlite3 import Connection
from typing import Any, NamedTuple

from bot.markov.batch import hash_texts
from bot.storage import lexicon, rules
from bot.storage.document_ids import get_document_id_range
from bot.storage.index_writer import MAX_SEGMENT_MESSAGES
from bot.storage.pending_deletes import IS_PENDING
from bot.storage.sql import (
    JSON_ARRAY_VALUES,
    encode_json_array,
    fetch_column,
    fetch_rows,
    fetch_value,
    unpack_blob,
)
from bot.text.tokenizer import join_tokens
from bot.types import ChannelLocation, MessageRecord

RULE_TABLES = {
    "opt_outs": "DO UPDATE"
    " SET opted_out_at = excluded.opted_out_at, opted_in_at = excluded.opted_in_at"
    " WHERE excluded.opted_in_at IS NULL"
    " OR excluded.opted_in_at >= coalesce(opted_in_at, opted_out_at)",
    "imitation_consents": "DO NOTHING",
    "blocked_members": "DO NOTHING",
    "exclusion_rules": "DO UPDATE SET until = max(until, excluded.until)",
    "settings": "DO UPDATE SET value = excluded.value, updated_at = excluded.updated_at"
    " WHERE excluded.updated_at >= updated_at",
    "tombstones": "DO UPDATE SET edited_at_ms = max(edited_at_ms, excluded.edited_at_ms),"
    " guild_id = max(guild_id, excluded.guild_id)",
    "reverted_imports": "DO NOTHING",
    "posted_sentences": "DO NOTHING",
    "seen_commands": "DO NOTHING",
}
"""The tables that a restore copies, each with the upsert clause for a row that both files have."""
GUILDS_UPSERT = (
    "DO UPDATE SET learn_after = max(learn_after, excluded.learn_after), left_at = excluded.left_at"
)
"""The upsert clause for `guilds`. It keeps the backup's `last_seen_id`, where catch-up starts."""


class Table(NamedTuple):
    """The column names and rows of one table."""

    name: str
    column_names: list[str]
    rows: list[Any]


class Segment(NamedTuple):
    """The state of one segment in one database."""

    allocated_end: int
    """The last allocated document id plus 1, or 0 if none is known to be allocated."""
    message_keys: dict[int, int]
    """The message key of each message that is not erased, by document id."""


class StoredMessage(NamedTuple):
    """A message in the form that ingestion takes."""

    channel: ChannelLocation
    import_id: int
    record: MessageRecord


def read_table(connection: Connection, name: str) -> Table:
    """Return the table `name`. Raise `ValueError` if it fails SQLite's integrity check."""
    if (result := fetch_value(connection, f"PRAGMA integrity_check({name})")) != "ok":
        raise ValueError(result)
    cursor = connection.execute(f"SELECT * FROM {name}")
    return Table(name, [column[0] for column in cursor.description], cursor.fetchall())


def write_table(connection: Connection, table: Table, upsert_clause: str) -> None:
    """Insert the rows of `table`, resolving conflicts with `upsert_clause`."""
    columns, values = ", ".join(table.column_names), ", ".join("?" * len(table.column_names))
    query = f"INSERT INTO {table.name} ({columns}) VALUES ({values}) ON CONFLICT {upsert_clause}"
    connection.executemany(query, table.rows)


def clear_table(connection: Connection, name: str) -> None:
    """Delete all rows of the table `name`."""
    connection.execute(f"DELETE FROM {name}")


def read_blocked_phrases(connection: Connection) -> dict[int, list[str]]:
    """Return the blocked phrases by guild id. Raise `ValueError` if a phrase's text is missing."""
    guild_ids = [guild_id for guild_id, _ in read_table(connection, "blocked_phrases").rows]
    phrases = rules.get_blocked_phrases(connection, set(guild_ids))
    if sum(map(len, phrases.values())) != len(guild_ids):
        raise ValueError("blocked_phrases refers to a missing row of token_texts")
    return phrases


def get_reverted_imports(connection: Connection) -> list[tuple[int, int]]:
    """Return the channel id and the import id of each reverted import."""
    return fetch_rows(connection, ("channel_id", "import_id"), "FROM reverted_imports")


def get_import_ids(connection: Connection) -> list[int]:
    """Return the ids of the imports that have stored messages."""
    return fetch_column(connection, "DISTINCT import_id", "FROM messages WHERE import_id != 0")


def get_segment_ids(connection: Connection) -> list[int]:
    """Return the ids of the segments that have messages."""
    return fetch_column(connection, "id", "FROM segments")


def read_segment(connection: Connection, segment_id: int) -> Segment:
    """Return the state of `segment_id`.

    A corrupt segment is returned as unallocated: its missing messages were lost, not erased.
    """
    first_document_id, last_document_id = get_document_id_range(segment_id)
    with suppress(connection.DatabaseError):
        from_clause = (
            "FROM messages LEFT JOIN models ON id = model_id WHERE document_id BETWEEN ? AND ?"
        )
        columns = (
            "document_id",
            "message_key",
            "id NOT NULL",
            f"channel_id NOT NULL AND NOT {IS_PENDING}",
        )
        rows = fetch_rows(connection, columns, from_clause, first_document_id, last_document_id)
        query = "SELECT min(allocated_row_count, ?), message_count FROM segments WHERE id = ?"
        if counters := connection.execute(query, (MAX_SEGMENT_MESSAGES, segment_id)).fetchone():
            allocated_count, message_count = counters
            if message_count == len(rows) and all(has_model for _, _, has_model, _ in rows):
                message_keys = {
                    document_id: message_key
                    for document_id, message_key, _, is_live in rows
                    if is_live
                }
                return Segment(first_document_id + allocated_count, message_keys)
        elif not rows and _is_segment_deleted(connection, segment_id):
            return Segment(last_document_id + 1, {})
    return Segment(0, {})


def _is_segment_deleted(connection: Connection, segment_id: int) -> bool:
    last_id = (
        fetch_value(connection, "SELECT seq FROM sqlite_sequence WHERE name = 'segments'") or 0
    )
    has_transitions = fetch_value(
        connection, "SELECT 1 FROM transitions WHERE segment_id = ?", segment_id
    )
    return segment_id <= last_id and not has_transitions


def find_erased_document_ids(segment: Segment, other: Segment) -> list[int]:
    """Return the document ids that are in `segment` and erased in `other`."""
    # After a restore of an older backup, the two may have allocated one id to different messages.
    conflicting_ids = (
        document_id
        for document_id, message_key in segment.message_keys.items()
        if other.message_keys.get(document_id, message_key) != message_key
    )
    end_id = min([other.allocated_end, *conflicting_ids])
    return [
        document_id
        for document_id in segment.message_keys
        if document_id < end_id and document_id not in other.message_keys
    ]


def find_added_document_ids(segment: Segment, other: Segment) -> list[int]:
    """Return the document ids in `segment` that are neither stored nor erased in `other`."""
    added_ids = {
        document_id for document_id, _ in segment.message_keys.items() - other.message_keys.items()
    }
    return sorted(added_ids.difference(find_erased_document_ids(segment, other)))


def read_discord_messages(
    connection: Connection, document_ids: Iterable[int], import_ids: Collection[int]
) -> list[StoredMessage]:
    """Return the messages of `document_ids` that came from Discord, live or by `import_ids`.

    Return an empty list if any is corrupt; catch-up then reads them again.
    """
    query = (
        "SELECT channel_id, guild_id, parent_id, thread_id, import_id, message_key, author_id,"
        " edited_at_ms, surface_form_ids"
        f" FROM messages CROSS JOIN models ON id = model_id"
        f" WHERE document_id IN {JSON_ARRAY_VALUES}"
        f" AND NOT is_imported AND import_id IN {JSON_ARRAY_VALUES} ORDER BY document_id"
    )
    with suppress(connection.DatabaseError, ValueError, TypeError, KeyError):
        rows = connection.execute(
            query, (encode_json_array(document_ids), encode_json_array([0, *import_ids]))
        ).fetchall()
        texts = lexicon.decode_tokens(
            connection, unpack_blob(b"".join(row[-1] for row in rows)).tolist()
        )
        token_ids = lexicon.look_up_token_ids(connection, hash_texts(texts.values()))
        if token_ids.tolist() == list(texts):
            stored_messages = []
            for (
                *location,
                import_id,
                message_key,
                author_id,
                edited_at_ms,
                surface_form_ids,
            ) in rows:
                tokens = [
                    texts[surface_form_id]
                    for surface_form_id in unpack_blob(surface_form_ids).tolist()
                ]
                record = MessageRecord(
                    join_tokens(tokens), message_key, author_id, edited_at_ms, tokens=tokens
                )
                stored_messages.append(StoredMessage(ChannelLocation(*location), import_id, record))
            return stored_messages
    return []
