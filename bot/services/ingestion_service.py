"""Accepts gateway events for ingestion."""

from typing import NamedTuple

from bot.config import Config
from bot.services.event_queue import (
    COMMIT_TIMEOUT_SECONDS,
    Event,
    EventQueue,
    MessageCreated,
    MessageEdited,
)
from bot.services.ingest_rules import IngestOutcome
from bot.services.settings_service import SettingsService
from bot.text.postprocessing import compile_command_pattern
from bot.types import Scope


class IngestionStatistics(NamedTuple):
    """Counts of live messages and edits since the process started."""

    learned_count: int
    skipped_count: int
    shed_count: int
    """Dropped because the queue was full. Catch-up reads them from history."""
    queued_count: int
    is_backlogged: bool


class IngestionService:
    """Applies the `learning` setting to events, and queues them in order."""

    def __init__(self, event_queue: EventQueue, settings: SettingsService, config: Config) -> None:
        self._event_queue = event_queue
        self._settings = settings
        self.command_pattern = compile_command_pattern(config.bot_prefixes)
        """Matches a command for any bot, which is neither learned nor generated."""
        self.guild_quota = config.max_messages_per_server

    def enqueue_event(self, event: Event) -> None:
        """Queue `event` without waiting, which preserves the order of events.

        Where learning is off, a new message is ignored and an edit only erases the old version.
        """
        if (
            not isinstance(event, MessageCreated | MessageEdited)
            or self._settings.get_settings(event.channel).learning
        ):
            self._event_queue.enqueue(event)
        elif isinstance(event, MessageEdited):
            self._event_queue.enqueue(MessageEdited(event.channel, event.record._replace(text="")))

    async def wait_for_commit(
        self, scope: Scope, timeout_seconds: float | None = COMMIT_TIMEOUT_SECONDS
    ) -> bool:
        """Wait up to `timeout_seconds` for the queued events of the guild of `scope` to commit.

        Return False if a delete or an edit is still uncommitted.
        """
        return await self._event_queue.wait_for_commit(scope, timeout_seconds)

    def get_statistics(self) -> IngestionStatistics:
        """Return the current counters of the event queue."""
        queue = self._event_queue
        learned_count = queue.outcome_counts[IngestOutcome.LEARNED]
        skipped_count = queue.outcome_counts.total() - learned_count
        return IngestionStatistics(
            learned_count, skipped_count, queue.shed_count, queue.queued_count, queue.is_backlogged
        )
