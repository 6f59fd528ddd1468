"""The queue of gateway events. It uses group commit, with larger groups under load."""

import asyncio
import logging
from collections import Counter, defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field
from sqlite3 import Connection
from typing import NamedTuple

from bot.clock import Clock
from bot.errors import DatabaseLostError
from bot.markov.batch import TokenizedBatch, tokenize_batch
from bot.services import batch_ingestion
from bot.services.batch_ingestion import IngestContext, IngestSource, OutcomeCounts
from bot.services.ingest_rules import IngestOutcome
from bot.services.verification import GapTracker
from bot.storage import guilds, tombstones
from bot.storage.database import Database
from bot.tasks import TaskRegistry
from bot.types import ChannelLocation, GlobalScope, GuildScope, MessageRecord, Scope

log = logging.getLogger(__name__)

MAX_GROUP_MESSAGES, _MAX_GROUP_CHARACTERS = 5000, 500_000
MAX_QUEUED_GROUPS = 12
"""At this queue length, new messages are shed, and catch-up ingests them later.
At twice this length, an edit is treated as a delete."""
MAX_QUEUED_DELETES = 100_000
"""The limit per guild. Further deletes are recorded as a gap."""
_BACKLOG_GROUP_COUNT = 2
FAILURE_RETRY_DELAY_SECONDS = 1.0
COMMIT_TIMEOUT_SECONDS = 1.0
"""Seconds that a command waits for the preceding events of its guild to commit."""


class MessageCreated(NamedTuple):
    """The event for a new message."""

    channel: ChannelLocation
    record: MessageRecord


class MessageEdited(NamedTuple):
    """The event for an edited message."""

    channel: ChannelLocation
    record: MessageRecord
    """Its `text` is empty if the new version must not be ingested."""


class MessagesDeleted(NamedTuple):
    """The event for a single or bulk delete."""

    guild_id: int
    message_ids: list[int]


class EventsMissed(NamedTuple):
    """The event for a gap, in which events of `guild_id` may have been missed."""

    guild_id: int
    only_new_messages: bool = False
    """Whether no delete or edit was missed, so that the stored messages remain verified."""


type Event = MessageCreated | MessageEdited | MessagesDeleted | EventsMissed


@dataclass
class _CommitGroup:
    """Events that are committed together. The dictionaries are keyed by guild id."""

    records: list[MessageRecord] = field(default_factory=list)
    contexts: list[IngestContext] = field(default_factory=list)
    character_count: int = 0
    newest_ids: dict[int, int] = field(default_factory=dict)
    deleted_ids: defaultdict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    edit_times: defaultdict[int, dict[int, int]] = field(default_factory=lambda: defaultdict(dict))
    gap_guild_ids: set[int] = field(default_factory=set)
    is_started: bool = False
    finished: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def is_open(self) -> bool:
        is_full = (
            len(self.records) >= MAX_GROUP_MESSAGES or self.character_count >= _MAX_GROUP_CHARACTERS
        )
        return not (self.is_started or is_full)

    def has_deletes(self, guild_id: int) -> bool:
        return guild_id in self.deleted_ids or guild_id in self.edit_times

    def has_events(self, guild_id: int) -> bool:
        return (
            guild_id in self.newest_ids
            or guild_id in self.gap_guild_ids
            or self.has_deletes(guild_id)
        )


class EventQueue:
    """A bounded queue of events, which one background task commits in order."""

    def __init__(
        self, database: Database, clock: Clock, gap_tracker: GapTracker, guild_quota: int
    ) -> None:
        self._gap_tracker = gap_tracker
        self._guild_quota = guild_quota
        self._database = database
        self._clock = clock
        self._groups: deque[_CommitGroup] = deque()
        self._tasks = TaskRegistry()
        self._is_shedding = False
        self.outcome_counts: OutcomeCounts = Counter()
        """The outcomes of all messages committed since the process started."""
        self.shed_count = 0

    @property
    def queued_count(self) -> int:
        return sum(len(group.records) for group in self._groups)

    @property
    def is_backlogged(self) -> bool:
        return len(self._groups) > _BACKLOG_GROUP_COUNT

    def enqueue(self, event: Event) -> None:
        """Queue `event`. Deletes and gaps are added to the next group to commit."""
        match event:
            case MessageCreated(channel, record) if (
                len(self._groups) < MAX_QUEUED_GROUPS or self._groups[-1].is_open
            ):
                group = self._append_message(IngestContext(IngestSource.CHAT, channel), record)
                group.newest_ids[channel.guild_id] = record.id
            case MessageCreated(channel):
                self._shed_message(channel.guild_id)
            case MessageEdited(channel, record) if len(self._groups) >= 2 * MAX_QUEUED_GROUPS:
                # The old version must be erased even if the new one is dropped.
                self.enqueue(MessagesDeleted(channel.guild_id, [record.id]))
            case MessageEdited(channel, record):
                # Discord repeats an edit when the message is pinned. That must not erase it.
                source = IngestSource.EDIT if record.text else IngestSource.RECHECK
                group = self._append_message(IngestContext(source, channel), record)
                group.edit_times[channel.guild_id][record.id] = record.edited_at_ms
            case MessagesDeleted(guild_id) if (
                len(self._get_next_group().deleted_ids[guild_id]) >= MAX_QUEUED_DELETES
            ):
                self.enqueue(EventsMissed(guild_id))  # The recheck detects the dropped deletes.
            case MessagesDeleted(guild_id, message_ids):
                self._get_next_group().deleted_ids[guild_id] += message_ids
            case EventsMissed(guild_id, only_new_messages):
                if not only_new_messages:
                    self._gap_tracker.open_gap(guild_id)
                self._get_next_group().gap_guild_ids.add(guild_id)

    def has_queued_events(self, guild_id: int) -> bool:
        """Return whether any event of `guild_id` is uncommitted."""
        return any(group.has_events(guild_id) for group in self._groups)

    def has_queued_deletes(self, guild_id: int) -> bool:
        """Return whether a delete or an edit of `guild_id` is uncommitted."""
        return any(group.has_deletes(guild_id) for group in self._groups)

    async def wait_for_commit(
        self, scope: Scope, timeout_seconds: float | None = COMMIT_TIMEOUT_SECONDS
    ) -> bool:
        """Wait up to `timeout_seconds` for the queued events of the guild of `scope` to commit.

        Return False if a delete or an edit is still uncommitted. Return True immediately for
        `GlobalScope`.
        """
        if isinstance(scope, GlobalScope):
            return True
        guild_id = scope.guild_id
        groups = [group for group in self._groups if group.has_events(guild_id)]
        if groups:
            with suppress(TimeoutError):
                await asyncio.wait_for(groups[-1].finished.wait(), timeout_seconds)
        return not any(
            group.has_deletes(guild_id) and not group.finished.is_set() for group in groups
        )

    async def close(self, timeout_seconds: float) -> None:
        """Wait up to `timeout_seconds` for the queue to drain, then cancel its task."""
        await self._tasks.wait(timeout_seconds)
        if self._groups:
            log.error(
                "Stopped with %d messages unwritten; catch-up will read them.", self.queued_count
            )
        await self._tasks.close()

    def _shed_message(self, guild_id: int) -> None:
        if not self._is_shedding:
            log.warning("The event queue is full. New messages are shed; catch-up will read them.")
        self._is_shedding = True
        self.shed_count += 1
        self.enqueue(EventsMissed(guild_id, only_new_messages=True))

    def _append_message(self, context: IngestContext, record: MessageRecord) -> _CommitGroup:
        group = (
            self._groups[-1] if self._groups and self._groups[-1].is_open else self._create_group()
        )
        group.records.append(record)
        group.contexts.append(context)
        group.character_count += len(record.text)
        return group

    def _get_next_group(self) -> _CommitGroup:
        """Return the first group whose commit has not started, creating it if necessary."""
        return (
            next((group for group in self._groups if not group.is_started), None)
            or self._create_group()
        )

    def _create_group(self) -> _CommitGroup:
        self._groups.append(group := _CommitGroup())
        self._tasks.start("event queue", self._drain_queue)
        return group

    async def _drain_queue(self) -> None:
        while self._groups:
            group = self._groups[0]
            group.is_started = True
            try:
                await self._commit_group(group)
            except DatabaseLostError:
                return
            except Exception:
                log.exception("Failed to commit a group of %d messages", len(group.records))
                # Record a gap, so that reconciliation recovers the messages, deletes and edits.
                for guild_id in {
                    *group.newest_ids,
                    *group.deleted_ids,
                    *group.edit_times,
                    *group.gap_guild_ids,
                }:
                    self.enqueue(EventsMissed(guild_id))
                await asyncio.sleep(FAILURE_RETRY_DELAY_SECONDS)
            self._groups.popleft().finished.set()
        self._is_shedding = False

    async def _commit_group(self, group: _CommitGroup) -> None:
        if group.deleted_ids or group.gap_guild_ids:
            await self._database.run_transaction_with_retry(
                _write_gaps_and_deletes, group, self._clock.get_current_time()
            )
        if group.records:
            batch = await asyncio.to_thread(tokenize_batch, group.records)
            now = self._clock.get_current_time()
            outcome_counts = await self._database.run_transaction_with_retry(
                _write_messages, group, batch, self._guild_quota, now
            )
            if (
                outcome_counts[IngestOutcome.QUOTA_EXCEEDED]
                and not self.outcome_counts[IngestOutcome.QUOTA_EXCEEDED]
            ):
                log.warning(
                    "A guild has reached max_messages_per_server; new messages are skipped."
                )
            self.outcome_counts += outcome_counts


def _write_gaps_and_deletes(connection: Connection, group: _CommitGroup, now: int) -> None:
    guilds.open_gaps(connection, group.gap_guild_ids)
    for guild_id, message_ids in group.deleted_ids.items():
        batch_ingestion.apply_deletes(connection, GuildScope(guild_id), message_ids, now)


def _write_messages(
    connection: Connection, group: _CommitGroup, batch: TokenizedBatch, guild_quota: int, now: int
) -> OutcomeCounts:
    outcome_counts = batch_ingestion.ingest_batch(connection, batch, group.contexts, guild_quota)
    tombstones.upsert_tombstones(
        connection,
        {record.id: record.edited_at_ms for record in group.records if record.edited_at_ms},
        now,
    )
    # An imported copy can exist even if the original message was never ingested.
    for guild_id, edit_times in group.edit_times.items():
        batch_ingestion.erase_imported_copies(connection, GuildScope(guild_id), edit_times)
    guilds.advance_last_seen(connection, group.newest_ids)
    return outcome_counts
