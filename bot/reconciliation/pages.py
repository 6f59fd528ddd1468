"""Reconciliation of a model with one page of history."""

import asyncio
from collections.abc import Callable, Container
from functools import partial
from sqlite3 import Connection

from bot.clock import MAX_SNOWFLAKE
from bot.markov.batch import tokenize_batch
from bot.reconciliation.history import PAGE_SIZE, HistoryClient, TransientError
from bot.reconciliation.spoiler_threads import erase_if_spoiler_thread
from bot.services import batch_ingestion
from bot.services.batch_ingestion import IngestContext, IngestSource
from bot.services.container import Services
from bot.storage import import_runs, jobs, messages
from bot.storage.database import Database
from bot.storage.jobs import Job, JobKind
from bot.types import ChannelLocation, MessageRecord

type JobUpdate = Callable[[Connection], Job | None]
"""The transaction that ends a step of a job. It returns the remainder of the job, if any."""


async def read_page(
    database: Database, services: Services, history: HistoryClient, job: Job
) -> JobUpdate:
    """Fetch the next page of `job`, and return the update that applies it to the model."""
    channel = job.channel
    complete_job = partial(advance_job, job=job, page_ids=[])
    if job.kind is JobKind.CATCH_UP and not _can_learn(services, job):
        return complete_job
    if await erase_if_spoiler_thread(services, history, channel):
        return complete_job
    is_import_match = job.kind is JobKind.MATCH_IMPORT
    # Read before the request: a message ingested during the request is not on the page.
    find_newest = (
        messages.get_newest_imported_id if is_import_match else messages.get_newest_id_between
    )
    newest_id = await database.run_scan(
        find_newest, channel, job.after_id, job.before_id or MAX_SNOWFLAKE
    )
    if is_import_match or job.kind is JobKind.RECHECK:
        if newest_id is None:
            return complete_job
        job = job._replace(before_id=newest_id + 1)  # Skip the range that has no stored message.

    page = (await history.fetch_page(channel, job.before_id, get_page_size(job))).records
    page_ids = [record.id for record in page]
    deleted_ids = []
    if newest_id and not is_import_match:
        deleted_ids = await _find_deleted_ids(database, history, job, page_ids, newest_id)
    records = [record for record in page if record.id > job.after_id]
    if not _can_learn(services, job):  # Without its text, an edit only erases the old version.
        records = [record._replace(text="") for record in records]
    elif not is_import_match:
        records = await _clear_blocked_changes(database, services, history, job, records)
    batch = await asyncio.to_thread(tokenize_batch, records)
    contexts, now = (
        [_create_ingest_context(services, job)] * len(records),
        services.clock.get_current_time(),
    )

    def apply_page(connection: Connection) -> Job | None:
        if deleted_ids:
            batch_ingestion.apply_deletes(connection, channel.guild_scope, deleted_ids, now)
        quota = services.ingestion.guild_quota
        outcome_counts = (
            batch_ingestion.ingest_batch(connection, batch, contexts, quota) if records else {}
        )
        if job.import_id:
            import_runs.add_counts(
                connection, job.import_id, outcome_counts, erased_count=len(deleted_ids)
            )
        return advance_job(connection, job, page_ids)

    return apply_page


def get_page_size(job: Job) -> int:
    """Return the number of messages to request for the next page of `job`."""
    return min(job.remaining_count or PAGE_SIZE, PAGE_SIZE)


def advance_job(connection: Connection, job: Job, page_ids: list[int]) -> Job | None:
    """Move the cursor of `job` past `page_ids`. Delete it and return None if it is complete."""
    remaining_count = None if job.remaining_count is None else job.remaining_count - len(page_ids)
    if (
        not page_ids
        or page_ids[-1] <= job.after_id + 1
        or (remaining_count is not None and remaining_count <= 0)
    ):
        jobs.delete_job(connection, job)
        return None
    remainder = job._replace(before_id=page_ids[-1], remaining_count=remaining_count)
    jobs.update_job(connection, remainder)
    return remainder


async def clear_blocked_records(
    history: HistoryClient,
    channel: ChannelLocation,
    records: list[MessageRecord],
    changed_ids: Container[int],
) -> list[MessageRecord]:
    """Clear the text of each record in `changed_ids` whose author has a blocked role.

    History does not include roles, so each distinct author costs one request.
    """
    author_ids = {
        record.author_id for record in records if record.text and record.id in changed_ids
    }
    blocked_ids = {
        author_id
        for author_id in author_ids - {0}
        if await history.has_blocked_role(channel.guild_id, author_id)
    }
    return [
        record._replace(text="") if record.author_id in blocked_ids else record
        for record in records
    ]


def _can_learn(services: Services, job: Job) -> bool:
    """Return whether `job` may ingest text. Imports ignore the `learning` setting."""
    is_import = bool(job.import_id) or job.kind is JobKind.MATCH_IMPORT
    return is_import or services.settings.get_settings(job.channel).learning


async def _find_deleted_ids(
    database: Database, history: HistoryClient, job: Job, page_ids: list[int], newest_id: int
) -> list[int]:
    """Return the stored ids in the page's range but not in `page_ids`.

    The range of an empty page extends down to `job.after_id`.
    """
    after_id = max(job.after_id, page_ids[-1] if page_ids else 0)
    stored_ids = await database.run_scan(
        messages.get_ids_between, job.channel, after_id, newest_id + 1
    )
    missing_ids = sorted(set(stored_ids) - set(page_ids))
    if missing_ids and len(page_ids) < get_page_size(job):
        # A short page may be incomplete, so confirm the oldest and the newest deletion.
        for message_id in {missing_ids[0], missing_ids[-1]}:
            if await history.fetch_message(job.channel, message_id):
                if job.import_id and page_ids:
                    return []
                raise TransientError(f"message {message_id} exists but is missing from its page")
    return missing_ids


async def _clear_blocked_changes(
    database: Database,
    services: Services,
    history: HistoryClient,
    job: Job,
    records: list[MessageRecord],
) -> list[MessageRecord]:
    """Clear the text of the new and edited `records` whose author has a blocked role."""
    blocked_members = services.settings.get_blocked_members(job.channel.guild_id)
    if not any(member.is_role for member in blocked_members):
        return records
    edit_times = await database.run_scan(
        messages.get_edit_times, job.channel, [record.id for record in records]
    )
    # A recheck never adds a message, so it treats an id that is not stored as unchanged.
    default_edit_time = MAX_SNOWFLAKE if job.kind is JobKind.RECHECK else -1
    changed_ids = {
        record.id
        for record in records
        if record.edited_at_ms > edit_times.get(record.id, default_edit_time)
    }
    return await clear_blocked_records(history, job.channel, records, changed_ids)


def _create_ingest_context(services: Services, job: Job) -> IngestContext:
    match job.kind:
        case JobKind.RECHECK:
            return IngestContext(IngestSource.RECHECK, job.channel)
        case JobKind.MATCH_IMPORT:
            return IngestContext(IngestSource.IMPORT_MATCH, job.channel)
        case JobKind.CATCH_UP:
            learn_after = services.settings.get_catch_up_cutoff(job.channel)
            return IngestContext(IngestSource.CHAT, job.channel, learn_after=learn_after)
        case _:
            settings = services.settings.get_settings(job.channel)
            learn_after = settings.get_retention_cutoff(services.clock.get_current_time())
            return IngestContext(
                IngestSource.HISTORY_IMPORT, job.channel, job.import_id, learn_after
            )
