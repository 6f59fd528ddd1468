"""Filters and stores a batch of messages in one write transaction."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from functools import partial
from itertools import groupby
from sqlite3 import Connection
from typing import NamedTuple

from bot.markov.batch import TokenizedBatch
from bot.services.ingest_rules import IngestOutcome, load_model_rules
from bot.storage import index_writer, jobs, messages, models, tombstones
from bot.storage.index_writer import NewMessage
from bot.storage.messages import StoredVersion
from bot.storage.models import Model
from bot.storage.quota import count_quota_units
from bot.types import UNASSIGNED_GUILD_ID, ChannelLocation, GuildScope

type OutcomeCounts = Counter[str]
"""The number of messages per `IngestOutcome`."""


class IngestSource(Enum):
    """The code path that submitted a message for ingestion."""

    CHAT = auto()
    """A new message from the gateway or from catch-up."""
    EDIT = auto()
    """An edit from the gateway. It only replaces a stored version."""
    RECHECK = auto()
    """Fetched again after a gap. It replaces the stored version only if it is newer."""
    IMPORT_MATCH = auto()
    """Read to identify an imported message. It only replaces an imported or older version."""
    HISTORY_IMPORT = auto()
    FILE_IMPORT = auto()
    """Read from an import file. Its id can be forged, so it never replaces a message."""


class IngestContext(NamedTuple):
    """The source and destination of one message in a batch."""

    source: IngestSource
    channel: ChannelLocation
    import_id: int = 0
    """The id of the import, which is its start time as a snowflake."""
    learn_after: int = 0
    """A snowflake. Discord messages with an id up to this value are not added."""


def ingest_batch(
    connection: Connection,
    batch: TokenizedBatch,
    contexts: Sequence[IngestContext],
    guild_quota: int,
) -> OutcomeCounts:
    """Store the new and edited messages of `batch`, and count the outcomes. This is idempotent.

    `contexts` has one element per message. `guild_quota` is the limit per guild, in quota units.
    """
    models_by_channel = models.ensure_models(
        connection, {context.channel for context, _ in groupby(contexts)}
    )
    message_models = [models_by_channel[context.channel.id] for context in contexts]
    stored_versions = messages.get_stored_versions(
        connection, [model.id for model in message_models], batch.message_keys
    )
    tombstone_times = tombstones.get_edit_times(
        connection, (message_key for message_key in batch.message_keys if message_key > 0)
    )
    rules_by_model = load_model_rules(connection, models_by_channel.values(), set(batch.author_ids))
    guild_ids = {model.channel.guild_id for model in models_by_channel.values()}
    quota_usage = dict.fromkeys(guild_ids, 0) | models.get_quota_usage(connection, guild_ids)

    quota_units = count_quota_units(batch).tolist()
    outcomes = []
    removed_ids: list[int] = []
    new_messages: dict[tuple[int, int], NewMessage] = {}
    edit_times: defaultdict[GuildScope, dict[int, int]] = defaultdict(dict)
    columns = zip(
        contexts,
        message_models,
        batch.message_keys,
        batch.author_ids,
        batch.edit_times,
        strict=True,
    )
    for index, (context, model, message_key, author_id, edited_at_ms) in enumerate(columns):
        version_key = model.id, message_key
        # A batch can contain both a message and its edit.
        old_version = stored_versions.get(version_key) or new_messages.get(version_key)
        is_outdated = message_key in tombstone_times and edited_at_ms < tombstone_times[message_key]
        outcome = (
            IngestOutcome.OUTDATED
            if is_outdated
            else _get_skip_reason(context, model, message_key, edited_at_ms, old_version)
        )
        guild_id = model.channel.guild_id
        released_units = 0
        if old_version and not outcome:
            released_units = old_version.quota_units
            quota_usage[guild_id] -= released_units
            new_messages.pop(version_key, None)
            if version_key in stored_versions:
                removed_ids.append(stored_versions.pop(version_key).document_id)
            if edited_at_ms > old_version.edited_at_ms:
                edit_times[model.channel.guild_scope][message_key] = edited_at_ms
        if not outcome and not batch.token_counts[index]:
            outcome = IngestOutcome.EMPTY
        if not outcome and model.id in rules_by_model:
            outcome = rules_by_model[model.id].get_rejection(
                message_key, author_id, partial(batch.get_search_terms, index)
            )
        units = quota_units[index]
        if not outcome and units > released_units and quota_usage[guild_id] + units > guild_quota:
            outcome = IngestOutcome.QUOTA_EXCEEDED
        if not outcome:
            quota_usage[guild_id] += units
            import_id = (
                _get_replacement_import_id(context, old_version)
                if old_version
                else context.import_id
            )
            thread_id = context.channel.thread_id
            is_imported = context.source is IngestSource.FILE_IMPORT
            new_messages[version_key] = NewMessage(
                index,
                model.id,
                message_key,
                author_id,
                thread_id,
                import_id,
                is_imported,
                edited_at_ms,
                units,
            )
        elif released_units and edited_at_ms:  # Keep exports from restoring the old version.
            tombstones.upsert_tombstones(
                connection, {message_key: edited_at_ms}, updated_at=0, guild_id=guild_id
            )
        outcomes.append(outcome or IngestOutcome.LEARNED)
    index_writer.remove_messages(connection, removed_ids)
    index_writer.add_messages(connection, batch, list(new_messages.values()))
    for guild, guild_edit_times in edit_times.items():
        erase_imported_copies(connection, guild, guild_edit_times)
    imported_model_ids = {
        row.model_id for row in new_messages.values() if row.is_imported and row.message_key > 0
    }
    for model in models_by_channel.values():
        if model.id in imported_model_ids and model.channel.guild_id != UNASSIGNED_GUILD_ID:
            jobs.schedule_import_match(connection, model.channel)
    return Counter(outcomes)


def apply_deletes(
    connection: Connection, guild: GuildScope, message_ids: Sequence[int], now: int
) -> None:
    """Erase the deleted messages `message_ids` and their imported copies in `guild`."""
    edit_times = dict.fromkeys(message_ids, tombstones.DELETED)
    tombstones.upsert_tombstones(connection, edit_times, now)
    document_ids = messages.find_by_discord_ids(
        connection, models.get_model_ids(connection, guild), message_ids
    )
    _erase_permanently(connection, guild, document_ids, edit_times)


def erase_imported_copies(
    connection: Connection, guild: GuildScope, edit_times: Mapping[int, int]
) -> None:
    """Erase the imported copies in `guild` of the edited messages in `edit_times`."""
    document_ids = messages.find_by_discord_ids(
        connection, models.get_model_ids(connection, guild), edit_times, only_imported=True
    )
    _erase_permanently(connection, guild, document_ids, edit_times)


def _erase_permanently(
    connection: Connection,
    guild: GuildScope,
    document_ids: list[int],
    edit_times: Mapping[int, int],
) -> None:
    """Remove the messages `document_ids`, leaving tombstones that do not expire."""
    erased_edit_times = {
        origin.message_key: edit_times[origin.message_key]
        for origin in messages.get_origins(connection, document_ids)
    }
    tombstones.upsert_tombstones(
        connection, erased_edit_times, updated_at=0, guild_id=guild.guild_id
    )
    index_writer.remove_messages(connection, document_ids)


def _get_skip_reason(
    context: IngestContext,
    model: Model,
    message_key: int,
    edited_at_ms: int,
    old_version: StoredVersion | NewMessage | None,
) -> IngestOutcome | None:
    """Return the outcome if the message is skipped regardless of its text, else None.

    Source          Adds a missing message          Replaces `old_version`
    CHAT            unless a reset or `off` is      if newer or imported; or if equal, and
                    later than the message          stored by an import
    EDIT            never                           if newer or equal, or imported
    RECHECK         never                           if newer
    IMPORT_MATCH    never                           if newer, or imported
    HISTORY_IMPORT  unless past `keep-days`         if newer, or imported
    FILE_IMPORT     always                          never
    """
    source = context.source
    if old_version and not _is_pending_delete(old_version):
        return (
            None
            if _should_replace(source, edited_at_ms, old_version)
            else IngestOutcome.ALREADY_LEARNED
        )
    if source is IngestSource.FILE_IMPORT:
        return None
    if source is IngestSource.HISTORY_IMPORT:
        can_add = message_key > context.learn_after
    else:
        can_add = (
            source is IngestSource.CHAT
            and not old_version
            and message_key > max(context.learn_after, model.learn_after)
        )
    return None if can_add else IngestOutcome.TOO_OLD


def _should_replace(
    source: IngestSource, edited_at_ms: int, old_version: StoredVersion | NewMessage
) -> bool:
    if source is IngestSource.FILE_IMPORT:
        return False
    if edited_at_ms > old_version.edited_at_ms or (
        old_version.is_imported and source is not IngestSource.RECHECK
    ):
        return True
    if source is IngestSource.EDIT:
        return edited_at_ms == old_version.edited_at_ms  # Two edits can fall in one millisecond.
    # A live message that an import stored first must not be erased by `RevertImport`.
    return (
        source is IngestSource.CHAT
        and bool(old_version.import_id)
        and edited_at_ms == old_version.edited_at_ms
    )


def _get_replacement_import_id(
    context: IngestContext, old_version: StoredVersion | NewMessage
) -> int:
    """Return the import id of `old_version`, unless it is erased or the source is `CHAT`."""
    return (
        context.import_id
        if context.source is IngestSource.CHAT or _is_pending_delete(old_version)
        else old_version.import_id
    )


def _is_pending_delete(old_version: StoredVersion | NewMessage) -> bool:
    return isinstance(old_version, StoredVersion) and bool(old_version.is_pending_delete)
