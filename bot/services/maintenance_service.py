"""Periodic database maintenance, retention and integrity checks."""

from collections.abc import Callable
from dataclasses import dataclass

from bot.clock import DAY, Clock
from bot.errors import UserError
from bot.services.erasure_service import ErasureService
from bot.services.erasures import EraseExpiredMessages
from bot.services.model_service import ModelService
from bot.services.sentence_log import SentenceLog
from bot.services.settings_service import SettingsService
from bot.storage import integrity, pending_deletes, tombstones
from bot.storage.database import Database
from bot.types import GuildScope

_TOMBSTONE_TTL = DAY
"""Applies to messages that were never stored. It must exceed the latency of a history request."""


@dataclass(frozen=True)
class MaintenanceService:
    """Runs the periodic jobs and the integrity check."""

    database: Database
    clock: Clock
    settings: SettingsService
    erasure: ErasureService
    models: ModelService
    sentence_log: SentenceLog

    async def run_maintenance(self) -> None:
        """Resume erasures, remove erased text from the WAL, and load other processes' settings."""
        self.erasure.start_removal()
        await self.database.truncate_wal()
        await self.settings.refresh()
        await self.sentence_log.flush()

    async def enforce_retention(self, is_guild_served: Callable[[int], bool]) -> None:
        """Delete expired records, and apply `keep-days` in the guilds that `is_guild_served`."""
        now = self.clock.get_current_time()
        await self.database.run_transaction(tombstones.delete_expired, now - _TOMBSTONE_TTL)
        await self.sentence_log.delete_expired()
        for guild_id in filter(is_guild_served, self.settings.get_guilds_using("keep_days")):
            guild = GuildScope(guild_id)
            channels = await self.models.get_message_counts(guild)
            cutoffs = {
                channel: self.settings.get_settings(channel).get_retention_cutoff(now)
                for channel in channels
            }
            # No message can be added to this set, so it is selected without the write lock.
            if document_ids := await self.database.run_scan(
                EraseExpiredMessages(guild, cutoffs).select_document_ids
            ):
                await self.database.run_transaction(pending_deletes.schedule_deletion, document_ids)
                self.erasure.start_removal()

    async def check_integrity(self, *, repair: bool = False) -> list[str]:
        """Return the inconsistent counts, as found before any `repair`.

        Raise `UserError` if the file is corrupt.
        """
        if file_problems := await self.database.run_scan(integrity.find_file_problems):
            raise UserError(
                f"The database file is corrupt; restore a backup. SQLite: {file_problems[0]}",
                code="database_corrupt",
            )
        count_problems = await self.database.run_scan(integrity.find_count_problems)
        if count_problems and repair:
            await self.database.run_durable_transaction(integrity.find_count_problems, repair=True)
        return count_problems
