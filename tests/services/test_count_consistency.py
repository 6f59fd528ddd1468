"""Model-based tests: after any operations, the tables equal a rebuild from retained messages."""

import asyncio
import re
import tempfile
from dataclasses import dataclass, field, replace
from datetime import timedelta
from math import inf
from pathlib import Path
from random import Random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bot.clock import DAY
from bot.services.blocklist import Blocklist
from bot.services.erasures import (
    BlockEntries,
    EraseChannel,
    EraseMemberMessages,
    ErasePhraseMessages,
    OptOutMember,
    ResetModels,
    RevertImport,
)
from bot.services.event_queue import MessageCreated, MessageEdited, MessagesDeleted
from bot.services.ingest_rules import IngestOutcome
from bot.services.rule_changes import OptInMember, UnblockEntries
from bot.storage import index_writer, pending_deletes
from bot.types import ChannelLocation, GuildScope, MessageRecord
from tests.harness import AUTHOR_ID, CHANNEL, GUILD_ID, OTHER_CHANNEL, ServiceHarness

GUILD = GuildScope(GUILD_ID)
OTHER_GUILD_CHANNEL = ChannelLocation(21, GUILD_ID + 1)
THREAD = CHANNEL._replace(thread_id=99)
CHANNELS = [CHANNEL, THREAD, OTHER_CHANNEL, OTHER_GUILD_CHANNEL]
AUTHOR_IDS = [AUTHOR_ID, AUTHOR_ID + 1, AUTHOR_ID + 2]
WORDS = ["the", "The", "cat", "cat,", "dog.", "Dog", "sat", "on", "mat!", "é", "a", "red", ":)"]
PHRASES = ["dog", "the cat", "red", "sat on"]


@dataclass
class ReferenceMessage:
    """A message in the reference model. `message_id` is 0 for imported text."""

    channel: ChannelLocation
    text: str
    message_id: int = 0
    author_id: int = 0
    import_id: int = 0
    edited_at_ms: int = 0

    def to_record(self):
        return MessageRecord(self.text, self.message_id, self.author_id, self.edited_at_ms)

    def contains_phrase(self, phrase):
        return f" {phrase} " in f" {' '.join(re.findall(r'[a-zé]+', self.text.lower()))} "

    def matches_rule(self, channel_id, author_id, phrase):
        return self.channel.id == channel_id and (
            self.contains_phrase(phrase) if phrase else self.author_id == author_id
        )


@dataclass
class ReferenceModel:
    """Applies random operations to `harness`, and independently computes `expected_messages`."""

    harness: ServiceHarness
    rng: Random
    expected_messages: list = field(default_factory=list)
    discord_messages: dict = field(default_factory=dict)
    opt_out_cutoffs: dict = field(default_factory=dict)
    blocked_phrases: set = field(default_factory=set)
    exclusion_rules: list = field(default_factory=list)

    @property
    def services(self):
        return self.harness.services

    def generate_text(self):
        words = self.rng.choices(WORDS, k=self.rng.randint(1, 7))
        unique_word = f"only{self.harness.create_message_id()}"
        return " ".join([*words, unique_word][: self.rng.randint(1, 9)])

    def is_blocked(self, message):
        return message.channel.guild_id == GUILD_ID and any(
            map(message.contains_phrase, self.blocked_phrases)
        )

    def remove_expected(self, predicate):
        self.expected_messages = [
            message for message in self.expected_messages if not predicate(message)
        ]

    def add_expected(self, message):
        """Add `message` to `expected_messages`, unless a rule rejects it."""
        is_opted_out = message.message_id < self.opt_out_cutoffs.get(message.author_id, -1)
        is_excluded = any(
            message.message_id < cutoff and message.matches_rule(channel_id, author_id, phrase)
            for channel_id, author_id, phrase, cutoff in self.exclusion_rules
        )
        if not (is_opted_out or is_excluded or self.is_blocked(message)):
            self.expected_messages.append(message)

    async def post_messages(self):
        for _ in range(self.rng.randint(1, 8)):
            channel, author_id = self.rng.choice(CHANNELS), self.rng.choice(AUTHOR_IDS)
            text = self.generate_text()
            (message_id,) = self.harness.post_messages(text, channel=channel, author_id=author_id)
            message = ReferenceMessage(channel, text, message_id, author_id)
            self.discord_messages[message_id] = message
            self.add_expected(replace(message))

    async def edit_message(self):
        if self.discord_messages:
            edited = self.rng.choice(list(self.discord_messages.values()))
            edited.text, edited.edited_at_ms = self.generate_text(), edited.edited_at_ms + 1
            self.services.ingestion.enqueue_event(MessageEdited(edited.channel, edited.to_record()))
            for message in self.expected_messages.copy():
                if message.message_id == edited.message_id:
                    self.expected_messages.remove(message)
                    self.add_expected(replace(message, text=edited.text))

    async def delete_messages(self):
        deleted_count = min(len(self.discord_messages), 2)
        deleted_ids = self.rng.sample(list(self.discord_messages), deleted_count)
        for message_id in deleted_ids:
            guild_id = self.discord_messages.pop(message_id).channel.guild_id
            self.services.ingestion.enqueue_event(MessagesDeleted(guild_id, [message_id]))
        self.remove_expected(lambda message: message.message_id in deleted_ids)

    async def import_text(self):
        await self.harness.wait_until_idle()
        channel = self.rng.choice([CHANNEL, OTHER_GUILD_CHANNEL])
        lines = [f"{self.generate_text()} line{self.harness.create_message_id()}" for _ in range(5)]
        lines.append(lines[0])
        await self.harness.import_text("\n".join(lines), channel)
        for line in lines:
            self.add_expected(
                ReferenceMessage(channel, line, import_id=self.services.clock.get_current_time())
            )

    async def import_history(self):
        await self.harness.wait_until_idle()
        channel = self.rng.choice(CHANNELS)
        page = [message for message in self.discord_messages.values() if message.channel == channel]
        await self.harness.import_history([message.to_record() for message in page], channel)
        stored_ids = {message.message_id for message in self.expected_messages}
        for message in page:
            if message.message_id not in stored_ids:
                self.add_expected(
                    replace(message, import_id=self.services.clock.get_current_time())
                )

    async def revert_import(self):
        await self.harness.wait_until_idle()
        channel = self.rng.choice([CHANNEL, OTHER_GUILD_CHANNEL])
        import_ids = [
            message.import_id
            for message in self.expected_messages
            if message.channel.id == channel.id and message.import_id
        ]
        if import_ids:
            import_id = await self.services.models.get_latest_import_id(channel)
            await self.services.erasure.erase_messages(RevertImport(channel, import_id))
            self.remove_expected(
                lambda message: (
                    message.channel.id == channel.id and message.import_id == max(import_ids)
                )
            )

    async def reset_models(self):
        scope = self.rng.choice([GUILD, CHANNEL, OTHER_CHANNEL])
        channel_ids = [CHANNEL.id, OTHER_CHANNEL.id] if scope is GUILD else [scope.id]
        await self.services.erasure.erase_messages(ResetModels(scope))
        self.remove_expected(lambda message: message.channel.id in channel_ids)
        self.exclusion_rules = [rule for rule in self.exclusion_rules if rule[0] not in channel_ids]

    async def toggle_opt_out(self):
        await self.harness.wait_until_idle()
        author_id, now = self.rng.choice(AUTHOR_IDS), self.harness.create_message_id()
        if self.opt_out_cutoffs.get(author_id) == inf:
            assert await self.services.rules.apply_change(OptInMember(author_id))
            self.opt_out_cutoffs[author_id] = now
        else:
            await self.services.erasure.erase_messages(OptOutMember(author_id))
            self.opt_out_cutoffs[author_id] = inf
            self.remove_expected(lambda message: message.author_id == author_id)

    async def add_exclusion_rule(self):
        channel = self.rng.choice(CHANNELS)
        author_id, phrase = self.rng.choice([(AUTHOR_ID, ""), *((0, text) for text in PHRASES)])
        cutoff = self.harness.create_message_id()
        self.exclusion_rules.append((channel.id, author_id, phrase, cutoff))
        await self.services.erasure.erase_messages(
            ErasePhraseMessages(channel, phrase)
            if phrase
            else EraseMemberMessages(channel, author_id)
        )
        self.remove_expected(lambda message: message.matches_rule(channel.id, author_id, phrase))

    async def toggle_block(self):
        phrase = self.rng.choice(PHRASES)
        entries = Blocklist.from_texts([phrase])
        self.blocked_phrases ^= {phrase}
        if phrase in self.blocked_phrases:
            await self.services.erasure.erase_messages(BlockEntries(GUILD, entries))
            self.remove_expected(self.is_blocked)
        else:
            assert not await self.services.rules.apply_change(UnblockEntries(GUILD, entries))

    async def expire_messages(self):
        await self.harness.wait_until_idle()
        self.harness.time += timedelta(hours=15)
        await self.services.settings.set_value(CHANNEL, "keep_days", 1)
        await self.services.maintenance.enforce_retention(lambda _guild_id: True)
        await self.services.settings.set_value(CHANNEL, "keep_days", 0)
        cutoff = self.services.clock.get_current_time() - DAY
        self.remove_expected(
            lambda message: (
                message.channel.id == CHANNEL.id
                and (message.message_id or message.import_id) < cutoff
            )
        )

    async def delete_thread(self):
        await self.services.erasure.erase_messages(EraseChannel(GUILD, THREAD.thread_id))
        self.remove_expected(lambda message: message.channel == THREAD)
        self.discord_messages = {
            message_id: message
            for message_id, message in self.discord_messages.items()
            if message.channel != THREAD
        }

    async def restart_application(self):
        await self.harness.restart()


OPERATION_NAMES = [
    *["post_messages"] * 8,
    *["edit_message"] * 3,
    *["delete_messages", "import_history"] * 2,
    "import_text",
    "revert_import",
    "reset_models",
    "toggle_opt_out",
    "add_exclusion_rule",
    "toggle_block",
    "expire_messages",
    "delete_thread",
    "restart_application",
]


async def assert_tables_equal_rebuild(model, directory):
    """Ingest the expected messages of `model` into a new database, and compare the tables."""
    async with ServiceHarness(directory) as rebuilt:
        for phrase in model.blocked_phrases:
            await rebuilt.services.erasure.erase_messages(
                BlockEntries(GUILD, Blocklist.from_texts([phrase]))
            )
        for message in model.expected_messages:
            rebuilt.post_messages(message.text, channel=message.channel)
        expected_tables = await rebuilt.dump_tables()
    assert bool(expected_tables["transitions"]) == bool(model.expected_messages)
    assert await model.harness.dump_tables() == expected_tables
    assert await model.harness.services.maintenance.check_integrity() == []


@pytest.fixture
def small_steps(monkeypatch):
    """Make a small model span several segments and deletion steps."""
    monkeypatch.setattr(index_writer, "MAX_SEGMENT_MESSAGES", 7)
    monkeypatch.setattr(pending_deletes, "_MAX_STEP_MESSAGES", 2)


@pytest.mark.parametrize("random_seed", range(8))
async def test_tables_equal_rebuild_after_long_operation_sequence(
    cipher_harness, small_steps, random_seed, tmp_path
):
    model = ReferenceModel(cipher_harness, Random(random_seed))
    for step in range(120):
        await getattr(model, model.rng.choice(OPERATION_NAMES))()
        if step % 40 == 39:
            await assert_tables_equal_rebuild(model, tmp_path / f"rebuilt{step}")


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(OPERATION_NAMES), min_size=5, max_size=25), st.integers(0, 99))
def test_tables_equal_rebuild_after_short_operation_sequence(
    small_steps, operation_names, random_seed
):
    """Use Hypothesis, so that a failure shrinks to a minimal sequence of operations."""

    async def run_operations(directory):
        async with ServiceHarness(directory / "actual") as harness:
            model = ReferenceModel(harness, Random(random_seed))
            for operation_name in ["post_messages", *operation_names]:
                await getattr(model, operation_name)()
            await assert_tables_equal_rebuild(model, directory / "rebuilt")

    with tempfile.TemporaryDirectory() as directory:
        asyncio.run(run_operations(Path(directory)))


async def test_ingestion_is_idempotent(cipher_harness):
    (message_id,) = cipher_harness.post_messages("one two three")
    expected_tables = await cipher_harness.dump_tables()
    cipher_harness.services.ingestion.enqueue_event(
        MessageCreated(CHANNEL, MessageRecord("one two three", message_id, AUTHOR_ID))
    )
    assert await cipher_harness.dump_tables() == expected_tables
    assert expected_tables["transitions"][CHANNEL.id, b"one", b"two"] == 1


async def test_ingestion_skips_message_with_delete_tombstone(cipher_harness):
    ingestion = cipher_harness.services.ingestion
    deleted_id, control_id = cipher_harness.create_message_id(), cipher_harness.create_message_id()
    ingestion.enqueue_event(MessagesDeleted(GUILD_ID, [deleted_id]))
    await cipher_harness.wait_until_idle()

    for text, message_id in (("deleted", deleted_id), ("control", control_id)):
        ingestion.enqueue_event(MessageCreated(CHANNEL, MessageRecord(text, message_id, AUTHOR_ID)))

    assert await cipher_harness.get_token_texts() == [b"control"]


async def test_history_import_skips_message_older_than_edit_tombstone(harness):
    edited_id, control_id = harness.create_message_id(), harness.create_message_id()
    edit = MessageRecord("new", edited_id, AUTHOR_ID, edited_at_ms=5)
    harness.services.ingestion.enqueue_event(MessageEdited(CHANNEL, edit))
    await harness.wait_until_idle()

    progress = await harness.import_history(
        [
            MessageRecord("old", edited_id, AUTHOR_ID),
            MessageRecord("control", control_id, AUTHOR_ID),
        ]
    )

    assert progress.outcome_counts == {IngestOutcome.OUTDATED: 1, IngestOutcome.LEARNED: 1}
    assert await harness.get_token_texts() == [b"control"]
