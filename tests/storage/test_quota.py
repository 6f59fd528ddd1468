"""`max_messages_per_server` limits quota units, which `segments.quota_units` counts exactly."""

import pytest

from bot.services.erasures import EraseMemberMessages
from bot.services.event_queue import MessageEdited, MessagesDeleted
from bot.services.ingest_rules import IngestOutcome
from bot.storage import index_writer, models
from bot.storage.quota import TOKENS_PER_UNIT
from bot.types import MessageRecord
from tests.harness import AUTHOR_ID, CHANNEL, GUILD_ID, OTHER_CHANNEL, ServiceHarness

BOUNDARY_COUNT = 2


def build_text(token_count):
    """Return one sentence that is stored as `token_count` tokens."""
    return " ".join(f"w{index}" for index in range(token_count - BOUNDARY_COUNT))


def build_text_of_units(unit_count):
    return build_text(unit_count * TOKENS_PER_UNIT)


async def get_used_units(harness):
    await harness.wait_until_idle()
    assert await harness.services.maintenance.check_integrity() == []
    return (await harness.database.run_read(models.get_quota_usage, [GUILD_ID])).get(GUILD_ID, 0)


@pytest.mark.parametrize(("token_count", "expected"), [(3, 1), (50, 1), (51, 2), (1001, 21)])
async def test_message_counts_once_per_started_unit(harness, token_count, expected):
    harness.post_messages(build_text(token_count))
    assert await get_used_units(harness) == expected


async def test_units_follow_edits_deletes_and_erasures_across_segments(harness, monkeypatch):
    monkeypatch.setattr(index_writer, "MAX_SEGMENT_MESSAGES", 2)
    edited_id, deleted_id, _ = harness.post_messages(
        *map(build_text_of_units, (1, 2, 4)), channel=OTHER_CHANNEL
    )
    harness.post_messages(build_text_of_units(8), author_id=AUTHOR_ID + 1)
    assert await get_used_units(harness) == 15

    harness.services.ingestion.enqueue_event(
        MessageEdited(
            OTHER_CHANNEL,
            MessageRecord(build_text_of_units(17), edited_id, AUTHOR_ID, edited_at_ms=1),
        )
    )
    assert await get_used_units(harness) == 31
    harness.services.ingestion.enqueue_event(MessagesDeleted(GUILD_ID, [deleted_id]))
    assert await get_used_units(harness) == 29
    await harness.services.erasure.erase_messages(EraseMemberMessages(OTHER_CHANNEL, AUTHOR_ID))
    assert await get_used_units(harness) == 8


async def test_long_message_is_skipped_when_only_a_short_one_fits(tmp_path):
    async with ServiceHarness(tmp_path, max_messages_per_server=5) as harness:
        harness.post_messages(*map(build_text_of_units, (3, 3, 2, 1)))
        assert await get_used_units(harness) == 5
        assert await harness.services.models.get_message_counts(CHANNEL) == {CHANNEL: 2}


@pytest.mark.parametrize(("edited_units", "expected"), [(1, 3), (3, 5), (4, 2)])
async def test_edit_cannot_exceed_quota_and_always_erases_old_text(
    tmp_path, edited_units, expected
):
    async with ServiceHarness(tmp_path, max_messages_per_server=5) as harness:
        message_id, _ = harness.post_messages(
            "original", build_text_of_units(2), channel=OTHER_CHANNEL
        )
        assert b"original" in (await harness.dump_tables())["token_texts"]
        edit = MessageRecord(
            build_text_of_units(edited_units), message_id, AUTHOR_ID, edited_at_ms=1
        )
        harness.services.ingestion.enqueue_event(MessageEdited(OTHER_CHANNEL, edit))
        assert await get_used_units(harness) == expected
        assert b"original" not in (await harness.dump_tables())["token_texts"]


async def test_check_detects_and_repairs_wrong_units(harness):
    harness.post_messages(build_text_of_units(3))
    await harness.wait_until_idle()
    await harness.database.run_durable_transaction(
        lambda connection: connection.execute("UPDATE segments SET quota_units = 1")
    )
    assert len(await harness.services.maintenance.check_integrity(repair=True)) == 1
    assert await get_used_units(harness) == 3


def test_command_line_seed_counts_long_messages_by_size(run, db, tmp_path):
    with (tmp_path / "config.toml").open("a", encoding="utf-8") as config_file:
        config_file.write("max_messages_per_server = 7\n")
    lines = "".join(f"{build_text_of_units(3)}\n" for _ in range(4))
    summary = run("seed", "-", "--json", stdin=lines).json
    assert (summary["learned"], summary["skipped"]) == (2, {IngestOutcome.QUOTA_EXCEEDED: 2})

    for options in ([], ["--dry-run"]):
        result = run("seed", "-", *options, stdin="short\n" * 8)
        assert result.exit_code == 1 and "max_messages_per_server" in result.stderr
    assert run("seed", "-", "--json", stdin="short\n").json["learned"] == 1
    assert run("check").exit_code == 0


async def test_long_tokens_count_by_bytes(harness):
    harness.post_messages(" ".join(["я" * 25] * 20))
    assert await get_used_units(harness) == 3
