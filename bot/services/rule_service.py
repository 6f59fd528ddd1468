"""Reads rules, and applies the rule changes that erase nothing."""

from bot.clock import Clock
from bot.services.blocklist import Blocklist, load_blocklist
from bot.services.event_queue import EventQueue
from bot.services.rule_changes import RuleChange, UnblockEntries
from bot.services.settings_service import SettingsService
from bot.storage.database import Database
from bot.types import GuildScope


class RuleService:
    """Handles opt-ins, imitation consents and unblocks. `ErasureService` handles the others."""

    def __init__(
        self, database: Database, clock: Clock, event_queue: EventQueue, settings: SettingsService
    ) -> None:
        self._database = database
        self._clock = clock
        self._event_queue = event_queue
        self._settings = settings

    async def apply_change[T](self, change: RuleChange[T]) -> T:
        """Commit `change` durably, and return its result."""
        cutoff = self._clock.get_cutoff()
        if isinstance(change, UnblockEntries):
            # The change raises `learn_after`, which would reject the queued messages.
            await self._event_queue.wait_for_commit(change.guild)
        result = await self._database.run_durable_transaction(change.apply, cutoff)
        await self._settings.refresh()
        return result

    async def get_blocklist(self, guild: GuildScope) -> Blocklist:
        """Return the blocked phrases, members and roles of `guild`."""
        return await self._database.run_scan(load_blocklist, guild)
