"""Tests that erased text is removed from disk, and excluded from output until then."""

import asyncio
import json
import re
import sqlite3
import threading
from contextlib import closing
from functools import partial
from random import Random

import pytest

from bot.errors import UserError
from bot.imports.file_reader import ImportFile, read_files
from bot.services.blocklist import Blocklist
from bot.services.erasures import BlockEntries, ErasePhraseMessages, OptOutMember, ResetModels
from bot.services.event_queue import MessageCreated, MessageEdited, MessagesDeleted
from bot.services.generation.pipeline import GenerationRequest
from bot.services.queries import statistics, transition_tree
from bot.services.rule_changes import OptInMember, SetImitationConsent
from bot.storage import guilds, index_writer, pending_deletes
from bot.types import ChannelLocation, GuildScope, MessageRecord
from tests.harness import (
    AUTHOR_ID,
    CHANNEL,
    GUILD_ID,
    OTHER_CHANNEL,
    create_model_set,
    generate_messages,
)


async def get_error_code(request):
    """Await `request`, and return the code of the `UserError` that it must raise."""
    with pytest.raises(UserError) as raised:
        await request
    return raised.value.code


async def imitate_author(harness, requester_id):
    request = GenerationRequest(
        create_model_set(), imitated_member_ids=(AUTHOR_ID,), requester_id=requester_id
    )
    return await harness.services.generation.generate_sentence(CHANNEL, request)


async def erase_blocked_phrase(harness, phrase):
    erasure = BlockEntries(GuildScope(GUILD_ID), Blocklist.from_texts([phrase]))
    return await harness.services.erasure.erase_messages(erasure)


async def test_erasure_removes_words_from_disk_with_concurrent_writes_and_open_reader(harness):
    rng = Random(4)
    words = [f"q{number}z{'x' * rng.randrange(9)}" for number in range(100_000)]
    rng.shuffle(words)
    messages = [words[index : index + 10] for index in range(0, len(words), 10)]
    deleted_indexes = set(rng.sample(range(len(messages)), 500))
    with closing(sqlite3.connect(harness.database.path, isolation_level=None)) as reader:
        message_ids = []
        for index, message in enumerate(messages):
            message_ids += harness.post_messages(
                " ".join(message), author_id=AUTHOR_ID + (index in deleted_indexes and index % 2)
            )
            if index % 250 == 0:
                texts = generate_messages(rng, 20, 5000)
                churn_ids = harness.post_messages(*texts, channel=OTHER_CHANNEL)
                harness.services.ingestion.enqueue_event(MessagesDeleted(GUILD_ID, churn_ids[::2]))
                await harness.wait_until_idle()
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM messages").fetchone()
        await harness.services.erasure.erase_messages(OptOutMember(AUTHOR_ID + 1))
        for index in deleted_indexes:
            harness.services.ingestion.enqueue_event(
                MessagesDeleted(GUILD_ID, [message_ids[index]] * (index % 2 == 0))
            )
            harness.post_messages(f"churn{index} more{index}")
            if index % 20 == 0:
                await harness.wait_until_idle()
        await harness.wait_until_idle()
        assert not await harness.database.truncate_wal()
        reader.execute("COMMIT")
        assert await harness.database.truncate_wal()
        stored_stems = set(re.findall(rb"q\d+z", harness.read_database_files()))
    stems = [{word.rstrip("x").encode() for word in message} for message in messages]
    assert stored_stems == set().union(
        *(
            message_stems
            for index, message_stems in enumerate(stems)
            if index not in deleted_indexes
        )
    )


async def test_shutdown_removes_erased_text_from_wal_with_other_connection_open(harness):
    (message_id,) = harness.post_messages("Zanzibar! is far")
    await harness.wait_until_idle()
    assert b"Zanzibar" in harness.read_database_files()
    # SQLite truncates the WAL automatically only when the last connection closes.
    with closing(sqlite3.connect(harness.database.path)) as other_connection:
        other_connection.execute("SELECT count(*) FROM messages").fetchall()
        harness.services.ingestion.enqueue_event(MessagesDeleted(GUILD_ID, [message_id]))
        await harness.restart()
        assert b"zanzibar" not in harness.read_database_files().lower()


async def test_exclusion_rule_omits_phrase_text(harness):
    harness.post_messages("my zanzibar plan")
    await harness.wait_until_idle()
    assert b"zanzibar" in harness.read_database_files()
    assert (
        await harness.services.erasure.erase_messages(ErasePhraseMessages(CHANNEL, "Zanzibar")) == 1
    )
    await harness.restart()
    assert b"zanzibar" not in harness.read_database_files().lower()
    assert (await harness.import_text("to zanzibar we go")).skipped_counts == {"forgotten": 1}


async def interrupt_erasure(harness, monkeypatch):
    """Simulate a crash while the nine messages of an opt-out are pending deletion."""
    monkeypatch.setattr(pending_deletes, "_MAX_STEP_MESSAGES", 2)
    harness.post_messages(*(f"secret number {number} is something" for number in range(9)))
    harness.post_messages("something is public", author_id=AUTHOR_ID + 1)
    await harness.wait_until_idle()
    with monkeypatch.context() as patch:
        patch.setattr(pending_deletes, "get_pending_guild_ids", lambda connection: [])
        assert await harness.services.erasure.erase_messages(OptOutMember(AUTHOR_ID)) == 9
        await harness.restart()
    assert await harness.database.run_read(pending_deletes.get_pending_guild_ids) == [GUILD_ID]


async def test_output_excludes_messages_pending_deletion(cipher_harness, monkeypatch):
    harness = cipher_harness
    await interrupt_erasure(harness, monkeypatch)
    query = partial(harness.services.snapshots.query_snapshot, create_model_set())
    texts = (
        await harness.generate_texts(20)
        + await harness.generate_texts(5, "is")
        + await harness.generate_texts(5, "secret number", "reply")
    )
    assert set(texts) == {"something is public"}
    model_statistics = await query(statistics.get_model_statistics)
    assert model_statistics.message_count == 1
    assert (
        {"something"}
        <= {word for word, _ in model_statistics.top_words}
        <= {"something", "is", "public"}
    )
    assert await query(statistics.get_successors, "is") == ([("public", 1, 1.0)], 1)
    assert await query(statistics.complete_prefix, "s", 25) == ["something"]
    assert (await query(statistics.explain_sentence, "is something")).probability == 0
    assert (await query(statistics.explain_sentence, "is public")).probability == 1
    tree_text = str(await query(transition_tree.build_transition_tree, "something"))
    assert "public" in tree_text and "secret" not in tree_text
    for prompt_text, mode in (("secret", "about"), ("secrets", "about"), ("secret", "start")):
        assert await get_error_code(harness.generate_sentence(prompt_text, mode)) == "unknown_word"
    assert await get_error_code(imitate_author(harness, AUTHOR_ID)) == "no_messages_by_member"
    assert await harness.database.run_read(pending_deletes.get_pending_guild_ids) == [GUILD_ID]


async def test_pending_deletion_resumes_after_restart(cipher_harness, monkeypatch):
    await interrupt_erasure(cipher_harness, monkeypatch)
    assert await cipher_harness.get_token_texts() == [b"is", b"public", b"something"]


async def test_small_erasure_completes_while_other_guild_has_pending_deletes(harness, monkeypatch):
    await interrupt_erasure(harness, monkeypatch)
    monkeypatch.setattr(pending_deletes, "get_pending_guild_ids", lambda connection: [])
    harness.post_messages(
        "quokka", channel=ChannelLocation(21, GUILD_ID + 1), author_id=AUTHOR_ID + 2
    )
    assert b"quokka" in await harness.get_token_texts()
    await harness.services.erasure.erase_messages(OptOutMember(AUTHOR_ID + 2))
    assert b"quokka" not in await harness.get_token_texts()


async def test_queries_fail_while_delete_is_blocked_by_write_lock(harness):
    (message_id,) = harness.post_messages("regretted words")
    await harness.wait_until_idle()
    assert (await harness.generate_sentence()).text == "regretted words"
    with closing(sqlite3.connect(harness.database.path, isolation_level=None)) as other_connection:
        other_connection.execute("BEGIN IMMEDIATE")
        harness.services.ingestion.enqueue_event(MessagesDeleted(GUILD_ID, [message_id]))
        assert await get_error_code(harness.generate_sentence()) == "deletion_pending"
        query = harness.services.snapshots.query_snapshot(
            create_model_set(), statistics.get_model_statistics
        )
        assert await get_error_code(query) == "deletion_pending"
    await harness.wait_until_idle()
    assert await get_error_code(harness.generate_sentence()) == "empty_model"


async def test_opt_out_revokes_imitation_consent(harness):
    await harness.services.rules.apply_change(SetImitationConsent(AUTHOR_ID, is_allowed=True))
    harness.post_messages("here I am")
    assert (await imitate_author(harness, AUTHOR_ID + 1)).text == "here I am"
    await harness.services.erasure.erase_messages(OptOutMember(AUTHOR_ID))
    await harness.services.rules.apply_change(OptInMember(AUTHOR_ID))
    harness.post_messages("here I am again")
    assert await get_error_code(imitate_author(harness, AUTHOR_ID + 1)) == "imitation_not_allowed"


async def test_guild_reset_excludes_older_messages_in_channel_without_model(harness):
    await harness.database.run_durable_transaction(
        guilds.record_arrival, GUILD_ID, 1, harness.create_message_id()
    )
    missed_record = MessageRecord("said before the reset", harness.create_message_id(), AUTHOR_ID)
    harness.create_message_id()
    await harness.services.erasure.erase_messages(ResetModels(GuildScope(GUILD_ID)))
    harness.services.ingestion.enqueue_event(MessageCreated(CHANNEL, missed_record))
    harness.post_messages("afterwards")
    assert await harness.get_token_texts() == [b"afterwards"]


async def import_message(harness, message_id, text):
    """Import a file that has `text` with the id `message_id` into `OTHER_CHANNEL`."""
    (path := harness.directory / "export.jsonl").write_text(
        json.dumps({"id": message_id, "content": text})
    )
    batch_stream = read_files(
        [ImportFile(path, path.name)], None, harness.services.ingestion.command_pattern
    )
    await harness.import_stream(batch_stream, OTHER_CHANNEL)
    assert (await harness.generate_sentence(channel=OTHER_CHANNEL)).text == text


async def test_edit_erases_imported_copies_without_stored_original(harness):
    await import_message(harness, message_id := harness.create_message_id(), "regretted words")
    harness.services.ingestion.enqueue_event(
        MessageEdited(CHANNEL, MessageRecord("better words", message_id, AUTHOR_ID, edited_at_ms=1))
    )
    assert await harness.get_token_texts() == []


async def test_history_import_of_edit_erases_imported_copies(harness):
    (message_id,) = harness.post_messages("regretted words")
    await import_message(harness, message_id, "regretted words")
    await harness.import_history(
        [MessageRecord("better words", message_id, AUTHOR_ID, edited_at_ms=1)]
    )
    assert await harness.get_token_texts() == [b"better", b"words"]


async def test_cancelled_import_leaves_no_open_transaction(harness, monkeypatch):
    write_started, write_released = threading.Event(), threading.Event()
    add_messages = index_writer.add_messages

    def add_after_release(*args):
        write_started.set()
        write_released.wait(20)
        return add_messages(*args)

    monkeypatch.setattr(index_writer, "add_messages", add_after_release)
    import_task = asyncio.create_task(
        harness.import_text("\n".join(generate_messages(Random(1), 2000)))
    )
    assert await asyncio.to_thread(write_started.wait, 20)
    assert import_task.cancel()
    write_released.set()
    await asyncio.wait([import_task])
    harness.post_messages("still learning here", channel=OTHER_CHANNEL)
    assert (await harness.generate_sentence(channel=OTHER_CHANNEL)).text == "still learning here"
    assert await harness.services.maintenance.check_integrity() == []


@pytest.mark.parametrize(
    ("phrase", "matching_text", "other_text"),
    [
        ("cafe", "the CAFÉ is shut", "the cafeteria is shut"),
        ("Café", "a cafe\u0301, really", "a safe, really"),
        ("bad", "so b\u200bad", "a badge"),
        ("bad", "good/bad or ｂａｄ", "baden town"),
        ("bad word", "a Bad, WORD here", "a word bad here"),
        ("猫", "うちの猫が好きです", "うちの犬が好きです"),
        ("が好き", "うちの猫が好きです", "猫は好きです"),
        ("Don", "ask Don's dog", "I don’t know"),
        ("c++", "I write C++, badly", "vitamin c helps"),
        ("50", "about 50, then", "it costs 3.50 now"),
        ("👍🏿", "nice 👍🏿", "nice 👍🏻"),
        ("🍆", "nice🍆", "nice🍎"),
        ("100%_", "a 100 times", "a 1000 times"),
    ],
)
async def test_block_matches_whole_terms_only(harness, phrase, matching_text, other_text):
    harness.post_messages(matching_text, other_text)
    assert await erase_blocked_phrase(harness, phrase) == 1
    harness.post_messages(matching_text)
    assert set(await harness.generate_texts(5)) == {other_text}


async def test_block_filters_phrase_formed_by_crossover(harness):
    harness.post_messages("they paint it red hot like a stove", "we all love hot dogs on a stick")
    assert any("red hot dogs" in text for text in await harness.generate_texts(50))
    assert await erase_blocked_phrase(harness, "red hot dogs") == 0
    assert not any("red hot dogs" in text for text in await harness.generate_texts(200))


async def test_generation_fails_when_all_candidates_mention_opted_out_member(harness):
    mention = f"<@{AUTHOR_ID + 1}>"
    harness.post_messages(f"hello {mention}")
    assert (await harness.generate_sentence(mention)).text == f"hello {mention}"
    await harness.services.erasure.erase_messages(OptOutMember(AUTHOR_ID + 1))
    assert (await harness.generate_sentence()).text == "hello"
    assert await get_error_code(harness.generate_sentence(mention)) == "all_candidates_filtered"
