"""Databases in each released format migrate without data loss.

Each format-N.db.gz has every table in use, and format-N.jsonl is its writer's export of it.

Format 1, by commit 08fd0a4, has an erasure, an import and a catch-up in progress.
Format 2, by commit 81b64cf, has the same rules and settings. It also has a pending reset, a job of
each kind, imports with and without ids, a message of three quota units and a blocked @everyone.
"""

import asyncio
import gzip
import io
import json
import re
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest

from bot.errors import StorageError, UserError
from bot.services.blocklist import BlockedMember
from bot.services.queries import statistics
from bot.storage import backup, database_file, jobs, messages, models, rules
from bot.storage.jobs import JobKind
from bot.storage.migration import FORMAT_VERSION
from bot.text.tokenizer import compute_digest
from bot.types import ChannelLocation, GuildScope, MessageRecord
from loopback import run_cli
from tests.harness import (
    AUTHOR_ID,
    CHANNEL,
    GUILD_ID,
    OTHER_CHANNEL,
    ServiceHarness,
    create_model_set,
)

FIXTURE_DIRECTORY = Path(__file__).parent
PII_CHANNEL = ChannelLocation(14, GUILD_ID)
PII_PATTERN = re.compile(r"4111|1111|7946|0958|203\.0|zqxnitro|abcdef|tr0ub4dor", re.IGNORECASE)
RENAMED_TABLES = {
    "words": "word_counts",
    "spellings": "token_texts",
    "mimics": "imitation_consents",
    "forgets": "exclusion_rules",
    "seeds": "imports",
    "notes": "metadata",
}


only_format_1 = pytest.mark.parametrize("old_format", [1])
only_format_2 = pytest.mark.parametrize("old_format", [2])


@pytest.fixture(params=range(1, FORMAT_VERSION))
def old_format(request):
    return request.param


@pytest.fixture
def old_database_path(tmp_path, old_format):
    (tmp_path / "data").mkdir()
    path = tmp_path / "data" / "markov.db"
    fixture_path = FIXTURE_DIRECTORY / f"format-{old_format}.db.gz"
    path.write_bytes(gzip.decompress(fixture_path.read_bytes()))
    return path


@pytest.fixture
async def migrated_harness(old_database_path):
    async with ServiceHarness(old_database_path.parent) as harness:
        yield harness


def read_schema(path):
    with closing(sqlite3.connect(path)) as connection:
        names = connection.execute("SELECT type, name FROM sqlite_master").fetchall()
        return {
            name: connection.execute(f"PRAGMA {kind}_xinfo({name})").fetchall()
            for kind, name in names
        }


def read_rows(path):
    """Return the set of rows of each table, by table name."""
    with closing(sqlite3.connect(path)) as connection:
        names = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {name: set(connection.execute(f"SELECT * FROM {name}")) for (name,) in names}


def test_fixture_has_rows_in_every_table(old_database_path, old_format):
    with closing(sqlite3.connect(old_database_path)) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (old_format,)
        for (table,) in connection.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table'"
        ).fetchall():
            assert connection.execute(f"SELECT count(*) FROM {table}").fetchone() != (0,), table


def test_migrated_schema_equals_new_schema(old_database_path, tmp_path):
    for path in (old_database_path, tmp_path / "new.db"):
        database_file.prepare_database(path, "")
    assert read_schema(old_database_path) == read_schema(tmp_path / "new.db")


@only_format_2
def test_migration_keeps_every_row_except_everyone_block(old_database_path):
    expected = read_rows(old_database_path)
    expected["blocked_members"].remove((GUILD_ID, GUILD_ID, True))
    last_sentences = expected.pop("last_sentences")
    for old_name, new_name in RENAMED_TABLES.items():
        expected[new_name] = expected.pop(old_name)
    expected["sqlite_sequence"] ^= {("jobs", 12), ("jobs", 14)}  # It adds two import match jobs.
    database_file.prepare_database(old_database_path, "")
    actual = read_rows(old_database_path)

    for table, expected_rows in expected.items():
        column_count = len(next(iter(expected_rows)))
        rows = [row for row in actual[table] if not str(row[1:2]).startswith("('match import")]
        assert {row[:column_count] for row in rows} == expected_rows, table
    assert actual["posted_sentences"] == {
        (message_id, guild_id, channel_id, 0, "[]")
        for channel_id, guild_id, message_id in last_sentences
    }


@only_format_2
def test_migration_does_not_rewrite_token_texts(old_database_path):
    def read_root_page(table):
        with closing(sqlite3.connect(old_database_path)) as connection:
            query = "SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name = ?"
            page_number, page_size = connection.execute(query, (table,)).fetchone()
        offset = (page_number - 1) * page_size
        return offset, old_database_path.read_bytes()[offset : offset + page_size]

    offset, page = read_root_page("spellings")
    database_file.prepare_database(old_database_path, "")
    assert b"quokka" in page and read_root_page("token_texts") == (offset, page)


async def test_encrypted_migration_equals_plaintext_migration(old_database_path, tmp_path):
    key, encrypted_path = "a pass phrase", tmp_path / "markov.db"
    with closing(
        database_file.open_existing(old_database_path, "", use_sqlcipher=True)
    ) as connection:
        backup.copy_database(connection, encrypted_path, key)
    assert database_file.is_ciphertext(encrypted_path)
    async with (
        ServiceHarness(old_database_path.parent) as plaintext,
        ServiceHarness(tmp_path, key) as encrypted,
    ):
        expected = await plaintext.dump_tables()
        assert expected["transitions"] and await encrypted.dump_tables() == expected
        assert await encrypted.services.maintenance.check_integrity() == []


@only_format_2
async def test_migration_counts_long_message_by_size(migrated_harness):
    message_count = sum(
        (await migrated_harness.services.models.get_message_counts(GuildScope(GUILD_ID))).values()
    )
    assert await migrated_harness.database.run_read(models.get_quota_usage, [GUILD_ID]) == {
        GUILD_ID: message_count + 2
    }
    assert await migrated_harness.services.maintenance.check_integrity() == []


async def test_migration_preserves_messages_and_counts(migrated_harness, old_format):
    await migrated_harness.wait_until_idle()
    export_file = io.BytesIO()
    for channel_id in (1, 11, 12, 13, 14, 15, 16, 21):
        await migrated_harness.services.models.export_messages(
            ChannelLocation(channel_id), export_file
        )
    expected = (FIXTURE_DIRECTORY / f"format-{old_format}.jsonl").read_text("utf-8").splitlines()
    assert list(map(json.loads, export_file.getvalue().splitlines())) == list(
        map(json.loads, expected)
    )
    assert await migrated_harness.services.maintenance.check_integrity() == []
    await migrated_harness.application.imports.cancel_imports(CHANNEL)
    assert (await migrated_harness.import_text("a seeded line\na seeded line")).learned_count == 0
    assert await migrated_harness.services.models.locate_channel(99) == CHANNEL._replace(
        thread_id=99
    )


async def test_migration_preserves_rules_and_settings(migrated_harness):
    settings = migrated_harness.services.settings
    assert (settings.get_settings(CHANNEL).chance, settings.get_settings(CHANNEL).max_words) == (
        5,
        12,
    )
    assert (
        settings.get_settings(CHANNEL).learning
        and not settings.get_settings(OTHER_CHANNEL).learning
    )
    assert await migrated_harness.database.run_read(rules.has_imitation_consent, AUTHOR_ID)
    blocklist = await migrated_harness.services.rules.get_blocklist(GuildScope(GUILD_ID))
    assert list(blocklist.phrases.values()) == ["rude"]
    assert blocklist.members == [BlockedMember(555, is_role=True), BlockedMember(AUTHOR_ID + 4)]
    old_records = [MessageRecord("words", number, AUTHOR_ID + number) for number in (1, 2, 3, 4)]
    old_records += [
        MessageRecord("a rude one", 5, AUTHOR_ID),
        MessageRecord("my Zanzibar plan", 6, AUTHOR_ID),
    ]
    await migrated_harness.application.imports.cancel_imports(CHANNEL)
    skipped_counts = (
        await migrated_harness.import_history(
            old_records, ChannelLocation(11, GUILD_ID, thread_id=98)
        )
    ).skipped_counts
    assert skipped_counts == {"opted out": 2, "forgotten": 2, "blocked": 2}


async def test_migration_preserves_jobs_and_pending_erasure(migrated_harness, old_format):
    kinds = {
        job.kind.value
        for job in await migrated_harness.database.run_read(
            jobs.get_jobs_by_kind, list(JobKind), [GUILD_ID]
        )
    }
    expected_kinds = {"seed history", "find commands", "catch up"}
    if old_format == 2:
        expected_kinds |= {"seed files", "seed threads", "find threads", "recheck", "probe"}
        expected_kinds |= {"match import", "match import threads"}
    assert kinds == expected_kinds
    assert b"quokka" in migrated_harness.read_database_files()
    await migrated_harness.wait_until_idle()
    await migrated_harness.restart()
    assert b"quokka" not in migrated_harness.read_database_files()


@only_format_2
async def test_pending_reset_is_completed(migrated_harness):
    assert b"numbat" in migrated_harness.read_database_files()
    await migrated_harness.wait_until_idle()
    await migrated_harness.restart()
    assert b"numbat" not in migrated_harness.read_database_files()


async def test_phrase_exclusion_hash_does_not_contain_lexicon_digests(migrated_harness):
    await migrated_harness.restart()
    migrated_harness.time = migrated_harness.time.replace(year=2027)
    migrated_harness.post_messages("zanzibar is far", "a plan is good")
    await migrated_harness.wait_until_idle()
    phrase_hashes = await migrated_harness.database.run_read(
        lambda connection: b"".join(
            row.phrase_hash for row in rules.get_exclusion_rules(connection, [GUILD_ID])
        )
    )
    assert (
        phrase_hashes
        and compute_digest("zanzibar") not in phrase_hashes
        and compute_digest("plan") not in phrase_hashes
    )
    assert (
        compute_digest("zanzibar") + compute_digest("plan")
        not in migrated_harness.read_database_files()
    )


@only_format_1
async def test_stored_pii_is_filtered_from_output(migrated_harness):
    assert b"4111" in migrated_harness.read_database_files()
    outputs = await migrated_harness.generate_texts(100, channel=PII_CHANNEL)
    model_set, query_snapshot = (
        create_model_set(PII_CHANNEL),
        migrated_harness.services.snapshots.query_snapshot,
    )
    outputs.append(await query_snapshot(model_set, statistics.get_model_statistics))
    for word in ("card", "is", "on", "at", "join", "exp", "1111", "4111", "20", "tonight"):
        outputs.append(await query_snapshot(model_set, statistics.complete_prefix, word[0], 25))
        for query in (
            migrated_harness.generate_sentence(word, channel=PII_CHANNEL),
            query_snapshot(model_set, statistics.get_successors, word),
        ):
            with suppress(UserError):
                result = await query
                outputs.append(getattr(result, "text", result))
    for prefix in "2470zdt":
        outputs.append(await query_snapshot(model_set, statistics.complete_prefix, prefix, 25))
    assert "table" in str(outputs) and not PII_PATTERN.findall(
        re.sub(r"probability=[\d.]+", "", str(outputs))
    )


async def test_concurrent_processes_migrate_without_error(old_database_path):
    for process in await asyncio.gather(
        *(run_cli("check", "--db", old_database_path) for _ in range(4))
    ):
        assert process.returncode == 0, process.stderr


def test_file_open_in_older_bot_is_not_migrated(old_database_path, old_format, monkeypatch):
    monkeypatch.setattr(database_file, "MIGRATION_TIMEOUT_SECONDS", 0)
    with closing(sqlite3.connect(old_database_path)) as older_connection:
        older_connection.execute("SELECT count(*) FROM messages").fetchall()
        with pytest.raises(StorageError) as raised:
            database_file.prepare_database(old_database_path, "")
        assert raised.value.code == "database_locked"
        assert older_connection.execute("PRAGMA user_version").fetchone() == (old_format,)


async def test_hash_query_uses_messages_by_hash_index(harness):
    query = f"EXPLAIN QUERY PLAN {messages.FIND_HASHES_QUERY}", {"model": 1, "hashes": "[]"}
    plan = await harness.database.run_read(
        lambda connection: str(connection.execute(*query).fetchall())
    )
    assert "messages_by_hash (model_id=? AND <expr>=? AND message_key=?)" in plan
