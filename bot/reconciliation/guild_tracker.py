"""Tracking of guild membership and gateway sessions."""

import logging
from collections.abc import Callable, Collection
from sqlite3 import Connection

from bot.clock import DAY, MAX_SNOWFLAKE
from bot.reconciliation.history import HistoryClient, MissedCommandHandler, TransientError
from bot.reconciliation.reconciler import Reconciler
from bot.reconciliation.verifier import HistoryVerifier
from bot.services.container import Services
from bot.services.erasures import EraseGuild
from bot.services.event_queue import EventsMissed
from bot.services.ingest_rules import enforce_rules
from bot.services.settings_service import RESTORED_SETTING
from bot.storage import guilds, index_writer, jobs, messages, metadata, models, settings
from bot.storage.database import Database
from bot.storage.settings import StoredSetting
from bot.types import MIN_DISCORD_ID, UNASSIGNED_GUILD_ID, ChannelLocation, GlobalScope, GuildScope

log = logging.getLogger(__name__)

GRACE_PERIOD_DAYS = 7
"""The delay between the bot's removal from a guild and the erasure of the guild's data."""

type ShardPredicate = Callable[[int], bool]
"""Returns whether a guild id belongs to one shard."""


class GuildTracker:
    """Records guild arrivals and departures, and starts reconciliation after each gap."""

    def __init__(
        self,
        database: Database,
        services: Services,
        history: HistoryClient,
        missed_command_handler: MissedCommandHandler | None,
    ) -> None:
        self._database = database
        self._services = services
        self._history = history
        services.snapshots.verifier = HistoryVerifier(services, history)
        self.reconciler = Reconciler(database, services, history, missed_command_handler)
        self._announced_guild_ids: set[int] = set()
        """The guilds that became available in the current gateway sessions."""
        self._ready_shards: dict[int, ShardPredicate] = {}
        self._unresolved_channel_ids: set[int] = set()
        """The channels that a request failed to locate. Later lookups use only the cache."""

    async def start(self, *, learn_by_default: bool) -> None:
        """Store `learn_by_default` and process the backup marker. Call once, before connecting."""
        await self._services.settings.set_value(GlobalScope(), "learning", learn_by_default)
        if await self._database.run_read(metadata.get_value, metadata.FROM_BACKUP):
            await self._database.run_durable_transaction(
                _mark_restored, self._services.clock.get_current_time()
            )
            await self._services.settings.refresh()
            log.warning("This database is a backup. Catch-up skips messages posted after it.")

    def begin_session(self, shard_id: int, guild_ids: Collection[int]) -> None:
        """Open a gap in each of `guild_ids`: a new session, unlike a resume, replays no events."""
        self._ready_shards.pop(shard_id, None)
        self._announced_guild_ids.difference_update(guild_ids)
        self.reconciler.awaited_guild_ids.update(guild_ids)
        for guild_id in guild_ids:
            self._services.ingestion.enqueue_event(EventsMissed(guild_id))

    async def on_guild_available(self, guild_id: int, bot_id: int, joined_at: int) -> bool:
        """Plan the jobs for the gap of `guild_id`. Return whether the bot joined or rejoined it."""
        self._announced_guild_ids.add(guild_id)
        self._services.ingestion.enqueue_event(EventsMissed(guild_id))
        try:
            is_new = await self._database.run_transaction_with_retry(
                guilds.record_arrival, guild_id, bot_id, joined_at
            )
            await self.reconciler.plan_guild(guild_id)
        finally:
            self.reconciler.awaited_guild_ids.discard(guild_id)
            self.reconciler.resume_jobs()
        await self.assign_models()
        return is_new

    async def on_guild_removed(self, guild_id: int, bot_id: int) -> None:
        """Record the departure of `bot_id` from `guild_id`, which starts the grace period."""
        self._announced_guild_ids.discard(guild_id)
        await self._database.run_transaction_with_retry(
            guilds.record_departure, [guild_id], bot_id, self._services.clock.get_current_time()
        )

    async def on_shard_ready(
        self,
        shard_id: int,
        is_on_shard: ShardPredicate,
        bot_id: int,
        unavailable_guild_ids: set[int],
    ) -> None:
        """Record a departure from each stored guild of `shard_id` that the gateway did not list."""
        present_ids = self._announced_guild_ids | unavailable_guild_ids

        def record_membership(connection: Connection, now: int) -> None:
            stored_ids = filter(is_on_shard, guilds.get_departure_times(connection, bot_id))
            absent_ids = [guild_id for guild_id in stored_ids if guild_id not in present_ids]
            guilds.record_presence(connection, present_ids)
            guilds.record_departure(connection, absent_ids, bot_id, now)

        unannounced_ids = self.reconciler.awaited_guild_ids - self._announced_guild_ids
        self.reconciler.awaited_guild_ids -= {
            guild_id for guild_id in unannounced_ids if is_on_shard(guild_id)
        }
        self.reconciler.resume_jobs()
        await self._database.run_transaction_with_retry(
            record_membership, self._services.clock.get_current_time()
        )
        self._ready_shards[shard_id] = is_on_shard

    async def record_seen_command(self, channel: ChannelLocation, message_id: int) -> None:
        """Store `message_id`, so that catch-up does not replay its command after a gap."""
        await self._database.run_transaction(
            guilds.record_seen_command, channel.guild_id, message_id
        )

    async def run_maintenance(self, bot_id: int) -> None:
        """Erase guilds whose grace period expired, plan new gaps and retry failed jobs."""
        await self.assign_models()
        cutoff = self._services.clock.get_current_time() - GRACE_PERIOD_DAYS * DAY
        departure_times = await self._database.run_read(guilds.get_departure_times, bot_id)
        for guild_id, left_at in departure_times.items():
            is_served = any(is_on_shard(guild_id) for is_on_shard in self._ready_shards.values())
            if is_served and left_at is not None and left_at <= cutoff:
                await self._services.erasure.erase_messages(EraseGuild(GuildScope(guild_id)))
        if not self._services.ingestion.get_statistics().is_backlogged:
            gap_guild_ids = await self._database.run_read(guilds.get_guilds_with_gaps)
            for guild_id in self._announced_guild_ids.intersection(gap_guild_ids):
                await self.reconciler.plan_guild(guild_id)
        self.reconciler.resume_jobs()

    async def assign_models(self) -> None:
        """Assign each model that the CLI created to its guild, so that the guild's rules apply."""
        for channel_id in await self._database.run_read(models.get_unassigned_channel_ids):
            allow_request = (
                channel_id >= MIN_DISCORD_ID and channel_id not in self._unresolved_channel_ids
            )
            try:
                channel = await self._history.locate_channel(
                    channel_id, allow_request=allow_request
                )
            except TransientError as error:
                log.warning("The lookup of channel %d failed: %s", channel_id, error)
                continue
            if channel:
                await self._database.run_durable_transaction(
                    _assign_model_to_guild, channel_id, channel
                )
                await self._services.maintenance.run_maintenance()
            else:
                self._unresolved_channel_ids.add(channel_id)


def _mark_restored(connection: Connection, now: int) -> None:
    """Exclude messages before `now` from catch-up, because a backup lacks later opt-outs."""
    metadata.delete_value(connection, metadata.FROM_BACKUP)
    jobs.cancel_imports(connection, GlobalScope())
    setting = StoredSetting(GlobalScope(), RESTORED_SETTING, now, updated_at=now)
    settings.upsert_setting(connection, setting)


def _assign_model_to_guild(
    connection: Connection, channel_id: int, channel: ChannelLocation
) -> None:
    """Assign the model of `channel_id` to the guild of `channel`.

    The model of a public thread is merged into the model of its parent channel.
    """
    stored_models = models.get_models(connection, ChannelLocation(channel_id))
    if not stored_models or stored_models[0].channel.guild_id != UNASSIGNED_GUILD_ID:
        return
    source_id = stored_models[0].id
    models.assign_guild(connection, channel)
    target = models.ensure_models(connection, [channel])[channel.id]
    if target.id != source_id:
        duplicate_ids = models.find_duplicate_document_ids(connection, source_id, target.id)
        index_writer.remove_messages(connection, duplicate_ids)
        models.merge_models(connection, source_id, target.id, channel.thread_id)
    enforce_rules(connection, target)
    if messages.get_newest_imported_id(connection, target.channel, 0, MAX_SNOWFLAKE):
        jobs.schedule_import_match(connection, target.channel)
