"""No result depends on a row order that SQLite leaves unspecified."""

import io
import json
from itertools import pairwise
from random import Random

import pytest

from bot.services.erasures import EraseMemberMessages, ErasePhraseMessages
from bot.services.event_queue import MessageEdited, MessagesDeleted
from bot.storage import conversations, database_file, index_writer, models, sql
from bot.storage.index_reader import SqliteCorpus, sample_member_messages
from bot.types import MessageRecord
from tests.harness import AUTHOR_ID, CHANNEL, GUILD_ID, ServiceHarness, generate_messages


def reverse_row_order(monkeypatch):
    """Enable `reverse_unordered_selects` for each connection that is opened from now on."""
    connect = database_file.open_connection

    def connect_reversed(*args, **kwargs):
        connection = connect(*args, **kwargs)
        connection.execute("PRAGMA reverse_unordered_selects = ON")
        return connection

    monkeypatch.setattr(database_file, "open_connection", connect_reversed)


def reverse_aggregates(monkeypatch):
    """Reverse each `fetch_column` result, including those of ordered subqueries and `json_each`."""

    def fetch_reversed(connection, query, *parameters):
        value = fetch_value(connection, query, *parameters)
        is_array = query.startswith("SELECT json_group_array")
        return json.dumps(json.loads(value)[::-1]) if is_array else value

    fetch_value = sql.fetch_value
    monkeypatch.setattr(sql, "fetch_value", fetch_reversed)


def query_ordered_results(connection):
    model_ids = models.get_model_ids(connection, CHANNEL)
    document_ids = sorted(sql.fetch_column(connection, "document_id", "FROM messages"))
    message_metadata = conversations.get_message_metadata(connection, document_ids)
    corpus, rng = SqliteCorpus.from_models(connection, model_ids), Random(1)
    bigrams = list(pairwise(corpus.get_message(document_ids[0]).word_ids))
    return {
        "metadata": message_metadata,
        "tokens": list(conversations.load_token_sequences(connection, document_ids).items()),
        "adjacent_messages": conversations.get_adjacent_messages(
            connection, message_metadata, 2, 3
        ),
        "members": conversations.sample_member_ids(connection, model_ids, rng, 20),
        "sampled_document_ids": [corpus.sample_document_id(rng) for _ in range(20)],
        "postings": [array.tolist() for array in corpus.get_postings(bigrams)],
        "sample": list(sample_member_messages(connection, model_ids, AUTHOR_ID, rng)),
    }


async def run_workload(directory):
    """Ingest, edit, erase, generate, export and repair. Return every order-sensitive result."""
    texts = generate_messages(Random(1), 200, vocabulary_size=40)
    async with ServiceHarness(directory) as harness:
        message_ids = harness.post_messages(*texts[:60])
        harness.post_messages(*texts[60:120], author_id=AUTHOR_ID + 1)
        harness.post_messages(*texts[120:150], author_id=AUTHOR_ID + 2)
        await harness.wait_until_idle()
        await harness.import_text("\n".join(texts[150:]))
        harness.services.ingestion.enqueue_event(
            MessageEdited(
                CHANNEL, MessageRecord("w1 w2 edited", message_ids[3], AUTHOR_ID, edited_at_ms=1)
            )
        )
        harness.services.ingestion.enqueue_event(MessagesDeleted(GUILD_ID, message_ids[10:20]))
        assert (
            await harness.services.erasure.erase_messages(
                EraseMemberMessages(CHANNEL, AUTHOR_ID + 2)
            )
            == 30
        )
        assert (
            await harness.services.erasure.erase_messages(ErasePhraseMessages(CHANNEL, "w3 w0")) > 0
        )
        tables = await harness.dump_tables()
        assert await harness.services.maintenance.check_integrity() == []

        await harness.database.run_durable_transaction(
            lambda connection: connection.execute("DELETE FROM transitions")
        )
        assert await harness.services.maintenance.check_integrity(repair=True)
        assert await harness.services.maintenance.check_integrity() == []
        assert await harness.dump_tables() == tables

        sentences = await harness.generate_texts(20, "w1")
        assert all("w1" in sentence.lower().rstrip(".").split() for sentence in sentences)
        await harness.services.models.export_messages(CHANNEL, exported := io.BytesIO())
        results = (
            tables,
            exported.getvalue(),
            await harness.database.run_read(query_ordered_results),
        )
        return results, await harness.database.run_read(sql.fetch_column, "id", "FROM segments")


@pytest.mark.parametrize("reverse", [reverse_row_order, reverse_aggregates])
async def test_results_are_equal_with_reversed_row_order(tmp_path, monkeypatch, reverse):
    monkeypatch.setattr(index_writer, "MAX_SEGMENT_MESSAGES", 32)
    expected, segment_ids = await run_workload(tmp_path / "forward")
    reverse(monkeypatch)
    actual, reversed_segment_ids = await run_workload(tmp_path / "reversed")

    assert reversed_segment_ids != segment_ids, "the row order was not reversed"
    assert actual == expected
