"""Tests of the state that a restore merges from the replaced database."""

import shutil
import sqlite3
from contextlib import closing
from random import Random

import pytest

from bot.services.blocklist import BlockedMember, Blocklist
from bot.services.erasures import (
    BlockEntries,
    EraseChannel,
    EraseGuild,
    EraseMemberMessages,
    ErasePhraseMessages,
    OptOutMember,
    ResetModels,
    RevertImport,
)
from bot.services.event_queue import MessageEdited, MessagesDeleted
from bot.services.rule_changes import OptInMember, SetImitationConsent, UnblockEntries
from bot.storage import comparison, guilds, metadata
from bot.types import ChannelLocation, GuildScope, MessageRecord
from tests.harness import (
    AUTHOR_ID,
    CHANNEL,
    GUILD_ID,
    OTHER_CHANNEL,
    FakeHistoryClient,
    generate_messages,
)

GUILD = GuildScope(GUILD_ID)
OTHER_GUILD_CHANNEL = ChannelLocation(21, GUILD_ID + 1)
CHANNELS = (
    CHANNEL,
    OTHER_CHANNEL,
    CHANNEL._replace(thread_id=13),
    ChannelLocation(14, GUILD_ID, CHANNEL.id),
    OTHER_GUILD_CHANNEL,
)


@pytest.fixture
def restore(harness, run):
    """Return a function that stops `harness`, runs an SQL script, and restores a backup."""

    async def restore_backup(name="backup.db", script=""):
        await harness.wait_until_idle()
        await harness.__aexit__()
        with closing(sqlite3.connect(harness.database.path)) as connection:
            connection.executescript(script)
        result = run("restore", name, "--yes", "--db", harness.database.path)
        await harness.__aenter__()
        assert result.exit_code == 0, result.stderr
        assert await harness.services.maintenance.check_integrity() == []
        return result

    return restore_backup


@pytest.fixture
def create_backup(harness, run):
    async def run_backup(name="backup.db"):
        await harness.wait_until_idle()
        assert run("backup", name, "--db", harness.database.path).exit_code == 0

    return run_backup


def dump_state(connection):
    """Return the rules, the channels and the metadata of the messages."""
    queries = {name: f"SELECT * FROM {name}" for name in comparison.RULE_TABLES} | {
        "phrases": "SELECT guild_id, text FROM blocked_phrases"
        " JOIN token_texts ON id = token_text_id",
        "models": "SELECT channel_id, guild_id, parent_id,"
        " max(models.learn_after, coalesce(guilds.learn_after, 0))"
        " FROM models LEFT JOIN guilds ON guilds.id = guild_id",
        "guilds": "SELECT id, learn_after, left_at FROM guilds",
        "messages": "SELECT message_key, author_id, thread_id, import_id, is_imported, edited_at_ms"
        " FROM messages",
    }
    return {name: set(connection.execute(query)) for name, query in queries.items()}


async def get_words(harness):
    return {word.decode() for _, word in (await harness.dump_tables())["word_counts"]} - {""}


async def apply_random_change(harness, rng, channels, posts):
    channel, author_id = rng.choice(channels), AUTHOR_ID + rng.randrange(6)
    word, model_channel = f"w{rng.randrange(3, 12)}", channel._replace(thread_id=0)
    entries = rng.choice(
        [Blocklist.from_texts([word]), Blocklist.from_texts([], [BlockedMember(author_id)])]
    )
    services = harness.services
    for message_id in harness.post_messages(
        *generate_messages(rng, 3), channel=channel, author_id=author_id
    ):
        posts.append((channel, message_id, author_id))
    post_channel, message_id, post_author_id = rng.choice(
        [post for post in posts if post[0] in channels]
    )
    await harness.wait_until_idle()
    harness.create_message_id()
    match rng.randrange(16):
        case 0 | 1:
            await services.erasure.erase_messages(BlockEntries(channel.guild_scope, entries))
        case 2 | 3:
            await services.rules.apply_change(
                UnblockEntries(
                    channel.guild_scope, await services.rules.get_blocklist(channel.guild_scope)
                )
            )
        case 4:
            await services.erasure.erase_messages(OptOutMember(author_id))
        case 5:
            await services.rules.apply_change(OptInMember(author_id))
        case 6:
            await services.rules.apply_change(SetImitationConsent(author_id, rng.random() < 0.5))
        case 7:
            await services.erasure.erase_messages(
                ErasePhraseMessages(rng.choice([model_channel, channel.guild_scope]), word)
            )
        case 8:
            await services.erasure.erase_messages(EraseMemberMessages(model_channel, author_id))
        case 9:
            await services.erasure.erase_messages(
                ResetModels(rng.choice([model_channel, OTHER_GUILD_CHANNEL.guild_scope]))
            )
        case 10 if channel != CHANNEL:
            channels.remove(channel)
            await services.erasure.erase_messages(
                EraseChannel(channel.guild_scope, channel.posted_channel_id)
            )
        case 11:
            await services.erasure.erase_messages(EraseGuild(OTHER_GUILD_CHANNEL.guild_scope))
            if rng.random() < 0.5:
                await harness.database.run_durable_transaction(
                    guilds.record_arrival,
                    OTHER_GUILD_CHANNEL.guild_id,
                    1,
                    harness.create_message_id(),
                )
            else:
                channels[:] = [other for other in channels if other != OTHER_GUILD_CHANNEL]
        case 12:
            services.ingestion.enqueue_event(MessagesDeleted(post_channel.guild_id, [message_id]))
        case 13:
            edit = MessageRecord(
                generate_messages(rng, 1)[0], message_id, post_author_id, edited_at_ms=len(posts)
            )
            services.ingestion.enqueue_event(MessageEdited(post_channel, edit))
        case 14:
            await services.settings.set_value(model_channel, "chance", rng.choice([None, 5, 10]))
        case 15:
            if import_id := await services.models.get_latest_import_id(model_channel):
                await services.erasure.erase_messages(RevertImport(model_channel, import_id))


@pytest.mark.parametrize("random_seed", range(8))
async def test_restore_equals_replaced_database_after_random_changes(
    harness, create_backup, restore, random_seed
):
    rng, channels, posts = Random(random_seed), list(CHANNELS), []
    for channel in (CHANNEL, OTHER_CHANNEL, OTHER_GUILD_CHANNEL):
        await harness.database.run_durable_transaction(
            guilds.record_arrival, channel.guild_id, 1, 0
        )
        await harness.import_text("\n".join(generate_messages(rng, 10)), channel)
    for step in range(50):
        if step == 25:
            await create_backup()
        await apply_random_change(harness, rng, channels, posts)
    harness.post_messages("control", author_id=AUTHOR_ID + 99)
    expected_counts = await harness.dump_tables()
    expected_state = await harness.database.run_read(dump_state)
    assert (await harness.import_text("imported after the backup")).learned_count == 1

    await restore()

    assert await harness.database.run_read(dump_state) == expected_state
    assert await harness.dump_tables() == expected_counts
    assert not await harness.database.run_read(metadata.get_value, metadata.FROM_BACKUP)


async def test_restore_has_merge_policy_for_every_table(harness):
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    table_names = await harness.database.run_read(lambda connection: set(connection.execute(query)))
    separately_merged_tables = {"blocked_phrases", "guilds", "models"}
    message_tables = {
        "segments",
        "messages",
        "transitions",
        "word_counts",
        "lexicon",
        "token_texts",
    }
    progress_tables = {"pending_deletes", "jobs", "imports", "metadata"}
    assert {name for (name,) in table_names} == (
        comparison.RULE_TABLES.keys() | separately_merged_tables | message_tables | progress_tables
    )


async def erase_with_temporary_block(harness, phrase):
    await harness.services.erasure.erase_messages(
        BlockEntries(GUILD, Blocklist.from_texts([phrase]))
    )
    await harness.services.rules.apply_change(UnblockEntries(GUILD, Blocklist.from_texts([phrase])))


async def test_restore_omits_messages_erased_by_removed_block(harness, create_backup, restore):
    await harness.import_text("quokka\ncontrol")
    await create_backup()
    assert await get_words(harness) == {"quokka", "control"}
    await erase_with_temporary_block(harness, "quokka")
    for _ in range(2):
        await restore()
        assert await get_words(harness) == {"control"}
        assert b"quokka" not in harness.read_database_files()


@pytest.mark.parametrize(
    "corruption_sql",
    [
        "DELETE FROM messages",
        "DELETE FROM messages WHERE document_id = (SELECT min(document_id) FROM messages)",
        "DELETE FROM messages; DELETE FROM segments",
        "DELETE FROM models",
        "DELETE FROM token_texts",
        "UPDATE token_texts SET text = x'ff'",
        "UPDATE token_texts SET text = CAST('garbage' AS BLOB)",
        "UPDATE messages SET surface_form_ids = x'01'",
        "DROP TABLE messages",
    ],
)
async def test_restore_recovers_messages_lost_to_corruption(
    harness, create_backup, restore, corruption_sql
):
    await harness.database.run_durable_transaction(guilds.record_arrival, GUILD_ID, 1, 0)
    await harness.import_text("control")
    await harness.import_text("reverted")
    [deleted_id] = harness.post_messages("deleted")
    harness.post_messages("private", author_id=AUTHOR_ID + 1)
    await create_backup()
    await harness.services.erasure.erase_messages(
        RevertImport(CHANNEL, await harness.services.models.get_latest_import_id(CHANNEL))
    )
    await harness.services.erasure.erase_messages(OptOutMember(AUTHOR_ID + 1))
    harness.services.ingestion.enqueue_event(MessagesDeleted(GUILD_ID, [deleted_id]))
    harness.post_messages("later")

    await restore(script=corruption_sql)

    assert await get_words(harness) - {"later"} == {"control"}


async def test_restore_uses_backup_rules_for_unreadable_table(harness, create_backup, restore):
    harness.post_messages("control")
    await harness.services.erasure.erase_messages(
        BlockEntries(GUILD, Blocklist.from_texts([], [BlockedMember(7)]))
    )
    await create_backup()
    await harness.services.erasure.erase_messages(OptOutMember(8))
    await restore(script="DROP TABLE blocked_members")
    state = await harness.database.run_read(dump_state)
    assert state["blocked_members"] == {(GUILD_ID, 7, 0)} and len(state["opt_outs"]) == 1
    assert await harness.database.run_read(metadata.get_value, metadata.FROM_BACKUP)
    assert (harness.directory / "markov.db.unreadable-1").exists()


async def test_restore_accepts_newer_backup_after_older_backup(harness, create_backup, restore):
    await harness.import_text("monday")
    await create_backup("monday.db")
    await harness.import_text("tuesday\nevening")
    await harness.import_text("elsewhere", OTHER_CHANNEL)
    await create_backup("tuesday.db")
    await restore("monday.db")
    assert await get_words(harness) == {"monday"}
    harness.post_messages("wednesday", "quokka")  # Reuses the rolled-back document ids.
    await erase_with_temporary_block(harness, "quokka")
    await restore("tuesday.db")
    assert await get_words(harness) == {"monday", "tuesday", "evening", "elsewhere", "wednesday"}


@pytest.mark.parametrize(
    "replaced_database", ["new database", "older backup", "started older backup"]
)
async def test_restore_retains_rules_absent_from_replaced_database(
    harness, create_backup, restore, replaced_database
):
    await create_backup("older.db")
    await harness.import_text("control")
    await harness.services.erasure.erase_messages(OptOutMember(7))
    await harness.services.erasure.erase_messages(
        BlockEntries(GUILD, Blocklist.from_texts(["first"]))
    )
    await create_backup()
    await harness.__aexit__()
    harness.database.path.unlink()
    if replaced_database != "new database":
        shutil.copy("older.db", harness.database.path)
    await harness.__aenter__()
    if replaced_database == "started older backup":
        await harness.application.create_guild_tracker(FakeHistoryClient([])).start(
            learn_by_default=True
        )
    await harness.services.erasure.erase_messages(
        BlockEntries(GUILD, Blocklist.from_texts(["second"]))
    )

    await restore()

    state = await harness.database.run_read(dump_state)
    assert state["phrases"] == {(GUILD_ID, b"first"), (GUILD_ID, b"second")}
    assert len(state["opt_outs"]) == 1 and await get_words(harness) == {"control"}
