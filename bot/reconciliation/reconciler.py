"""Scheduling of the background tasks that run after a gap."""

import asyncio
import time
from collections import Counter
from functools import partial
from itertools import cycle
from sqlite3 import Connection

from bot.clock import SECOND
from bot.reconciliation import planning
from bot.reconciliation.history import HistoryClient, MissedCommandHandler
from bot.reconciliation.job_runner import JobRunner
from bot.services.container import Services
from bot.services.settings_service import REOPENED_SETTING
from bot.storage import jobs, models, settings
from bot.storage.database import Database
from bot.storage.jobs import COMMAND_SEARCH_KINDS, Job, JobKind
from bot.storage.settings import StoredSetting
from bot.tasks import TaskRegistry
from bot.types import ChannelLocation, GuildScope

RECHECK_REQUESTS_PER_SECOND = 4.0
"""The recheck's rate limit per process. Discord's global limit is 50."""
CHANNEL_REQUESTS_PER_SECOND = 0.9
"""The recheck's rate limit per channel. Discord allows 5 history requests in 5 seconds."""
THREAD_LIST_REQUESTS_PER_SECOND = 8.0
"""The rate limit for thread listings, per catch-up worker."""

_RECHECK_KINDS = JobKind.RECHECK, JobKind.PROBE, JobKind.MATCH_IMPORT, JobKind.MATCH_IMPORT_THREADS
_BASE_RETRY_DELAY, _MAX_RETRY_DELAY = 15 * SECOND, 3600 * SECOND
"""The recheck's backoff, in snowflake units. Discord bans an IP address after too many 403s."""


class Reconciler:
    """Plans the jobs for each gap, and runs them in two background tasks.

    Catch-up replays the commands among the missed messages, and then ingests the others. The
    recheck refetches all ingested messages at a limited rate, to apply missed deletes and edits.
    """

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
        self._missed_command_handler = missed_command_handler
        self._gap_tracker = services.gap_tracker
        self._tasks = TaskRegistry()
        self._recheck_runner = JobRunner(
            database, services, history.with_rate_limit(RECHECK_REQUESTS_PER_SECOND)
        )
        self._thread_history = history.with_rate_limit(THREAD_LIST_REQUESTS_PER_SECOND)
        self._failure_counts: Counter[int] = Counter()
        self._retry_times: dict[int, int] = {}
        """Both dictionaries are keyed by the id of a failed recheck job."""
        self._reopen_times: dict[ChannelLocation, int] = {}
        self.awaited_guild_ids: set[int] = set()
        """The guilds that the gateway has yet to announce. Each may have a missed `optout`."""

    async def plan_guild(self, guild_id: int) -> None:
        """Store the jobs for the gap of `guild_id`, if the guild is available."""
        while True:
            epoch = self._gap_tracker.get_epoch(guild_id)
            await self._services.ingestion.wait_for_commit(GuildScope(guild_id), None)
            newest_ids = await self._database.run_scan(
                planning.get_guild_newest_learned_ids, GuildScope(guild_id)
            )
            if not (listing := self._history.list_channels(guild_id)):
                return
            plan = partial(
                planning.plan_gap_jobs,
                guild_id=guild_id,
                listing=listing,
                newest_ids=newest_ids,
                now=self._services.clock.get_current_time(),
                needs_recheck=self._gap_tracker.has_unplanned_gap(guild_id),
            )
            if await self._commit_plan(plan, guild_id, 0, epoch):
                return

    def open_channel_gap(self, channel: ChannelLocation, *, was_hidden: bool) -> None:
        """Mark `channel` and its threads as unverified, and recheck them in the background.

        If `was_hidden` is set, catch-up skips the messages posted before this call.
        """
        self._gap_tracker.open_gap(channel.guild_id, channel.id)
        if was_hidden:
            self._reopen_times[channel] = self._services.clock.get_current_time()
        self._tasks.start(channel, partial(self._plan_channel, channel))

    def resume_jobs(self) -> None:
        """Continue the stored jobs, including the failed ones whose backoff has elapsed."""
        now = self._services.clock.get_current_time()
        self._recheck_runner.failed_job_ids = {
            job_id for job_id, retry_time in self._retry_times.items() if retry_time > now
        }
        self._tasks.start("catch-up", self._run_catch_up)
        self._tasks.start("recheck", self._run_recheck)

    async def close(self) -> None:
        """Cancel the background tasks. Their jobs remain stored."""
        await self._tasks.close()

    async def _plan_channel(self, channel: ChannelLocation) -> None:
        if reopened_at := self._reopen_times.pop(channel, None):
            setting = StoredSetting(channel, REOPENED_SETTING, reopened_at, updated_at=reopened_at)
            await self._database.run_transaction_with_retry(settings.upsert_setting, setting)
            await self._services.settings.refresh()
        is_planned = False
        while not is_planned:
            epoch = self._gap_tracker.get_epoch(channel.guild_id)
            await self._services.ingestion.wait_for_commit(channel.guild_scope, None)
            channel_models = await self._database.run_read(
                models.get_models_with_private_threads, channel.guild_id, channel.id
            )
            channels = [model.channel for model in channel_models]
            newest_ids = await self._database.run_scan(planning.get_newest_learned_ids, channels)
            plan = partial(planning.plan_rechecks, guild_id=channel.guild_id, newest_ids=newest_ids)
            is_planned = await self._commit_plan(plan, channel.guild_id, channel.id, epoch)
        self._retry_times.clear()
        self.resume_jobs()

    async def _commit_plan(
        self, plan: partial[None], guild_id: int, channel_id: int, epoch: int
    ) -> bool:
        """Run `plan` and close its gap. Return False if another gap opened since `epoch`."""

        def is_current() -> bool:
            return self._gap_tracker.get_epoch(guild_id) == epoch

        def apply_plan(connection: Connection) -> None:
            if is_current():
                plan(connection)

        await self._database.run_transaction_with_retry(apply_plan)
        if is_current():
            self._gap_tracker.close_gap(guild_id, channel_id)
        return is_current()

    async def _run_catch_up(self) -> None:
        runner = JobRunner(
            self._database,
            self._services,
            self._history,
            self._thread_history,
            self._missed_command_handler,
        )
        while due_jobs := await self._get_due_jobs(runner.failed_job_ids):
            await runner.run_round_robin(due_jobs)

    async def _get_due_jobs(self, failed_ids: set[int]) -> list[Job]:
        """Return the runnable catch-up jobs that are not in `failed_ids`.

        All command searches precede any ingestion, because an `optout` applies to every guild.
        """
        is_starting = bool(self.awaited_guild_ids)
        kinds = *COMMAND_SEARCH_KINDS, JobKind.CATCH_UP
        stored_jobs = await self._database.run_scan(
            jobs.get_jobs_by_kind, kinds, self._history.get_available_guild_ids()
        )
        search_jobs = [job for job in stored_jobs if job.kind in COMMAND_SEARCH_KINDS]
        if (
            due_search_jobs := [job for job in search_jobs if job.id not in failed_ids]
        ) or is_starting:
            return due_search_jobs
        blocked_guild_ids = {job.channel.guild_id for job in search_jobs}
        return [
            job
            for job in stored_jobs
            if job.channel.guild_id not in blocked_guild_ids and job.id not in failed_ids
        ]

    async def _run_recheck(self) -> None:
        """Run the recheck jobs, alternating between the newest messages and the oldest job.

        The alternation prevents frequent restarts from starving old messages.
        """
        next_request_times: dict[int, float] = {}
        for newest_first in cycle((True, False)):
            now = time.monotonic()
            next_request_times = {
                channel_id: request_time
                for channel_id, request_time in next_request_times.items()
                if request_time > now
            }
            if job := await self._get_next_job(list(next_request_times), newest_first=newest_first):
                await self._run_recheck_step(job)
                interval = 1 / CHANNEL_REQUESTS_PER_SECOND
                next_request_times[job.channel.posted_channel_id] = time.monotonic() + interval
            elif next_request_times:
                await asyncio.sleep(min(next_request_times.values()) - now)
            else:
                return

    async def _get_next_job(self, busy_channel_ids: list[int], *, newest_first: bool) -> Job | None:
        guild_ids = self._history.get_available_guild_ids()
        failed_ids = list(self._recheck_runner.failed_job_ids)
        for kinds in (_RECHECK_KINDS, [JobKind.FIND_IDLE_THREADS]):
            if job := await self._database.run_scan(
                jobs.get_next_job,
                kinds,
                guild_ids,
                failed_ids,
                busy_channel_ids,
                newest_first=newest_first,
            ):
                return job
        return None

    async def _run_recheck_step(self, job: Job) -> None:
        await self._recheck_runner.run_step(job)
        if job.id in self._recheck_runner.failed_job_ids:
            delay = _BASE_RETRY_DELAY * (2 ** self._failure_counts[job.id] - 1)
            self._retry_times[job.id] = self._services.clock.get_current_time() + min(
                delay, _MAX_RETRY_DELAY
            )
            self._failure_counts[job.id] += 1
        else:
            self._retry_times.pop(job.id, None)
            self._failure_counts.pop(job.id, None)
        if job.kind is JobKind.FIND_IDLE_THREADS:
            self._tasks.start("catch-up", self._run_catch_up)
