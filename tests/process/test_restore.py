"""Restoring backups, and losing the database file, with the bot as a child process."""

import asyncio
import os
import shutil
import signal
from asyncio.subprocess import PIPE
from contextlib import closing

import pytest

from bot.storage import database_file
from loopback import MEMBER_ID, BotProcess, run_cli, wait_until
from loopback.process import start_cli, wait_until_blocked

OTHER_MEMBER_ID = MEMBER_ID + 1


async def export_all_channels(bot):
    results = await asyncio.gather(
        *(
            run_cli("export", "--channel", channel.id, "--db", bot.database)
            for channel in bot.discord.channels
        )
    )
    return "".join(result.stdout for result in results)


async def wait_for_reconciliation(bot):
    await wait_until(lambda: not bot.execute_sql("SELECT 1 FROM guilds WHERE gap_after NOT NULL"))
    await wait_until(lambda: not bot.execute_sql("SELECT 1 FROM jobs"))


@pytest.fixture
def backup_path(tmp_path):
    return tmp_path / "backup.db"


@pytest.fixture
async def bot_with_erasures(discord, tmp_path, backup_path):
    """Return a stopped bot that applied every kind of erasure after writing `backup_path`."""
    channel, reset_channel, disabled_channel, _ = discord.channels
    constants = {"bot.reconciliation.reconciler.RECHECK_REQUESTS_PER_SECOND": 50}
    send_slash_command = discord.send_slash_command
    async with BotProcess(discord, tmp_path, constants=constants) as bot:
        discord.post_message(channel, "old words of a quokka")
        for text in ("old rude words", "old zanzibar words", "old harmless words"):
            discord.post_message(channel, text, OTHER_MEMBER_ID)
        deleted_message = discord.post_message(channel, "old deleted words", OTHER_MEMBER_ID)
        discord.post_message(reset_channel, "old words elsewhere", OTHER_MEMBER_ID)
        await wait_until(lambda: bot.count_messages() == 6)
        assert (await run_cli("backup", backup_path, "--db", bot.database)).returncode == 0
        await send_slash_command(channel, "markov optout", MEMBER_ID, confirm=True)
        await send_slash_command(channel, "markov-admin block", phrase="rude", confirm=True)
        await send_slash_command(channel, "markov-admin forget", what="zanzibar", confirm=True)
        await send_slash_command(reset_channel, "markov-admin reset", confirm=True)
        await send_slash_command(disabled_channel, "markov-admin off")
        discord.delete_message(deleted_message)
        discord.post_message(channel, "refused words of a quokka")
        discord.post_message(channel, "refused rude words", OTHER_MEMBER_ID)
        discord.post_message(disabled_channel, "refused while off", OTHER_MEMBER_ID)
        last_message = discord.post_message(channel, "new harmless words", OTHER_MEMBER_ID)
        await wait_until(lambda: last_message.id in bot.get_stored_ids())
        result = await run_cli("restore", backup_path, "--yes", "--db", bot.database)
        assert result.returncode == 1 and "Stop the bot" in result.stderr
    return bot


async def test_restore_reapplies_erasures_made_after_backup(
    discord, bot_with_erasures, backup_path
):
    bot = bot_with_erasures
    assert (await run_cli("restore", backup_path, "--db", bot.database)).returncode == 1
    assert bot.count_messages() == 2
    result = await run_cli("restore", backup_path, "--yes", "--db", bot.database)
    assert result.returncode == 0 and "Restored 2 messages" in result.stdout
    database_bytes = bot.database.read_bytes()
    assert b"harmless" in database_bytes
    assert not any(word in database_bytes for word in (b"quokka", b"zanzibar", b"elsewhere"))
    missed_message = discord.post_message(
        discord.channels[0], "missed harmless words", OTHER_MEMBER_ID
    )
    async with bot:
        await wait_until(lambda: missed_message.id in bot.get_stored_ids())
        await wait_for_reconciliation(bot)
        export = await export_all_channels(bot)
    assert export.count("\n") == export.count('harmless words"') == 3


async def test_restore_preserves_unblock_and_later_messages(discord, tmp_path, backup_path):
    channel = discord.channels[0]
    async with BotProcess(discord, tmp_path) as bot:
        await discord.send_slash_command(channel, "markov-admin block", phrase="rude", confirm=True)
        assert (await run_cli("backup", backup_path, "--db", bot.database)).returncode == 0
        discord.post_message(channel, "rude words while blocked")
        before_unblock = discord.post_message(channel, "harmless words before the unblock")
        await wait_until(lambda: before_unblock.id in bot.get_stored_ids())
        await discord.send_slash_command(channel, "markov-admin unblock", phrase="rude")
        after_unblock = discord.post_message(channel, "rude words after the unblock")
        await wait_until(lambda: after_unblock.id in bot.get_stored_ids())
    assert (await run_cli("restore", backup_path, "--yes", "--db", bot.database)).returncode == 0
    missed_message = discord.post_message(channel, "rude words during downtime")
    async with bot:
        await wait_until(lambda: missed_message.id in bot.get_stored_ids())
        await wait_for_reconciliation(bot)
    assert bot.get_stored_ids() == {before_unblock.id, after_unblock.id, missed_message.id}


async def test_final_encrypted_copy_catches_up_on_downtime(discord, tmp_path, backup_path):
    channel, encryption_key = discord.channels[0], "a long pass phrase"

    async def run_final_backup():
        arguments = "backup", "--encrypt", "--final", backup_path, "--db", bot.database
        return await run_cli(*arguments, environment={"MARKOV_BACKUP_KEY": encryption_key})

    def count_messages():
        with closing(database_file.open_connection(bot.database, encryption_key)) as connection:
            return connection.execute("SELECT count(*) FROM messages").fetchone()[0]

    async with BotProcess(discord, tmp_path) as bot:
        discord.post_message(channel, "words before the switch")
        await wait_until(bot.count_messages)
        assert (await run_final_backup()).returncode == 1
    assert (await run_final_backup()).returncode == 0
    backup_path.replace(bot.database)
    discord.post_message(channel, "words during downtime")
    async with BotProcess(discord, tmp_path, environment={"MARKOV_DB_KEY": encryption_key}):
        await wait_until(lambda: count_messages() == 2)


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGINT", "SIGKILL"])
async def test_interrupted_restore_leaves_no_copy(rhyme, backup_path, signal_name):
    assert (await run_cli("backup", backup_path, "--db", rhyme)).returncode == 0
    original_bytes = rhyme.read_bytes()
    process = await start_cli("restore", backup_path, "--db", rhyme, stdin=PIPE)
    assert b"[y/N]" in await process.stderr.readline()
    assert len(list(rhyme.parent.glob("*.partial"))) == 1
    # Python defers a signal that arrives just before read() until that call returns.
    await wait_until_blocked(process)
    process.send_signal(getattr(signal, signal_name))
    try:
        await asyncio.wait_for(process.wait(), 10)
    except TimeoutError:  # Python defers a signal that arrives just before the blocking read.
        process.send_signal(getattr(signal, signal_name))
    assert await asyncio.wait_for(process.wait(), 30) != 0
    process.stdin.close()
    assert rhyme.read_bytes() == original_bytes
    if signal_name == "SIGKILL":  # The next process that opens the database deletes the copy.
        assert (await run_cli("stats", "--db", rhyme)).returncode == 0
    assert [path for path in rhyme.parent.iterdir() if b"vinegar" in path.read_bytes()] == [rhyme]


@pytest.mark.parametrize("method", ["file copy", "restore subcommand"])
async def test_backup_without_previous_database_skips_catch_up(
    discord, bot_with_erasures, backup_path, method
):
    bot = bot_with_erasures
    bot.database.unlink()
    if method == "file copy":
        shutil.copy(backup_path, bot.database)
    else:
        result = await run_cli("restore", backup_path, "--db", bot.database)
        assert "asked for again" in result.stderr
    async with bot:
        await wait_until(lambda: bot.count_messages() == 5)
        await wait_for_reconciliation(bot)
        live_message = discord.post_message(discord.channels[0], "live again", OTHER_MEMBER_ID)
        await wait_until(lambda: live_message.id in bot.get_stored_ids())
        export = await export_all_channels(bot)
    assert "live again" in export
    assert not any(word in export for word in ("refused", "new", "deleted"))


@pytest.mark.skipif(os.name != "posix", reason="deletes or overwrites an open file")
@pytest.mark.parametrize("operation", ["delete", "overwrite"])
async def test_bot_exits_78_when_database_file_is_lost(discord, tmp_path, backup_path, operation):
    channel = discord.channels[0]
    async with BotProcess(discord, tmp_path) as bot:
        discord.post_message(channel, "some words")
        await wait_until(bot.count_messages)
        await run_cli("backup", backup_path, "--db", bot.database)
        if operation == "delete":
            bot.database.unlink()
        else:
            shutil.copyfile(backup_path, bot.database)
        reply = await discord.send_command(channel, "!markov optout confirm", MEMBER_ID)
        assert "deleted, moved or replaced" in reply.content
        assert await bot.wait_for_exit() == 78
    assert "deleted, moved or replaced" in bot.log and "Traceback" not in bot.log
    if operation == "overwrite":
        assert (await run_cli("check", "--db", bot.database)).returncode == 0
