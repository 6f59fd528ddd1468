"""Queries model metadata, and exports stored messages."""

from sqlite3 import Connection
from typing import IO

from bot.services.ingestion_service import IngestionService
from bot.storage import export, messages, models
from bot.storage.database import Database
from bot.types import ChannelLocation, GlobalScope, GuildScope, Scope

_EXPORT_BATCH_SIZE = 2000


class ModelService:
    """Read-only operations that need no output filter."""

    def __init__(self, database: Database, ingestion: IngestionService) -> None:
        self._database = database
        self._ingestion = ingestion

    async def export_messages(self, owner: ChannelLocation | int, output: IO[bytes]) -> int:
        """Write the messages of `owner`, a channel or a member id, as JSON Lines.

        Return the message count. Reads are batched, so that other scans can interleave.
        """

        def find_document_ids(connection: Connection) -> list[int]:
            if isinstance(owner, ChannelLocation):
                id_ranges = messages.iter_document_id_ranges(
                    connection, models.get_model_ids(connection, owner)
                )
                return [document_id for id_range in id_ranges for document_id in id_range]
            model_ids = models.get_model_ids(connection, GlobalScope())
            return sorted(messages.find_by_authors(connection, model_ids, [owner]))

        def write_batch(connection: Connection, document_ids: list[int]) -> int:
            output.writelines(lines := export.serialize_messages(connection, document_ids))
            return len(lines)

        await self._ingestion.wait_for_commit(
            owner if isinstance(owner, ChannelLocation) else GlobalScope()
        )
        document_ids, message_count = await self._database.run_scan(find_document_ids), 0
        for start in range(0, len(document_ids), _EXPORT_BATCH_SIZE):
            batch_ids = document_ids[start : start + _EXPORT_BATCH_SIZE]
            message_count += await self._database.run_scan(write_batch, batch_ids)
        return message_count

    async def get_message_counts(self, scope: Scope) -> dict[ChannelLocation, int]:
        """Return the message count of each non-empty model in `scope`."""
        await self._ingestion.wait_for_commit(scope)
        return await self._database.run_read(models.get_message_counts, scope)

    async def is_at_quota(self, guild: GuildScope) -> bool:
        """Return whether `guild` has reached `max_messages_per_server`."""
        used_units = await self._database.run_read(models.get_quota_usage, [guild.guild_id])
        return used_units.get(guild.guild_id, 0) >= self._ingestion.guild_quota

    async def locate_channel(self, channel_id: int) -> ChannelLocation:
        """Return the location of the channel or thread `channel_id`, from the stored models."""
        return await self._database.run_read(models.locate_channel, channel_id)

    async def get_latest_import_id(self, channel: ChannelLocation) -> int | None:
        """Return the id of the latest import that has messages in `channel`, or None."""
        return await self._database.run_scan(
            lambda connection: messages.get_latest_import_id(
                connection, models.get_model_ids(connection, channel)
            )
        )
