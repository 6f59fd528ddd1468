"""Serialization of stored messages as JSON Lines, in a format that an import can read."""

from collections.abc import Iterable
from sqlite3 import Connection

import numpy as np
import orjson

from bot.storage import index_writer, lexicon
from bot.storage.pending_deletes import IS_PENDING
from bot.storage.sql import JSON_ARRAY_VALUES, encode_json_array, fetch_rows
from bot.text.tokenizer import join_tokens


def serialize_messages(connection: Connection, document_ids: Iterable[int]) -> list[bytes]:
    """Return a line for each of `document_ids` in id order, except erased and pending messages."""
    encoded_ids = encode_json_array(document_ids)
    messages = index_writer.load_messages(
        connection, f"document_id IN {JSON_ARRAY_VALUES}", encoded_ids
    )
    texts = lexicon.decode_tokens(connection, np.unique(messages.surface_form_ids).tolist())
    token_sequences = messages.to_token_sequences()
    from_clause = (
        f"FROM messages CROSS JOIN models ON id = model_id WHERE document_id IN {JSON_ARRAY_VALUES}"
        f" AND channel_id NOT NULL AND NOT {IS_PENDING}"
    )
    lines = []
    rows = fetch_rows(
        connection,
        ("document_id", "message_key", "author_id", "channel_id"),
        from_clause,
        encoded_ids,
    )
    for document_id, message_key, author_id, channel_id in sorted(rows):
        tokens = [
            texts[surface_form_id]
            for surface_form_id in token_sequences[document_id].surface_form_ids
        ]
        record = {
            "content": join_tokens(tokens),
            "id" if message_key > 0 else "key": str(message_key),
        }
        if author_id:
            record["author"] = str(author_id)
        lines.append(orjson.dumps(record | {"channel": str(channel_id), "tokens": tokens}) + b"\n")
    return lines
