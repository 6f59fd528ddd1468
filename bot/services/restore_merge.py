"""Merges the erasures, rules and new messages of the replaced database into a restored backup."""

import sys
from collections.abc import Callable
from enum import Enum, auto
from itertools import batched
from sqlite3 import Connection
from typing import Concatenate

from bot.markov.batch import tokenize_batch
from bot.services import batch_ingestion
from bot.services.batch_ingestion import IngestContext, IngestSource
from bot.services.erasures import EraseGuild, ResetModels
from bot.services.ingest_rules import enforce_rules
from bot.services.settings_service import RESTORED_SETTING
from bot.storage import (
    backup,
    comparison,
    guilds,
    jobs,
    messages,
    metadata,
    models,
    pending_deletes,
    rules,
)
from bot.storage import settings as stored_settings
from bot.storage.models import Model
from bot.types import UNASSIGNED_GUILD_ID, GlobalScope, GuildScope

_BATCH_SIZE = 4096


class MergeResult(Enum):
    """How the rules of the replaced database were applied."""

    EXACT = auto()
    """They replaced the backup's rules."""
    MERGED = auto()
    """They were added to the backup's, which may include rules that the database never had."""
    PARTIAL = auto()
    """Some could not be read. The others were merged."""


class _FaultTolerantReader:
    """Reads a database that may be corrupt, and records whether any read failed."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.has_failed = False

    def run_query[**P, T](
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T | None:
        """Return the result of `query`, or None if it fails."""
        try:
            return query(self._connection, *args, **kwargs)
        except self._connection.DatabaseError, ValueError:
            self.has_failed = True
            return None


def merge_current_state(
    current: Connection, restored: Connection
) -> tuple[MergeResult, int | None]:
    """Apply the state of `current`, which is only read, to `restored`, a copy of a backup.

    Return the outcome, and the number of messages in `current` unless the outcome is `PARTIAL`.
    """
    reader = _FaultTolerantReader(current)
    message_count = reader.run_query(count_messages)
    current_models = reader.run_query(models.get_models, GlobalScope()) or []
    current_guild_ids = reader.run_query(guilds.get_all_guild_ids) or []
    segment_ids = reader.run_query(comparison.get_segment_ids) or []
    tables = [reader.run_query(comparison.read_table, name) for name in comparison.RULE_TABLES]
    guilds_table = reader.run_query(comparison.read_table, "guilds")
    phrases = reader.run_query(comparison.read_blocked_phrases) or {}
    is_related = reader.run_query(metadata.get_value, metadata.DATABASE_ID) == metadata.get_value(
        restored, metadata.DATABASE_ID
    )
    is_live = is_related and not reader.run_query(metadata.get_value, metadata.FROM_BACKUP)
    # A database that has started from another backup since then lacks the rules in between.
    is_descendant = is_live and reader.run_query(_get_restore_time) == _get_restore_time(restored)
    is_exact = is_descendant and not reader.has_failed

    import_ids = comparison.get_import_ids(restored)
    added_ids = _replay_erasures(current, restored, segment_ids) if is_related else []
    _replay_resets(restored, current_models)
    if is_exact:
        _replay_deletions(restored, current_models, current_guild_ids)
    comparison.clear_table(restored, "imitation_consents")  # Consents are never merged.
    for table in filter(None, tables):
        if is_exact:
            comparison.clear_table(restored, table.name)
        comparison.write_table(restored, table, comparison.RULE_TABLES[table.name])
    if guilds_table:
        comparison.write_table(restored, guilds_table, comparison.GUILDS_UPSERT)
    _copy_blocked_phrases(restored, phrases, replace=is_exact)
    _enforce_rules(restored)
    for document_ids in batched(added_ids, _BATCH_SIZE, strict=False):
        _ingest_messages(
            restored, comparison.read_discord_messages(current, document_ids, import_ids)
        )

    if reader.has_failed:
        return MergeResult.PARTIAL, None
    if is_live:
        metadata.delete_value(restored, metadata.FROM_BACKUP)
    return MergeResult.EXACT if is_exact else MergeResult.MERGED, message_count


def count_messages(connection: Connection) -> int:
    """Return the number of messages in all models."""
    return sum(models.get_message_counts(connection, GlobalScope()).values())


def _get_restore_time(connection: Connection) -> int:
    """Return when the bot last started this database from a backup alone, or 0."""
    return max(
        (
            row.updated_at
            for row in stored_settings.load_settings(connection)
            if row.name == RESTORED_SETTING
        ),
        default=0,
    )


def _replay_erasures(
    current: Connection, restored: Connection, segment_ids: list[int]
) -> list[int]:
    """Apply the erasures of `current` to `restored`. Return the document ids `current` added."""
    added_ids = []
    for segment_id in sorted({*segment_ids, *comparison.get_segment_ids(restored)}):
        current_segment = comparison.read_segment(current, segment_id)
        backup_segment = comparison.read_segment(restored, segment_id)
        added_ids += comparison.find_added_document_ids(current_segment, backup_segment)
        pending_deletes.schedule_deletion(
            restored, comparison.find_erased_document_ids(backup_segment, current_segment)
        )
    backup.finish_erasures(restored)
    return added_ids


def _replay_resets(restored: Connection, current_models: list[Model]) -> None:
    for model in current_models:
        channel = model.channel
        if channel.guild_id != UNASSIGNED_GUILD_ID:
            models.assign_guild(restored, channel)
        if model.reset_at > models.ensure_models(restored, [channel])[channel.id].reset_at:
            ResetModels(channel).apply(restored, model.reset_at)
        models.raise_learn_after(
            restored, models.get_model_ids(restored, channel), model.learn_after
        )


def _replay_deletions(
    restored: Connection, current_models: list[Model], guild_ids: list[int]
) -> None:
    """Delete the guilds that are not in `guild_ids`, and the empty models of deleted channels."""
    for guild_id in set(guilds.get_all_guild_ids(restored)).difference(guild_ids):
        EraseGuild(GuildScope(guild_id)).apply(restored, cutoff=0)
    channels = (
        *models.get_message_counts(restored, GlobalScope()),
        *(model.channel for model in current_models),
    )
    channel_ids = {channel.id for channel in channels}
    for model in models.get_models(restored, GlobalScope()):
        if model.channel.id not in channel_ids:
            models.detach_models(restored, [model.id])
            jobs.delete_channel_jobs(restored, [model.channel.id])


def _copy_blocked_phrases(
    restored: Connection, phrases: dict[int, list[str]], *, replace: bool
) -> None:
    backup_phrases = comparison.read_blocked_phrases(restored)
    for guild_id in phrases.keys() | backup_phrases.keys():
        old_texts, new_texts = set(backup_phrases.get(guild_id, ())), set(phrases.get(guild_id, ()))
        rules.block_phrases(restored, guild_id, sorted(new_texts - old_texts))
        if replace:
            rules.unblock_phrases(restored, guild_id, sorted(old_texts - new_texts))


def _enforce_rules(restored: Connection) -> None:
    """Erase the messages that violate a rule, including those in incomparable segments."""
    for channel_id, import_id in comparison.get_reverted_imports(restored):
        model_ids = models.get_channel_model_ids(restored, [channel_id])
        pending_deletes.schedule_deletion(
            restored, messages.find_by_import(restored, model_ids, import_id)
        )
    for model in models.get_models(restored, GlobalScope()):
        enforce_rules(restored, model)
    backup.finish_erasures(restored)


def _ingest_messages(restored: Connection, stored_messages: list[comparison.StoredMessage]) -> None:
    """Ingest `stored_messages`, which catch-up would skip after `unblock`, `unseed` or `on`."""
    if stored_messages:
        batch = tokenize_batch([message.record for message in stored_messages])
        contexts = [
            IngestContext(IngestSource.HISTORY_IMPORT, message.channel, message.import_id)
            for message in stored_messages
        ]
        batch_ingestion.ingest_batch(restored, batch, contexts, sys.maxsize)
