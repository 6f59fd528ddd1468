"""Tests of fair scheduling between guilds, and of queue and quota limits."""

import asyncio
import io
import sqlite3
import threading
from contextlib import closing
from random import Random

import pytest

from bot.imports import import_service
from bot.imports.file_reader import read_text
from bot.services import event_queue
from bot.services.erasures import ResetModels
from bot.services.event_queue import MessageEdited, MessagesDeleted
from bot.services.ingest_rules import IngestOutcome
from bot.services.queries import statistics
from bot.storage import export, guilds, pending_deletes
from bot.types import ChannelLocation, GuildScope, MessageRecord
from tests.harness import (
    AUTHOR_ID,
    CHANNEL,
    GUILD_ID,
    OTHER_CHANNEL,
    ServiceHarness,
    create_model_set,
    generate_messages,
)

OTHER_GUILD_CHANNEL = ChannelLocation(21, GUILD_ID + 1)


@pytest.fixture
def erasure_steps(monkeypatch):
    """Return a list that receives `(guild_id, is_long)` for each erasure step."""
    steps, run_step = [], pending_deletes.run_deletion_step

    def record_step(connection, guild_id, *, is_long):
        steps.append((guild_id, is_long))
        run_step(connection, guild_id, is_long=is_long)

    monkeypatch.setattr(pending_deletes, "_MAX_STEP_MESSAGES", 2)
    monkeypatch.setattr(pending_deletes, "run_deletion_step", record_step)
    return steps


async def test_erasure_steps_alternate_between_guilds_and_grow_when_one_remains(
    harness, erasure_steps
):
    harness.post_messages(*generate_messages(Random(1), 100))
    harness.post_messages(*generate_messages(Random(2), 6), channel=OTHER_GUILD_CHANNEL)
    await harness.wait_until_idle()
    await asyncio.gather(
        harness.services.erasure.erase_messages(ResetModels(CHANNEL)),
        harness.services.erasure.erase_messages(ResetModels(OTHER_GUILD_CHANNEL)),
    )
    await harness.wait_until_idle()
    guild_ids = [guild_id for guild_id, _ in erasure_steps]
    assert guild_ids.count(GUILD_ID) > 15 and OTHER_GUILD_CHANNEL.guild_id in guild_ids[:12]
    assert OTHER_GUILD_CHANNEL.guild_id not in guild_ids[12:]
    shared_step_count = len(guild_ids) - guild_ids[::-1].index(OTHER_GUILD_CHANNEL.guild_id)
    assert not any(is_long for _, is_long in erasure_steps[:shared_step_count])
    assert {is_long for _, is_long in erasure_steps[14:]} == {True}


async def test_erasure_steps_stay_short_during_concurrent_writes(harness, erasure_steps):
    harness.post_messages(*generate_messages(Random(1), 100))
    await harness.services.erasure.erase_messages(ResetModels(CHANNEL))
    while harness.services.erasure.is_removing:
        await harness.database.run_transaction(lambda connection: None)
    assert len(erasure_steps) > 50 and not any(is_long for _, is_long in erasure_steps)


async def test_export_interleaves_with_queries_and_other_exports(harness, monkeypatch):
    harness.post_messages(*generate_messages(Random(1), 30))
    harness.post_messages("other guild", channel=OTHER_GUILD_CHANNEL)
    await harness.wait_until_idle()
    export_started, export_released = threading.Event(), threading.Event()
    serialize_messages = export.serialize_messages

    def serialize_after_release(*args):
        export_started.set()
        export_released.wait(20)
        return serialize_messages(*args)

    monkeypatch.setattr("bot.services.model_service._EXPORT_BATCH_SIZE", 1)
    monkeypatch.setattr(export, "serialize_messages", serialize_after_release)
    large_export = asyncio.create_task(
        harness.services.models.export_messages(CHANNEL, io.BytesIO())
    )
    assert await asyncio.to_thread(export_started.wait, 20)
    assert (
        await harness.services.snapshots.query_snapshot(
            create_model_set(OTHER_GUILD_CHANNEL), statistics.get_model_statistics
        )
    ).message_count == 1
    assert not large_export.done()
    small_export = asyncio.create_task(
        harness.services.models.export_messages(OTHER_GUILD_CHANNEL, io.BytesIO())
    )
    export_released.set()
    assert await small_export == 1 and not large_export.done()
    assert await large_export == 30


async def test_generation_skips_queued_messages_during_import_of_other_guild(harness, monkeypatch):
    monkeypatch.setattr("bot.services.generation_service.COMMIT_TIMEOUT_SECONDS", None)
    (message_id,) = harness.post_messages("said before")
    await harness.wait_until_idle()
    import_started, import_released = asyncio.Event(), asyncio.Event()

    async def read_after_release():
        import_started.set()
        await import_released.wait()
        async for item in read_text("one line", harness.services.ingestion.command_pattern):
            yield item

    import_task = asyncio.create_task(
        harness.import_stream(read_after_release(), OTHER_GUILD_CHANNEL)
    )
    await import_started.wait()
    with closing(sqlite3.connect(harness.database.path, isolation_level=None)) as lock_holder:
        lock_holder.execute("BEGIN IMMEDIATE")
        harness.post_messages("queued")
        assert (await asyncio.wait_for(harness.generate_sentence(), 20)).text == "said before"
    harness.post_messages("quokka")
    assert (await harness.generate_sentence("quokka")).text == "quokka"
    harness.services.ingestion.enqueue_event(MessagesDeleted(GUILD_ID, [message_id]))
    assert set(await harness.generate_texts(5)) <= {"queued", "quokka"}
    import_released.set()
    assert (await import_task).learned_count == 1


async def test_file_imports_are_limited_per_process_and_per_guild(harness):
    active_guild_ids, snapshots = [], []
    channels = [
        CHANNEL,
        OTHER_CHANNEL,
        OTHER_GUILD_CHANNEL,
        ChannelLocation(31, GUILD_ID + 2),
        ChannelLocation(41, GUILD_ID + 3),
    ]
    all_requested = asyncio.Barrier(len(channels))
    limit_reached = asyncio.Event()

    async def read_file(guild_id):
        active_guild_ids.append(guild_id)
        snapshots.append(active_guild_ids.copy())
        if len(active_guild_ids) == import_service.MAX_CONCURRENT_FILE_IMPORTS:
            limit_reached.set()
        await limit_reached.wait()
        async for item in read_text("one line", harness.services.ingestion.command_pattern):
            yield item
        active_guild_ids.remove(guild_id)

    async def read_concurrently(guild_id):
        await all_requested.wait()
        async for item in harness.application.imports.limit_concurrency(
            guild_id, read_file(guild_id)
        ):
            yield item

    await asyncio.gather(
        *(
            harness.import_stream(read_concurrently(channel.guild_id), channel)
            for channel in channels
        )
    )
    assert (
        len(snapshots) == 5
        and max(map(len, snapshots)) == import_service.MAX_CONCURRENT_FILE_IMPORTS
    )
    assert all(len(set(guild_ids)) == len(guild_ids) for guild_ids in snapshots)


async def test_event_queue_bounds_edits_and_records_gap_on_delete_overflow(harness, monkeypatch):
    monkeypatch.setattr(event_queue, "MAX_GROUP_MESSAGES", 1)
    monkeypatch.setattr(event_queue, "MAX_QUEUED_DELETES", 10)
    message_ids = []
    for number in range(50):
        message_ids += harness.post_messages(f"old{number}")
        await harness.wait_until_idle()
    await harness.database.run_durable_transaction(guilds.record_arrival, GUILD_ID, 1, 0)
    with closing(sqlite3.connect(harness.database.path, isolation_level=None)) as lock_holder:
        lock_holder.execute("BEGIN IMMEDIATE")
        for message_id in message_ids:
            harness.services.ingestion.enqueue_event(
                MessageEdited(CHANNEL, MessageRecord("new", message_id, AUTHOR_ID, edited_at_ms=1))
            )
        assert (
            harness.services.ingestion.get_statistics().queued_count
            == 2 * event_queue.MAX_QUEUED_GROUPS
        )
    await harness.wait_until_idle()
    assert await harness.services.models.get_message_counts(CHANNEL) == {CHANNEL: 40}
    assert await harness.database.run_read(guilds.get_guilds_with_gaps) == [GUILD_ID]


async def test_message_quota_is_enforced_per_guild(tmp_path):
    async with ServiceHarness(tmp_path, max_messages_per_server=3) as harness:
        (message_id, _) = harness.post_messages("one", "two")
        await harness.wait_until_idle()
        progress = await harness.import_text("three\nfour\nfive", OTHER_CHANNEL)
        assert progress.outcome_counts == {
            IngestOutcome.LEARNED: 1,
            IngestOutcome.QUOTA_EXCEEDED: 2,
        }
        assert f"2 {IngestOutcome.QUOTA_EXCEEDED}" in progress.format_summary()
        harness.post_messages("six")
        harness.post_messages("abroad", channel=OTHER_GUILD_CHANNEL)
        harness.services.ingestion.enqueue_event(
            MessageEdited(CHANNEL, MessageRecord("edited", message_id, AUTHOR_ID, edited_at_ms=1))
        )
        assert await harness.get_token_texts() == [b"abroad", b"edited", b"three", b"two"]
        await harness.services.erasure.erase_messages(ResetModels(OTHER_CHANNEL))
        harness.post_messages("room")
        assert await harness.services.models.get_message_counts(GuildScope(GUILD_ID)) == {
            CHANNEL: 3
        }
