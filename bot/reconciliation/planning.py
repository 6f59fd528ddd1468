"""Planning of the jobs that reconcile a guild after a gap."""

from collections.abc import Collection, Iterable, Mapping
from sqlite3 import Connection

from bot.clock import MAX_SNOWFLAKE
from bot.reconciliation.history import ChannelListing
from bot.reconciliation.job_runner import create_catch_up_jobs
from bot.storage import guilds, jobs, messages, models
from bot.storage.jobs import COMMAND_SEARCH_KINDS, GAP_OVERLAP, Job, JobKind
from bot.types import ChannelLocation, GuildScope

type NewestMessageIds = dict[ChannelLocation, int | None]
"""The id of the newest message ingested from Discord, if any, per channel or thread."""


def get_newest_learned_ids(
    connection: Connection, channels: Iterable[ChannelLocation]
) -> NewestMessageIds:
    """Return the newest message ids of `channels` and their public threads. This is a slow scan."""
    return {
        location: messages.get_newest_id_between(connection, location, 0, MAX_SNOWFLAKE)
        for channel in channels
        for location in (channel, *messages.get_threads(connection, channel))
    }


def get_guild_newest_learned_ids(connection: Connection, scope: GuildScope) -> NewestMessageIds:
    """Return the newest message ids of all channels in `scope` that have any stored data."""
    channels = {
        channel_id: ChannelLocation(channel_id, scope.guild_id)
        for channel_id in guilds.get_configured_channel_ids(connection, scope.guild_id)
    }
    channels |= {model.channel.id: model.channel for model in models.get_models(connection, scope)}
    return get_newest_learned_ids(connection, channels.values())


def plan_gap_jobs(
    connection: Connection,
    guild_id: int,
    listing: ChannelListing,
    newest_ids: NewestMessageIds,
    now: int,
    *,
    needs_recheck: bool,
) -> None:
    """Replace the stored gap of `guild_id`, if any, with its jobs.

    `needs_recheck` is False if only new messages were missed.
    """
    gap_start = guilds.pop_gap(connection, guild_id)
    last_seen_id = max(listing.last_message_ids.values(), default=0) or now
    guilds.advance_last_seen(connection, {guild_id: last_seen_id})
    if gap_start is None:
        return
    if gap_start:  # It is 0 after the bot joins a guild.
        _plan_catch_up(connection, guild_id, gap_start, listing.last_message_ids, newest_ids)
    if needs_recheck:
        plan_rechecks(connection, guild_id, newest_ids)
        _plan_probes(connection, guild_id, newest_ids, listing.existing_ids)


def plan_rechecks(connection: Connection, guild_id: int, newest_ids: NewestMessageIds) -> None:
    """Cover every message up to `newest_ids` with a recheck job.

    The oldest job of a channel keeps its cursor and its position in the queue, and a new job
    covers the ids above that cursor. The recheck therefore progresses however often gaps occur.
    """
    cursors: dict[ChannelLocation, int] = {}
    for job in jobs.get_jobs_by_kind(connection, [JobKind.RECHECK], [guild_id]):
        if job.channel in cursors:
            jobs.delete_job(connection, job)
        elif job.channel in newest_ids:
            cursors[job.channel] = job.before_id or MAX_SNOWFLAKE
            jobs.update_job(connection, job._replace(after_id=0))
    new_jobs = [
        Job(JobKind.RECHECK, channel, before_id=newest_id + 1, after_id=cursors.get(channel, 1) - 1)
        for channel, newest_id in newest_ids.items()
        if newest_id and newest_id >= cursors.get(channel, 0)
    ]
    jobs.add_jobs(connection, sorted(new_jobs, key=lambda job: job.before_id or 0, reverse=True))


def _plan_catch_up(
    connection: Connection,
    guild_id: int,
    gap_start: int,
    last_message_ids: Mapping[ChannelLocation, int],
    newest_ids: NewestMessageIds,
) -> None:
    """Store the jobs that read the messages posted after `gap_start`."""
    after_id = max(gap_start - GAP_OVERLAP, 0)
    pending_jobs = jobs.get_jobs_by_kind(
        connection, [*COMMAND_SEARCH_KINDS, JobKind.FIND_IDLE_THREADS], [guild_id]
    )
    min_after_id = min([after_id, *(job.after_id for job in pending_jobs)])
    guilds.delete_seen_commands(connection, guild_id, min_after_id)
    thread_jobs = {job.channel: job for job in pending_jobs if job.kind != JobKind.FIND_COMMANDS}
    learned_channel_ids = {
        channel.settings_channel_id for channel, newest_id in newest_ids.items() if newest_id
    }
    for channel, last_id in last_message_ids.items():
        is_up_to_date = last_id <= gap_start and newest_ids.get(channel) == last_id
        if last_id > after_id and not is_up_to_date:
            jobs.add_jobs(connection, create_catch_up_jobs(channel, after_id, last_id))
        if channel.thread_id or channel.parent_id:
            continue
        previous_job = thread_jobs.get(channel)
        if channel.id in learned_channel_ids or last_id > after_id:
            if previous_job:
                jobs.delete_job(connection, previous_job)
            lower_bound = previous_job.after_id if previous_job else after_id
            jobs.add_jobs(connection, [Job(JobKind.FIND_THREADS, channel, after_id=lower_bound)])
        elif last_id and not previous_job:  # A public thread requires a message in its parent.
            jobs.add_jobs(connection, [Job(JobKind.FIND_IDLE_THREADS, channel, after_id=after_id)])


def _plan_probes(
    connection: Connection,
    guild_id: int,
    newest_ids: NewestMessageIds,
    existing_ids: Collection[int],
) -> None:
    """Store a probe job for each channel that is not in `existing_ids` and has no recheck job.

    Only a request distinguishes a deleted thread from an archived one.
    """
    pending_jobs = jobs.get_jobs_by_kind(connection, [JobKind.PROBE], [guild_id])
    pending_channels = {job.channel for job in pending_jobs}
    new_jobs = [
        Job(JobKind.PROBE, channel)
        for channel, newest_id in newest_ids.items()
        if not (
            newest_id or channel.posted_channel_id in existing_ids or channel in pending_channels
        )
    ]
    jobs.add_jobs(connection, new_jobs)
