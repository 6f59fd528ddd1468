"""The model converges to the history after any sequence of changes, gaps and process kills."""

import asyncio
import io
import json
from collections import Counter
from datetime import timedelta
from random import Random

import pytest

from bot.reconciliation import pages, reconciler
from bot.reconciliation.history import ChannelListing, HistoryClient, HistoryPage
from bot.services.event_queue import EventsMissed, MessageCreated, MessageEdited, MessagesDeleted
from bot.storage import jobs
from bot.storage.database import Database
from bot.storage.jobs import JobKind
from bot.types import MessageRecord
from tests.harness import AUTHOR_ID, CHANNEL, GUILD_ID, OTHER_CHANNEL

BOT_ID = 1
CHANNELS = CHANNEL, OTHER_CHANNEL, CHANNEL._replace(thread_id=99)
IDLE_LOOP_ITERATIONS = 20
"""An upper bound on the event loop iterations between two thread calls of a runnable task."""


class ThreadCallSerializer:
    """Runs database and worker thread calls one at a time, for a reproducible task order."""

    def __init__(self, monkeypatch):
        self._lock = asyncio.Lock()
        self._call_count = 0
        for name in ("run_read", "run_scan", "run_transaction", "run_durable_transaction"):
            monkeypatch.setattr(Database, name, self._wrap_function(getattr(Database, name)))
        monkeypatch.setattr(asyncio, "to_thread", self._wrap_function(asyncio.to_thread))

    async def wait_until_idle(self):
        """Wait until every other task has finished, or is blocked on anything except a thread."""
        previous_count = None
        while previous_count != self._call_count:
            async with self._lock:
                previous_count = self._call_count
                await self._drain_event_loop()
            await self._drain_event_loop()

    async def _drain_event_loop(self):
        for _ in range(IDLE_LOOP_ITERATIONS):
            await asyncio.sleep(0)

    def _wrap_function(self, function):
        async def call_exclusively(*args, **kwargs):
            async with self._lock:
                self._call_count += 1
                await self._drain_event_loop()  # Runnable tasks must not race with the thread.
                return await function(*args, **kwargs)

        return call_exclusively


class GatedHistoryClient(HistoryClient):
    """Computes each page on request, but returns it only when the test releases it."""

    def __init__(self):
        self.messages = {channel: {} for channel in CHANNELS}
        self.pending_responses = []
        self.request_counts = Counter()
        self.is_available = True

    def with_rate_limit(self, requests_per_second):
        return self

    def get_available_guild_ids(self):
        return [GUILD_ID] if self.is_available else []

    def list_channels(self, guild_id):
        last_ids = {channel: max(rows, default=0) for channel, rows in self.messages.items()}
        return ChannelListing({channel.posted_channel_id for channel in CHANNELS}, last_ids)

    async def fetch_page(self, channel, before_id, limit):
        self.request_counts[channel] += 1
        rows = sorted(self.messages.get(channel, {}).items(), reverse=True)
        records = [record for _, record in rows if not before_id or record.id < before_id]
        self.pending_responses.append(release_event := asyncio.Event())
        await release_event.wait()
        return HistoryPage(records[:limit], [])

    async def fetch_message(self, channel, message_id):
        return self.messages.get(channel, {}).get(message_id)

    async def is_spoiler_thread(self, channel):
        return False

    async def fetch_threads(self, channel, archived_after, *, include_private=False):
        return {}


class GuildSimulation:
    """A guild whose message changes, gaps and response order are drawn from `rng`."""

    def __init__(self, harness, monkeypatch, rng):
        monkeypatch.setattr(pages, "PAGE_SIZE", 4)
        self.harness, self.rng = harness, rng
        self.serializer = ThreadCallSerializer(monkeypatch)
        self.history = GatedHistoryClient()
        self.guild_tracker = harness.application.create_guild_tracker(self.history)
        self.channels_by_message_id = {}
        self.edit_count = 0

    async def connect_guild(self):
        self.history.is_available = True
        await self.guild_tracker.on_guild_available(GUILD_ID, BOT_ID, joined_at=1)
        await self.wait_until_idle()

    async def wait_until_idle(self):
        await self.harness.wait_until_idle()
        await self.serializer.wait_until_idle()

    def change_history(self, *, is_delivered, actions=("post", "edit", "delete")):
        """Apply one of `actions`, and enqueue its gateway event if `is_delivered` is set."""
        channel = self.rng.choice(CHANNELS)
        rows = self.history.messages[channel]
        action = self.rng.choice(actions) if rows else "post"
        if action == "post":
            message_id = self.harness.create_message_id()
            self.channels_by_message_id[message_id] = channel
            text = f"post {self.rng.randrange(999)}"
            rows[message_id] = MessageRecord(text, message_id, AUTHOR_ID)
            event = MessageCreated(channel, rows[message_id])
        elif action == "edit":
            message_id = self.rng.choice(list(rows))
            self.edit_count += 1
            text = f"edit {self.edit_count}"
            rows[message_id] = MessageRecord(text, message_id, AUTHOR_ID, self.edit_count)
            event = MessageEdited(channel, rows[message_id])
        else:
            event = MessagesDeleted(GUILD_ID, [rows.pop(self.rng.choice(list(rows))).id])
        if is_delivered:
            self.harness.services.ingestion.enqueue_event(event)

    async def populate_history(self, message_count):
        await self.connect_guild()
        for _ in range(message_count):
            self.change_history(is_delivered=True, actions=["post"])
        await self.wait_until_idle()

    async def release_response(self):
        """Release a random pending response, if any, and wait until it is processed."""
        if responses := self.history.pending_responses:
            responses.pop(self.rng.randrange(len(responses))).set()
        await self.wait_until_idle()

    async def release_all_responses(self):
        while self.history.pending_responses:
            await self.release_response()

    async def simulate_gap(self, *, is_kill):
        self.history.is_available = False
        if is_kill:
            await self.guild_tracker.reconciler.close()
            self.history.pending_responses.clear()
            await self.harness.restart()
            self.guild_tracker = self.harness.application.create_guild_tracker(self.history)
        else:
            self.harness.services.ingestion.enqueue_event(EventsMissed(GUILD_ID))
        for _ in range(self.rng.randrange(20)):
            self.change_history(is_delivered=False)
        await self.connect_guild()

    def get_history_texts(self):
        return {
            message_id: record.text
            for rows in self.history.messages.values()
            for message_id, record in rows.items()
        }

    async def get_stored_texts(self):
        output = io.BytesIO()
        for channel in (CHANNEL, OTHER_CHANNEL):
            await self.harness.services.models.export_messages(channel, output)
        rows = map(json.loads, output.getvalue().splitlines())
        return {int(row["id"]): row["content"] for row in rows}

    async def get_jobs(self, kinds):
        return await self.harness.database.run_read(jobs.get_jobs_by_kind, kinds, [GUILD_ID])

    async def assert_stale_messages_await_recheck(self):
        """Assert that recheck jobs cover the stale stored messages, and return their count.

        Convergence alone would not detect a skipped range, because the next gap repairs it.
        """
        recheck_jobs = await self.get_jobs([JobKind.RECHECK])
        stale_items = (await self.get_stored_texts()).items() - self.get_history_texts().items()
        for message_id, _ in stale_items:
            assert any(
                job.channel == self.channels_by_message_id[message_id]
                and job.after_id < message_id < job.before_id
                for job in recheck_jobs
            )
        return len(stale_items)


@pytest.mark.parametrize("random_seed", range(12))
async def test_model_converges_to_history(harness, monkeypatch, random_seed):
    monkeypatch.setattr(reconciler, "CHANNEL_REQUESTS_PER_SECOND", float("inf"))
    rng = Random(random_seed)
    simulation = GuildSimulation(harness, monkeypatch, rng)
    await simulation.populate_history(45)
    stale_count = 0

    for _ in range(7):
        await simulation.simulate_gap(is_kill=rng.random() < 0.3)
        stale_count += await simulation.assert_stale_messages_await_recheck()
        for _ in range(rng.randrange(25)):
            if rng.random() < 0.3:
                simulation.change_history(is_delivered=True)
            await simulation.release_response()
        await simulation.assert_stale_messages_await_recheck()
    await simulation.release_all_responses()

    assert stale_count > 0
    assert await simulation.get_jobs(JobKind) == []
    assert await simulation.get_stored_texts() == simulation.get_history_texts()
    assert await harness.services.maintenance.check_integrity() == []
    await simulation.guild_tracker.reconciler.close()


async def test_recheck_serves_other_channels_during_channel_interval(harness, monkeypatch):
    monkeypatch.setattr(reconciler, "CHANNEL_REQUESTS_PER_SECOND", 1e-6)
    simulation = GuildSimulation(harness, monkeypatch, Random(1))
    await simulation.populate_history(45)
    harness.time += timedelta(minutes=1)
    harness.post_messages("moves the gap past the history", channel=CHANNEL._replace(id=13))

    await simulation.connect_guild()
    await simulation.release_all_responses()

    assert [simulation.history.request_counts[channel] for channel in CHANNELS] == [1, 1, 1]
    assert {job.channel for job in await simulation.get_jobs([JobKind.RECHECK])} >= set(CHANNELS)
    await simulation.guild_tracker.reconciler.close()
