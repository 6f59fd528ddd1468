"""Tests that phrase search is exact across snapshots and releases its connection between steps."""

import asyncio
from itertools import count
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.errors import UserError
from bot.services.blocklist import MAX_BLOCK_COUNT, Blocklist
from bot.services.erasures import BlockEntries, OptOutMember, ResetModels
from bot.services.event_queue import MessageEdited, MessagesDeleted
from bot.storage import index_writer, search
from bot.text.phrases import Phrase, PhraseSet
from bot.types import ChannelLocation, GuildScope, MessageRecord
from tests.harness import AUTHOR_ID, CHANNEL, GUILD_ID, OTHER_CHANNEL, generate_messages

OTHER_GUILD_CHANNEL = ChannelLocation(21, GUILD_ID + 1)
TERM_LISTS = st.lists(st.text("ab", min_size=1, max_size=3), min_size=1, max_size=4)


@pytest.fixture
def short_steps(monkeypatch):
    """Make a small model span several segments, pages, batches and snapshots."""
    monkeypatch.setattr(index_writer, "MAX_SEGMENT_MESSAGES", 64)
    monkeypatch.setattr("bot.storage.vocabulary._PAGE_SIZE", 16)
    monkeypatch.setattr(search, "_MESSAGES_PER_STEP", 8)
    monkeypatch.setattr(search, "_POSTINGS_PER_STEP", 200)
    monkeypatch.setattr("bot.services.erasure_service._TIME_SLICE_SECONDS", 0)


def create_block(*entries):
    return BlockEntries(GuildScope(GUILD_ID), Blocklist.from_texts(entries))


def contains_entry(text, entry):
    """Return whether `entry` matches `text`. Both must be lowercase, single-spaced terms."""
    return (f" {entry[:-1]}" if entry.endswith("*") else f" {entry} ") in f" {text} "


async def get_stored_texts(harness):
    await harness.wait_until_idle()

    def read_terms(connection):
        return search.load_search_terms(
            connection,
            [
                document_id
                for (document_id,) in connection.execute("SELECT document_id FROM messages")
            ],
        )

    return sorted(map(" ".join, (await harness.database.run_read(read_terms)).values()))


async def trace_statements(run_on_connection):
    statements = []
    await run_on_connection(lambda connection: connection.set_trace_callback(statements.append))
    return statements


def count_vocabulary_scans(statements):
    return sum("FROM word_counts CROSS JOIN token_texts" in statement for statement in statements)


@given(st.lists(st.tuples(TERM_LISTS, st.sampled_from(["", "*"])), max_size=6), TERM_LISTS)
def test_phrase_set_matches_reference_implementation(phrases, terms):
    entries = [" ".join(phrase_terms) + suffix for phrase_terms, suffix in phrases]
    expected = any(contains_entry(" ".join(terms), entry) for entry in entries)
    assert PhraseSet(map(Phrase.from_text, entries)).matches(terms) == expected


@pytest.mark.parametrize("entry_count", [1, 3, 100])
@pytest.mark.parametrize("random_seed", range(3))
async def test_block_matches_reference_implementation(
    harness, short_steps, entry_count, random_seed
):
    rng = Random(random_seed)
    texts = generate_messages(rng, 300)
    harness.post_messages(*texts[:200])
    harness.post_messages(*texts[200:], channel=OTHER_CHANNEL)
    entries = []
    for words in map(str.split, rng.sample(texts, entry_count)):
        phrase = " ".join(words[: rng.randint(2, 6)]) if rng.random() < 0.8 else max(words)
        entries.append(phrase + rng.choice(["", "*"]))
    expected = [text for text in texts if not any(contains_entry(text, entry) for entry in entries)]
    await harness.wait_until_idle()

    match_count = len(texts) - len(expected)
    assert await harness.services.erasure.count_messages(create_block(*entries)) == match_count > 0
    assert await harness.services.erasure.erase_messages(create_block(*entries)) == match_count
    assert await get_stored_texts(harness) == sorted(expected) != []


async def test_block_includes_changes_committed_after_any_search_step(harness, short_steps):
    """Commit the changes after `step_count` search steps, for every possible `step_count`."""
    harness.post_messages(*generate_messages(Random(1), 70, vocabulary_size=20))
    for step_count in count():
        phrase = f"red{step_count} fox"
        deleted_id, now_clean_id, now_matching_id, _ = harness.post_messages(
            phrase, phrase, "harmless", phrase
        )
        harness.post_messages(phrase, channel=OTHER_CHANNEL)
        await harness.wait_until_idle()
        block = create_block(phrase)
        steps = await harness.database.run_scan(block.prepare)
        is_finished = False
        for _ in range(step_count):
            is_finished = await harness.database.run_scan(
                lambda _connection, steps: next(steps, True), steps
            )

        harness.services.ingestion.enqueue_event(MessagesDeleted(GUILD_ID, [deleted_id]))
        harness.services.ingestion.enqueue_event(
            MessageEdited(CHANNEL, MessageRecord("fixed", now_clean_id, AUTHOR_ID, edited_at_ms=1))
        )
        harness.services.ingestion.enqueue_event(
            MessageEdited(
                CHANNEL, MessageRecord(phrase, now_matching_id, AUTHOR_ID, edited_at_ms=1)
            )
        )
        await harness.services.erasure.erase_messages(ResetModels(OTHER_CHANNEL))
        harness.post_messages(phrase, channel=OTHER_CHANNEL)
        await harness.wait_until_idle()
        await harness.database.run_scan(lambda _connection, steps: list(steps), steps)
        harness.post_messages(phrase)
        await harness.wait_until_idle()

        assert await harness.database.run_durable_transaction(
            block.apply, harness.create_message_id()
        ) == {CHANNEL: 3, OTHER_CHANNEL: 1}
        texts = await get_stored_texts(harness)
        assert phrase not in texts and texts.count("fixed") == step_count + 1
        if is_finished:
            break
    assert step_count > 5


async def test_block_scans_vocabulary_once_outside_write_transaction(harness):
    harness.post_messages(*generate_messages(Random(1), 100))
    await harness.wait_until_idle()
    read_statements = await trace_statements(harness.database.run_scan)
    write_statements = await trace_statements(harness.database.run_durable_transaction)

    entries = [f"w{number}*" for number in range(100, 100 + MAX_BLOCK_COUNT)]
    assert await harness.services.erasure.erase_messages(create_block(*entries)) > 0

    assert (count_vocabulary_scans(read_statements), count_vocabulary_scans(write_statements)) == (
        1,
        0,
    )
    assert len(read_statements) < 100


async def test_block_over_guild_limit_is_rejected_before_search(harness):
    harness.post_messages("some chat")
    await harness.services.erasure.erase_messages(
        create_block(*(f"w{number}" for number in range(MAX_BLOCK_COUNT)))
    )
    read_statements = await trace_statements(harness.database.run_scan)

    for run_erasure in (
        harness.services.erasure.count_messages,
        harness.services.erasure.erase_messages,
    ):
        with pytest.raises(UserError) as raised:
            await run_erasure(create_block("chat"))
        assert raised.value.code == "too_many_blocks"
    assert count_vocabulary_scans(read_statements) == 0

    assert await harness.services.erasure.count_messages(create_block("w1")) == 0
    assert count_vocabulary_scans(read_statements) == 1


async def test_opt_out_in_other_guild_completes_during_search(harness, short_steps):
    harness.post_messages(*generate_messages(Random(1), 1000))
    harness.post_messages("said elsewhere", channel=OTHER_GUILD_CHANNEL, author_id=AUTHOR_ID + 1)
    await harness.wait_until_idle()
    loop, search_started = asyncio.get_running_loop(), asyncio.Event()

    def signal_search_start(_statement):
        loop.call_soon_threadsafe(search_started.set)

    await harness.database.run_scan(
        lambda connection: connection.set_trace_callback(signal_search_start)
    )
    search_started.clear()
    erasure_task = asyncio.create_task(
        harness.services.erasure.erase_messages(create_block("w0 w*"))
    )
    await search_started.wait()

    assert await harness.services.erasure.count_messages(OptOutMember(AUTHOR_ID + 1)) == 1
    assert await harness.services.erasure.erase_messages(OptOutMember(AUTHOR_ID + 1)) == 1
    assert not erasure_task.done()
    assert await erasure_task > 500
