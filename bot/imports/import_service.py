"""Execution of imports from history, files or text.

An import is a row of the `imports` table and its jobs. It runs while it has jobs, so any process
can cancel it by deleting them.
"""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial
from math import ceil
from sqlite3 import Connection
from typing import NamedTuple

from bot.clock import DAY
from bot.errors import UserError, log_user_error
from bot.imports.file_reader import BatchStream
from bot.imports.progress import ImportProgress, ProgressReporter
from bot.imports.reader_process import FileSummary, ImportBatch
from bot.markov.batch import TokenizedBatch
from bot.reconciliation.history import HistoryClient
from bot.reconciliation.job_runner import JobRunner
from bot.services import batch_ingestion
from bot.services.batch_ingestion import IngestContext, IngestSource
from bot.services.container import Services
from bot.services.guild_locks import GuildLocks
from bot.services.ingest_rules import IngestOutcome
from bot.storage import import_runs, jobs
from bot.storage.database import Database
from bot.storage.jobs import Job, JobKind
from bot.tasks import TaskRegistry
from bot.types import ChannelLocation, GuildScope

MAX_CONCURRENT_FILE_IMPORTS = 2
"""The limit per process. The limit per guild is 1."""
_CANCEL_POLL_INTERVAL_SECONDS = 0.25
_INTERRUPTED_MESSAGE = "The seed was interrupted. Repeat it; learned messages will be skipped."


class HistoryRange(NamedTuple):
    """The history of a channel or thread to import, limited to the newest `max_count` messages."""

    channel: ChannelLocation
    include_threads: bool
    max_count: int | None = None
    before_id: int | None = None

    def create_jobs(self) -> list[Job]:
        """Return the jobs that import this range."""
        channel_job = Job(
            JobKind.IMPORT_HISTORY,
            self.channel,
            before_id=self.before_id,
            remaining_count=self.max_count,
        )
        threads_job = Job(JobKind.IMPORT_THREADS, self.channel, remaining_count=self.max_count)
        return [channel_job, threads_job] if self.include_threads else [channel_job]


class ImportService:
    """Starts, resumes and cancels imports."""

    def __init__(self, database: Database, services: Services) -> None:
        self._database = database
        self._services = services
        self._process_id = secrets.token_hex(8)
        self._active_import_ids: set[int] = set()
        self._resumed_tasks = TaskRegistry()
        self._guild_locks = GuildLocks()
        self._reader_slots = asyncio.Semaphore(MAX_CONCURRENT_FILE_IMPORTS)
        self._last_import_id = 0

    async def import_files(
        self, channel: ChannelLocation, batch_stream: BatchStream, reporter: ProgressReporter
    ) -> None:
        """Ingest `batch_stream` into the model of `channel`, and pass the result to `reporter`."""
        job = Job(JobKind.IMPORT_FILES, channel._replace(thread_id=0))
        import_id = await self._create_import([job], channel, None)
        ingest = partial(self._run_file_job, import_id, batch_stream, reporter)
        await self._run_import(import_id, reporter, ingest, is_new=True)

    async def limit_concurrency(self, guild_id: int, batch_stream: BatchStream) -> BatchStream:
        """Yield from `batch_stream` while holding the lock of `guild_id` and a reader slot."""
        async with aclosing(batch_stream), self._guild_locks.get_lock(guild_id), self._reader_slots:
            async for item in batch_stream:
                yield item

    async def import_history(
        self,
        ranges: Sequence[HistoryRange],
        command_channel: ChannelLocation,
        history: HistoryClient,
        reporter: ProgressReporter,
    ) -> None:
        """Ingest `ranges`. After a failed request or a restart, `resume_imports` continues."""
        import_jobs = [job for history_range in ranges for job in history_range.create_jobs()]
        total_count = import_jobs[0].remaining_count if len(import_jobs) == 1 else None
        import_id = await self._create_import(import_jobs, command_channel, total_count)
        ingest = partial(self._run_history_jobs, import_id, history, reporter)
        await self._run_import(import_id, reporter, ingest, is_new=True)

    async def resume_imports(
        self, history: HistoryClient, create_reporter: Callable[[int, int], ProgressReporter]
    ) -> None:
        """Resume the stored imports that are not running, in the background.

        `create_reporter` receives the channel id and the id of the progress message.
        """
        guild_ids, now = history.get_available_guild_ids(), self._services.clock.get_current_time()
        for row in await self._database.run_read(import_runs.get_all_imports):
            if row.id in self._active_import_ids:
                continue
            if row.message_id and row.guild_id in guild_ids:
                reporter = create_reporter(row.channel_id, row.message_id)
                run_jobs = partial(self._run_history_jobs, row.id, history, reporter)
                ingest = _raise_interrupted if row.owner_process_id else run_jobs
                self._active_import_ids.add(row.id)
                self._resumed_tasks.start(
                    row.id, partial(self._run_import, row.id, reporter, ingest)
                )
            elif not row.message_id and row.id < now - DAY:  # Its CLI process was killed.
                await self._database.run_transaction(import_runs.delete_import, row.id)

    async def cancel_imports(self, scope: ChannelLocation | GuildScope) -> bool:
        """Cancel the imports in `scope`, keeping their messages. Return whether there were any."""
        return await self._database.run_durable_transaction(jobs.cancel_imports, scope)

    async def get_busy_channel_ids(self) -> set[int]:
        """Return the ids of the channels that have a running import."""
        return await self._database.run_read(import_runs.get_busy_channel_ids, self._process_id)

    async def get_running_import_ids(self, guild_id: int) -> dict[ChannelLocation, int]:
        """Return the id of the newest running import of each channel of `guild_id` that has one."""
        kinds = JobKind.IMPORT_FILES, JobKind.IMPORT_HISTORY, JobKind.IMPORT_THREADS
        running_jobs = await self._database.run_read(jobs.get_jobs_by_kind, kinds, [guild_id])
        running_jobs.sort(key=lambda job: job.import_id)
        return {job.channel._replace(thread_id=0): job.import_id for job in running_jobs}

    async def get_channels_requested_in(self, channel: ChannelLocation) -> set[ChannelLocation]:
        """Return the target channels of the running imports whose command came from `channel`."""

        def get_target_channels(connection: Connection) -> set[ChannelLocation]:
            return {
                job.channel._replace(thread_id=0)
                for row in import_runs.get_all_imports(connection)
                if row.channel_id == channel.posted_channel_id
                for job in jobs.get_import_jobs(connection, row.id)
            }

        return await self._database.run_read(get_target_channels)

    def dedicate_process(self) -> None:
        """Use larger transactions in an import-only process. Other processes can still write."""
        self._database.scheduler.dedicate_process()

    async def close(self) -> None:
        """Cancel the tasks of the resumed imports. Their jobs remain stored."""
        await self._resumed_tasks.close()

    async def _create_import(
        self, import_jobs: list[Job], command_channel: ChannelLocation, total_count: int | None
    ) -> int:
        """Store a new import with `import_jobs`, and return its id."""
        min_id = self._last_import_id = max(
            self._last_import_id + 1, self._services.clock.get_current_time()
        )

        def insert_import(connection: Connection) -> int:
            busy_channel_ids = import_runs.get_busy_channel_ids(connection, self._process_id)
            if any(job.channel.id in busy_channel_ids for job in import_jobs):
                raise UserError(
                    "A seed is already running for this channel. Wait until it finishes, or stop "
                    "it with `seed cancel`.",
                    code="import_running",
                )
            import_id = import_runs.create_import(
                connection, min_id, command_channel, total_count, self._process_id
            )
            if any(job.kind is JobKind.IMPORT_FILES for job in import_jobs):
                import_runs.set_source_description(connection, import_id, "files", total_count)
            jobs.add_jobs(connection, (job._replace(import_id=import_id) for job in import_jobs))
            return import_id

        return await self._database.run_transaction(insert_import)

    async def _run_import(
        self,
        import_id: int,
        reporter: ProgressReporter,
        ingest: Callable[[], Awaitable[None]],
        *,
        is_new: bool = False,
    ) -> None:
        """Await `ingest`, and finish the import unless it has jobs to resume."""
        self._active_import_ids.add(import_id)
        try:
            if is_new:
                await self._start_reporter(import_id, reporter)
            try:
                await ingest()
            except UserError as error:
                log_user_error(error)
                return await self._finish_import(import_id, reporter, str(error))
            except BaseException:
                with suppress(UserError):
                    row = await self._database.run_read(import_runs.get_import, import_id)
                    if row and row.owner_process_id:  # No other process has its files.
                        await self._finish_import(import_id, reporter, _INTERRUPTED_MESSAGE)
                raise
            if not await self._database.run_read(jobs.get_import_jobs, import_id):
                await self._finish_import(import_id, reporter)
        finally:
            self._active_import_ids.discard(import_id)

    async def _start_reporter(self, import_id: int, reporter: ProgressReporter) -> None:
        """Store the id of the progress message of `reporter`. On failure, delete the import."""
        try:
            await self._database.run_transaction(
                import_runs.set_progress_message, import_id, await reporter.start_progress()
            )
        except BaseException:
            await self._database.run_transaction(import_runs.delete_import, import_id)
            raise

    async def _finish_import(
        self, import_id: int, reporter: ProgressReporter, error_message: str = ""
    ) -> None:
        if row := await self._database.run_read(import_runs.get_import, import_id):
            try:
                await self._database.run_transaction(import_runs.delete_import, import_id)
            finally:
                await reporter.finish_progress(ImportProgress.from_row(row, error_message))

    async def _report_progress(self, import_id: int, reporter: ProgressReporter) -> None:
        if row := await self._database.run_read(import_runs.get_import, import_id):
            await reporter.update_progress(ImportProgress.from_row(row))

    async def _run_history_jobs(
        self, import_id: int, history: HistoryClient, reporter: ProgressReporter
    ) -> None:
        await self._database.run_transaction_with_retry(import_runs.clear_owner, import_id)
        runner = JobRunner(self._database, self._services, history)
        report_progress = partial(self._report_progress, import_id, reporter)
        while due_jobs := [
            job
            for job in await self._database.run_read(jobs.get_import_jobs, import_id)
            if job.id not in runner.failed_job_ids
        ]:
            await runner.run_round_robin(due_jobs, report_progress)

    async def _run_file_job(
        self, import_id: int, batch_stream: BatchStream, reporter: ProgressReporter
    ) -> None:
        async with aclosing(batch_stream):
            # A file import has one job, or none after its cancellation.
            for job in await self._database.run_read(jobs.get_import_jobs, import_id):
                with self._database.scheduler.register_bulk_job(job.channel.guild_id):
                    async with self._cancel_on_job_deletion(job):
                        await self._ingest_stream(job, batch_stream, reporter)
                await self._database.run_transaction(jobs.delete_job, job)

    @asynccontextmanager
    async def _cancel_on_job_deletion(self, job: Job) -> AsyncIterator[None]:
        """Cancel the enclosed block, without raising, when any process deletes `job`."""
        cancel_scope = asyncio.timeout(None)

        async def poll_job() -> None:
            while True:
                await asyncio.sleep(_CANCEL_POLL_INTERVAL_SECONDS)
                with suppress(UserError):  # The block reports storage errors when it next writes.
                    if not await self._database.run_read(jobs.is_job_stored, job):
                        return cancel_scope.reschedule(0)

        try:
            async with cancel_scope:
                poll_task = asyncio.create_task(poll_job())
                try:
                    yield
                finally:
                    poll_task.cancel()
        except TimeoutError:
            if not cancel_scope.expired():
                raise

    async def _ingest_stream(
        self, job: Job, batch_stream: BatchStream, reporter: ProgressReporter
    ) -> None:
        async for item in batch_stream:
            if isinstance(item, FileSummary):
                formats = ", ".join(dict.fromkeys(item.formats))
                await self._database.run_transaction(
                    import_runs.set_source_description, job.import_id, formats, item.message_count
                )
            elif not await self._ingest_in_slices(job, item):
                return
            await self._report_progress(job.import_id, reporter)

    async def _ingest_in_slices(self, job: Job, import_batch: ImportBatch) -> bool:
        """Ingest `import_batch` in short transactions. Return False if the import must stop."""
        batch, command_count = import_batch
        if command_count:
            await self._database.run_transaction(
                import_runs.add_counts, job.import_id, {IngestOutcome.COMMAND: command_count}
            )
        while message_count := len(batch.message_keys):
            step_token_count = self._database.scheduler.get_step_token_count()
            slice_count = max(round(len(batch.token_indexes) / step_token_count), 1)
            slice_size = ceil(message_count / slice_count)
            if not await self._database.run_transaction(
                self._ingest_slice, job, batch.slice_messages(0, slice_size)
            ):
                return False
            batch = batch.slice_messages(slice_size, message_count)
        return True

    def _ingest_slice(self, connection: Connection, job: Job, batch: TokenizedBatch) -> bool:
        """Ingest `batch`. Return False if `job` was cancelled or the guild's quota is reached."""
        if not jobs.is_job_stored(connection, job):
            return False
        start_time, message_count = time.perf_counter(), len(batch.message_keys)
        context = IngestContext(IngestSource.FILE_IMPORT, job.channel, job.import_id)
        outcome_counts = batch_ingestion.ingest_batch(
            connection, batch, [context] * message_count, self._services.ingestion.guild_quota
        )
        import_runs.add_counts(connection, job.import_id, outcome_counts)
        if outcome_counts[IngestOutcome.QUOTA_EXCEEDED]:
            unread_count = import_runs.get_unread_count(connection, job.import_id)
            import_runs.add_counts(
                connection, job.import_id, {IngestOutcome.QUOTA_EXCEEDED: unread_count}
            )
            return False
        # A slice of mostly skipped messages would inflate the throughput estimate.
        if outcome_counts[IngestOutcome.LEARNED] * 2 > message_count:
            elapsed_seconds = time.perf_counter() - start_time
            self._database.scheduler.record_step(len(batch.token_indexes), elapsed_seconds)
        return True


async def _raise_interrupted() -> None:
    """Fail a file import whose process exited, because its files are no longer available."""
    raise UserError(_INTERRUPTED_MESSAGE, code="import_interrupted")
