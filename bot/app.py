"""The composition root, which the Discord adapter and the CLI share."""

import asyncio
from contextlib import AsyncExitStack
from functools import cached_property
from random import Random
from typing import TYPE_CHECKING, Self

from bot.clock import Clock
from bot.config import Config, get_shard_id
from bot.errors import DatabaseLostError
from bot.reconciliation.history import HistoryClient, MissedCommandHandler
from bot.services.container import Services, open_services
from bot.storage import guilds, metadata
from bot.storage.database import Database

if TYPE_CHECKING:  # Imported lazily, because most CLI commands do not need them.
    from bot.imports.import_service import ImportService
    from bot.reconciliation.guild_tracker import GuildTracker


class Application:
    """An async context manager for one database and its services. Exit commits queued events."""

    def __init__(
        self, config: Config, rng: Random | None = None, clock: Clock | None = None
    ) -> None:
        self.config = config
        self._database = Database(config.database, config.key)
        self._clock = clock or Clock()
        self._rng = rng or Random()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as exit_stack:
            await exit_stack.enter_async_context(self._database)
            self.services: Services = await exit_stack.enter_async_context(
                open_services(self._database, self._clock, self._rng, self.config)
            )
            self._exit_stack = exit_stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exit_stack.aclose()

    @cached_property
    def imports(self) -> ImportService:
        from bot.imports.import_service import ImportService

        return ImportService(self._database, self.services)

    def create_guild_tracker(
        self, history: HistoryClient, missed_command_handler: MissedCommandHandler | None = None
    ) -> GuildTracker:
        """Return a tracker that reconciles the stored guilds with `history`.

        `missed_command_handler` runs the commands that catch-up finds. If None, they are skipped.
        """
        from bot.reconciliation.guild_tracker import GuildTracker

        return GuildTracker(self._database, self.services, history, missed_command_handler)

    async def wait_for_database_loss(self) -> DatabaseLostError:
        """Wait until deletion or replacement of the database file is detected."""
        return await asyncio.shield(self._database.file_lost)

    async def has_all_shards(self) -> bool:
        """Return whether `shard_ids` and the shards of the stored guilds cover every shard."""
        shard_count, shard_ids = self.config.shard_count, self.config.shard_ids
        if not shard_ids:
            return True
        guild_ids = await self._database.run_read(guilds.get_joined_guild_ids)
        stored_shard_ids = {get_shard_id(guild_id, shard_count) for guild_id in guild_ids}
        return len(stored_shard_ids.union(shard_ids)) == shard_count

    async def get_slash_commands_hash(self, application_id: int) -> str:
        """Return the hash of the slash commands last registered for `application_id`."""
        name = metadata.SLASH_COMMANDS.format(application=application_id)
        return await self._database.run_read(metadata.get_value, name)

    async def set_slash_commands_hash(self, application_id: int, commands_hash: str) -> None:
        """Store `commands_hash` as the hash of the slash commands of `application_id`."""
        name = metadata.SLASH_COMMANDS.format(application=application_id)
        await self._database.run_transaction(metadata.set_value, name, commands_hash)
