"""Stepwise execution of stored jobs, with handling of Discord's errors."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from itertools import chain, zip_longest
from sqlite3 import Connection

from bot.clock import MAX_SNOWFLAKE
from bot.errors import DatabaseLostError
from bot.reconciliation import pages
from bot.reconciliation.history import (
    ChannelAccessError,
    ChannelDeletedError,
    HistoryClient,
    MissedCommandHandler,
    TransientError,
)
from bot.reconciliation.pages import JobUpdate
from bot.services.container import Services
from bot.services.erasures import EraseChannel
from bot.storage import guilds, import_runs, jobs, messages, models
from bot.storage.database import Database
from bot.storage.jobs import Job, JobKind
from bot.types import ChannelLocation

log = logging.getLogger(__name__)

MAX_MISSED_MESSAGES = 100_000
"""The maximum number of messages that catch-up reads per channel or thread after a gap."""
_PERSISTENT_KINDS = JobKind.RECHECK, JobKind.MATCH_IMPORT
"""Retried even after `ChannelAccessError`: a stored recheck job keeps its messages unverified."""
_WORKER_COUNT = 4
_MAX_STEPS_PER_ROUND = 20
"""The limit per job, so that one long history cannot starve the other jobs."""


def create_catch_up_jobs(
    channel: ChannelLocation, after_id: int, last_message_id: int
) -> list[Job]:
    """Return the jobs that process the messages with `after_id < id <= last_message_id`."""
    return [
        Job(
            kind,
            channel,
            before_id=last_message_id + 1,
            after_id=after_id,
            remaining_count=MAX_MISSED_MESSAGES,
        )
        for kind in (JobKind.FIND_COMMANDS, JobKind.CATCH_UP)
    ]


class JobRunner:
    """Executes jobs in steps. A step fetches from Discord and then commits one transaction."""

    def __init__(
        self,
        database: Database,
        services: Services,
        history: HistoryClient,
        thread_history: HistoryClient | None = None,
        missed_command_handler: MissedCommandHandler | None = None,
    ) -> None:
        """Use `thread_history`, if any, to list the threads that were archived during a gap.

        If `missed_command_handler` is None, missed commands are skipped.
        """
        self._database = database
        self._services = services
        self._history = history
        self._thread_history = thread_history or history
        self._missed_command_handler = missed_command_handler
        self.failed_job_ids: set[int] = set()
        """The jobs whose last step failed. They remain stored for a retry."""

    async def run_round_robin(
        self, due_jobs: list[Job], after_step: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        """Run up to `_MAX_STEPS_PER_ROUND` steps of each of `due_jobs`, on concurrent workers."""
        job_queue = _interleave_by_guild(due_jobs)

        async def run_job(job: Job) -> None:
            for _ in range(_MAX_STEPS_PER_ROUND):
                remainder = await self.run_step(job)
                if after_step:
                    await after_step()
                if not remainder:
                    return
                job = remainder

        async def run_worker() -> None:
            for job in job_queue:
                await run_job(job)

        await asyncio.gather(*(run_worker() for _ in range(_WORKER_COUNT)))

    async def run_step(self, job: Job) -> Job | None:
        """Run the next step of `job`. Return its remainder, or None if it cannot continue now."""
        channel_id = job.channel.posted_channel_id
        try:
            return await self._fetch_and_commit(job)
        except ChannelDeletedError:
            log.info("Channel %d was deleted", channel_id)
            await self._services.erasure.erase_messages(
                EraseChannel(job.channel.guild_scope, channel_id), retry=True
            )
        except ChannelAccessError:
            if job.kind in _PERSISTENT_KINDS:
                log.info("Channel %d cannot be read, and will be retried", channel_id)
                self.failed_job_ids.add(job.id)
            else:
                log.info("Channel %d cannot be read", channel_id)
                await self._database.run_transaction_with_retry(_discard_unreadable_job, job)
        except (TransientError, DatabaseLostError) as error:
            log.warning("Reading channel %d failed, and will be retried: %s", channel_id, error)
            self.failed_job_ids.add(job.id)
        except Exception:
            log.exception("Reading channel %d failed, and will be retried", channel_id)
            self.failed_job_ids.add(job.id)
        return None

    async def _fetch_and_commit(self, job: Job) -> Job | None:
        gap_tracker, guild_id = self._services.gap_tracker, job.channel.guild_id
        epoch = gap_tracker.get_epoch(guild_id)
        update = await self._fetch_update(job)

        def apply_update(connection: Connection) -> Job | None:
            # After a new gap the response may predate a missed delete. The job remains stored.
            is_current = gap_tracker.get_epoch(guild_id) == epoch
            return (
                update(connection) if is_current and jobs.is_job_stored(connection, job) else None
            )

        return await self._database.run_transaction_with_retry(apply_update)

    async def _fetch_update(self, job: Job) -> JobUpdate:
        match job.kind:
            case JobKind.FIND_COMMANDS:
                return await self._replay_commands(job)
            case JobKind.IMPORT_THREADS:
                successors = await self._list_thread_import_jobs(job)
            case JobKind.FIND_THREADS | JobKind.FIND_IDLE_THREADS:
                successors = await self._list_thread_catch_up_jobs(job)
            case JobKind.MATCH_IMPORT_THREADS:
                successors = await self._list_import_match_jobs(job)
            case JobKind.PROBE:
                await self._history.fetch_page(job.channel, None, 1)
                successors = []
            case _:
                return await pages.read_page(self._database, self._services, self._history, job)
        return partial(_replace_job, job=job, successors=successors)

    async def _replay_commands(self, job: Job) -> JobUpdate:
        page = await self._history.fetch_page(job.channel, job.before_id, pages.get_page_size(job))
        seen_ids = await self._database.run_read(
            guilds.filter_seen_commands, [command.id for command in page.commands]
        )
        handler = self._missed_command_handler
        for command in reversed(page.commands):
            is_missed = command.id > job.after_id and command.id not in seen_ids
            if is_missed and handler and await handler(job.channel, command):
                await self._database.run_transaction(
                    guilds.record_seen_command, job.channel.guild_id, command.id
                )
        return partial(pages.advance_job, job=job, page_ids=[record.id for record in page.records])

    async def _list_thread_import_jobs(self, job: Job) -> list[Job]:
        listed_threads = await self._history.fetch_threads(job.channel, archived_after=None)
        # Threads with stored messages are requested too, which detects their deletion.
        stored_threads = await self._database.run_scan(messages.get_threads, job.channel)
        return [
            Job(JobKind.IMPORT_HISTORY, thread, job.import_id, remaining_count=job.remaining_count)
            for thread in {*listed_threads, *stored_threads}
        ]

    async def _list_thread_catch_up_jobs(self, job: Job) -> list[Job]:
        channel_models = await self._database.run_read(
            models.get_models_with_private_threads, job.channel.guild_id, job.channel.id
        )
        has_private_threads = any(model.channel.parent_id for model in channel_models)
        last_message_ids = await self._thread_history.fetch_threads(
            job.channel, job.after_id, include_private=has_private_threads
        )
        return [
            successor
            for thread, last_message_id in last_message_ids.items()
            if last_message_id > job.after_id
            for successor in create_catch_up_jobs(thread, job.after_id, last_message_id)
        ]

    async def _list_import_match_jobs(self, job: Job) -> list[Job]:
        if not await self._database.run_scan(
            messages.get_newest_imported_id, job.channel, 0, MAX_SNOWFLAKE
        ):
            return []
        threads = await self._history.fetch_threads(job.channel, archived_after=None)
        return [Job(JobKind.MATCH_IMPORT, thread) for thread in threads]


def _replace_job(connection: Connection, job: Job, successors: list[Job]) -> None:
    jobs.delete_job(connection, job)
    jobs.add_jobs(connection, successors)


def _discard_unreadable_job(connection: Connection, job: Job) -> None:
    if jobs.delete_job(connection, job) and job.kind is JobKind.IMPORT_HISTORY:
        import_runs.add_counts(connection, job.import_id, {}, unreadable_count=1)


def _interleave_by_guild(due_jobs: list[Job]) -> Iterator[Job]:
    """Return `due_jobs` in round-robin order of their guilds."""
    jobs_by_guild: defaultdict[int, list[Job]] = defaultdict(list)
    for job in due_jobs:
        jobs_by_guild[job.channel.guild_id].append(job)
    return filter(None, chain.from_iterable(zip_longest(*jobs_by_guild.values())))
