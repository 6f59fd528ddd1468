"""File imports, from the reader process to the model."""

import json

import pytest

from bot.errors import FileError
from bot.imports import reader_process
from bot.imports.file_reader import read_files
from bot.imports.reader_process import ImportFile, MessageKeyAssigner
from bot.services.erasures import EraseMemberMessages
from bot.services.event_queue import MessageCreated, MessageEdited, MessagesDeleted
from bot.services.queries import statistics
from bot.types import MessageRecord
from tests.harness import AUTHOR_ID, CHANNEL, GUILD_ID, OTHER_CHANNEL, create_model_set


async def import_contents(harness, *contents, channel=CHANNEL):
    files = []
    for index, content in enumerate(contents):
        path = harness.directory.parent / f"file{index}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        files.append(ImportFile(path, path.name))
    return await harness.import_stream(
        read_files(files, None, harness.services.ingestion.command_pattern), channel
    )


def format_json_record(text, message_key):
    return json.dumps({"content": text, "id": str(message_key), "author": str(AUTHOR_ID)}) + "\n"


async def test_duplicate_lines_count_within_file_but_not_across_files(harness):
    progress = await import_contents(
        harness, "ha ha\nhello\nha ha\n?play x\n", "ha ha\r\nha ha\r\nha ha\r\nhello\r\n"
    )
    assert (progress.read_count, progress.learned_count) == (8, 4)
    assert progress.skipped_counts == {"already learned": 3, "bot commands": 1}


def test_message_keys_are_independent_of_chunk_boundaries():
    records = [MessageRecord(f"line {index % 7}") for index in range(100)]
    assigner = MessageKeyAssigner()
    chunked_keys = [
        message_key
        for start_index in range(0, 100, 9)
        for message_key in assigner.assign_keys(records[start_index : start_index + 9])
    ]
    assert chunked_keys == MessageKeyAssigner().assign_keys(records)
    assert len(set(chunked_keys)) == 100
    assert max(chunked_keys) < 0


async def test_invalid_last_file_prevents_all_ingestion(harness):
    valid_lines = '{"content": "fine"}\n' * (reader_process._MAX_CHUNK_MESSAGES + 1)
    assert (
        "file1"
        in (
            await import_contents(harness, "a good file\n", valid_lines + '{"content": "cut sh')
        ).error
    )
    assert (await harness.dump_tables())["token_texts"] == []
    assert (await import_contents(harness, "a good file\n")).learned_count == 1


async def test_read_error_shows_file_name_instead_of_host_path(harness, tmp_path):
    files = [ImportFile(tmp_path / "missing-upload", "chat.txt")]
    batch_stream = read_files(files, 1000, harness.services.ingestion.command_pattern)
    with pytest.raises(FileError, match=r"chat\.txt") as raised:
        await anext(batch_stream)
    assert raised.value.code == "file_unreadable"
    assert str(tmp_path) not in str(raised.value)


async def test_discord_message_replaces_imported_record_but_not_conversely(harness):
    (learned_id,), later_id = harness.post_messages("really said"), harness.create_message_id()
    await harness.wait_until_idle()
    await import_contents(
        harness, format_json_record("forged", learned_id) + format_json_record("claimed", later_id)
    )
    assert b"claimed" in (await harness.dump_tables())["token_texts"]
    harness.services.ingestion.enqueue_event(
        MessageCreated(CHANNEL, MessageRecord("truth", later_id, AUTHOR_ID))
    )
    assert (await harness.dump_tables())["token_texts"] == [b"really", b"said", b"truth"]


async def test_imported_ids_apply_to_deletes_and_member_erasure(harness):
    keys = [harness.create_message_id() for _ in range(2)]
    await import_contents(
        harness, format_json_record("first", keys[0]) + format_json_record("second", keys[1])
    )
    harness.services.ingestion.enqueue_event(MessagesDeleted(GUILD_ID, keys[:1]))
    assert (await harness.dump_tables())["token_texts"] == [b"second"]
    assert (
        await harness.services.erasure.erase_messages(EraseMemberMessages(CHANNEL, AUTHOR_ID)) == 1
    )


async def test_export_round_trip_preserves_transition_counts(cipher_harness, tmp_path):
    harness = cipher_harness
    harness.post_messages(
        "**?play** is a command. `> not a quote`", "||x||# not a heading", "うちの猫が好きです😀"
    )
    harness.post_messages("try </markov say:123> now", "same", "same")
    await harness.import_text("no id\nno id")
    with (tmp_path / "export").open("wb") as output_file:
        assert await harness.services.models.export_messages(CHANNEL, output_file) == 8
    exported = (tmp_path / "export").read_bytes()
    assert (await import_contents(harness, exported)).learned_count == 0
    await import_contents(harness, exported, channel=OTHER_CHANNEL)
    transitions = (await harness.dump_tables())["transitions"]
    original_counts, imported_counts = (
        {pair[1:]: count for pair, count in transitions.items() if pair[0] == channel.id}
        for channel in (CHANNEL, OTHER_CHANNEL)
    )
    assert original_counts == imported_counts
    assert (
        await harness.services.snapshots.query_snapshot(
            create_model_set(OTHER_CHANNEL), statistics.get_model_statistics
        )
    ).message_count == 8


async def test_edit_erases_imported_copy_in_other_channel(harness):
    (message_key,) = harness.post_messages("regret")
    await import_contents(harness, format_json_record("regret", message_key), channel=OTHER_CHANNEL)
    harness.services.ingestion.enqueue_event(
        MessageEdited(CHANNEL, MessageRecord("better", message_key, AUTHOR_ID, edited_at_ms=1))
    )
    assert (await harness.dump_tables())["token_texts"] == [b"better"]


async def test_text_import_omits_multiline_spoiler_and_code_block(harness):
    await harness.import_text("shown ||hidden\ntoo||\n```\ncode\n```")
    assert (await harness.dump_tables())["token_texts"] == [b"shown"]
