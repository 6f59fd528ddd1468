"""The subcommands that operate on the whole database."""

from pathlib import Path

from bot.cli.options import LOCAL_CHANNEL_ID
from bot.cli.terminal import (
    TerminalContext,
    exit_on_signals,
    print_diagnostic,
    prompt_choice,
    require_database,
)
from bot.commands import formatting
from bot.config import (
    BACKUP_KEY_VARIABLE,
    Config,
    get_shard_id,
    read_key,
    validate_new_key,
    validate_shard_ids,
)
from bot.errors import UserError
from bot.services import backups
from bot.services.erasures import OptOutMember
from bot.services.restore_merge import MergeResult
from bot.types import GlobalScope

_MERGE_RESULT_MESSAGES = {
    MergeResult.EXACT: "Kept the erasures, opt-outs, blocks and settings of the replaced database.",
    MergeResult.MERGED: (
        "The replaced database does not continue from this backup, so the opt-outs, blocks and "
        "settings of both apply. Chat from the time that neither covers will not be learned."
    ),
    MergeResult.PARTIAL: (
        "The replaced database is corrupt, so some opt-outs, blocks and erasures since the backup "
        "may have to be asked for again. Catch-up will not learn the chat since then."
    ),
    None: (
        "There was no readable database to carry opt-outs, blocks and erasures over from, so "
        "those since the backup must be asked for again. Chat since then will not be learned."
    ),
}


async def list_models(context: TerminalContext) -> None:
    """Print the guild id, channel id and message count of every model."""
    message_counts = await context.services.models.get_message_counts(GlobalScope())
    lines, rows = [f"{'server':<20} {'channel':<20} {'messages':>10}"], []
    for channel in sorted(message_counts, key=lambda channel: (channel.guild_id, channel.id)):
        guild_label = channel.guild_id or (
            "local" if channel.id == LOCAL_CHANNEL_ID else "not seen yet"
        )
        lines.append(f"{guild_label:<20} {channel.id:<20} {message_counts[channel]:>10,}")
        rows.append(  # Ids are strings, because JSON parsers round large integers.
            {
                "server": str(channel.guild_id) if channel.guild_id else None,
                "channel": str(channel.id),
                "messages": message_counts[channel],
            }
        )
    await context.responder.send_reply(
        "\n".join(lines) if message_counts else "Nothing has been learned yet.", data=rows
    )


async def opt_out_user(context: TerminalContext, user_id: int) -> None:
    """Erase the messages of `user_id` in every guild, and store the opt-out."""
    erased_count = await context.services.erasure.erase_messages(OptOutMember(user_id))
    await context.responder.send_reply(
        f"Erased {formatting.format_message_count(erased_count)}. "
        f"Nothing more is learned from {user_id}.",
        footer="Backups, and seeded messages without author ids, are not affected.",
    )


async def check_database(context: TerminalContext, *, repair: bool) -> None:
    """Raise `UserError` if the integrity check fails. `repair` first rebuilds wrong counts."""
    problems = await context.services.maintenance.check_integrity(repair=repair)
    if problems and repair:
        print_diagnostic("\n".join(f"Found: {problem}" for problem in problems))
        problems = await context.services.maintenance.check_integrity()
    if problems:
        advice = "" if repair else "\nRebuild the counts with: markov-bot check --repair"
        report = "\n".join(["The integrity check failed:", *problems])
        raise UserError(report + advice, code="check_failed")
    await context.responder.send_reply(
        "The integrity check passed: every count matches the stored messages."
    )


def get_backup_key(config: Config, backup_path: Path, *, encrypt: bool, decrypt: bool) -> str:
    """Return the encryption key for `backup_path`. The default is the database's key."""
    if encrypt and decrypt:
        raise UserError(
            "--encrypt and --decrypt are mutually exclusive.", code="conflicting_options"
        )
    if not encrypt:
        return "" if decrypt else config.key
    if (key := read_key(BACKUP_KEY_VARIABLE)) is None:
        advice = " To keep the database's key, omit --encrypt." if config.key else ""
        raise UserError(
            f"--encrypt requires a key in the environment variable {BACKUP_KEY_VARIABLE}.{advice}",
            code="missing_backup_key",
        )
    validate_new_key(BACKUP_KEY_VARIABLE, key, backup_path)
    return key


def create_backup(
    config: Config,
    backup_path: Path,
    key: str,
    shard_count: int,
    shard_ids: tuple[int, ...],
    *,
    is_final: bool,
) -> None:
    """Write a backup to `backup_path`, encrypted with `key` unless `key` is empty."""

    def is_in_shards(guild_id: int) -> bool:
        return get_shard_id(guild_id, shard_count) in shard_ids

    require_database(config)
    if bool(shard_count) != bool(shard_ids):
        raise UserError(
            "--shard-count and --shard-ids must be passed together.",
            code="incomplete_shard_options",
        )
    validate_shard_ids(shard_count, shard_ids)
    guild_filter = is_in_shards if shard_ids else None
    with exit_on_signals():
        are_erasures_finished = backups.create_backup(
            config.database,
            config.key,
            backup_path,
            key,
            guild_filter=guild_filter,
            is_final=is_final,
        )
    print(f"Wrote {backup_path} ({_describe_encryption(key)}).")
    if not are_erasures_finished:
        print_diagnostic(
            "The copy contains the text of an unfinished erasure, until it is run or restored."
        )


def restore_backup(config: Config, backup_path: Path, *, requires_confirmation: bool) -> None:
    """Replace the database with `backup_path`, after a prompt if `requires_confirmation` is set."""

    def confirm_restore(plan: backups.RestorePlan) -> None:
        if plan.replaced_count is not None:
            state = f"holds {formatting.format_message_count(plan.replaced_count)}"
        elif plan.unreadable_path:
            state = "cannot be read"
        else:
            return
        if requires_confirmation:
            prompt_choice(
                f"{config.database} {state}, and {backup_path} holds {plan.backup_count:,}. "
                f"The restored database will hold {plan.restored_count:,}. Replace it?"
            )

    source_keys = read_key(BACKUP_KEY_VARIABLE) or "", config.key
    with exit_on_signals():
        plan = backups.restore_backup(
            backup_path, source_keys, config.database, config.key, confirm_restore
        )
    restored_messages = formatting.format_message_count(plan.restored_count)
    print(
        f"Restored {restored_messages} to {config.database} ({_describe_encryption(config.key)})."
    )
    print_diagnostic(_MERGE_RESULT_MESSAGES[plan.merge_result])
    if plan.unreadable_path:
        print_diagnostic(
            f"The old file is now {plan.unreadable_path}. Delete it when you no longer need it."
        )


def _describe_encryption(key: str) -> str:
    return "encrypted" if key else "not encrypted"
