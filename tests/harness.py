"""Test harness that runs the services on a real database file, without Discord."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from random import Random

from bot.app import Application
from bot.clock import Clock
from bot.config import Config
from bot.imports.file_reader import read_text
from bot.imports.import_service import HistoryRange
from bot.imports.progress import ProgressReporter
from bot.markov.sentence_generator import GenerationOptions
from bot.reconciliation.history import HistoryClient, HistoryPage
from bot.services.event_queue import MessageCreated
from bot.services.generation.pipeline import GenerationRequest
from bot.services.snapshot import ModelSet
from bot.types import ChannelLocation, GuildScope, MessageRecord

GUILD_ID = 1 << 40
CHANNEL = ChannelLocation(11, GUILD_ID)
OTHER_CHANNEL = ChannelLocation(12, GUILD_ID)
AUTHOR_ID = 10**17


class RecordingReporter(ProgressReporter):
    """A reporter that stores the final progress of an import."""

    async def finish_progress(self, progress):
        self.progress = progress


class FakeHistoryClient(HistoryClient):
    """A client that returns `records` as the history of every channel."""

    def __init__(self, records):
        self.records = sorted(records, key=lambda record: record.id, reverse=True)

    async def fetch_page(self, channel, before_id, limit):
        records = [record for record in self.records if not before_id or record.id < before_id]
        return HistoryPage(records[:limit], [])

    async def fetch_message(self, channel, message_id):
        return next((record for record in self.records if record.id == message_id), None)


class ServiceHarness:
    """An `Application` with a seeded RNG and a fake clock, which returns `time`."""

    def __init__(self, directory, key="", **config):
        self.directory, self.config = directory, {"key": key, "other_prefixes": ("?",), **config}
        self.time = datetime(2026, 1, 1, tzinfo=UTC)
        self.rng = Random(1)

    async def __aenter__(self):
        clock = Clock(lambda: self.time)
        config = Config(database=self.directory / "markov.db", **self.config)
        self.application = await Application(config, self.rng, clock).__aenter__()
        self.services, self.database = self.application.services, self.application._database
        return self

    async def __aexit__(self, *_):
        await self.application.__aexit__()

    async def restart(self):
        await self.__aexit__()
        await self.__aenter__()

    def create_message_id(self):
        self.time += timedelta(seconds=1)
        self.services.clock.observe_id(message_id := self.services.clock.get_current_time())
        return message_id

    def post_messages(self, *texts, channel=CHANNEL, author_id=AUTHOR_ID):
        message_ids = [self.create_message_id() for _ in texts]
        for message_id, text in zip(message_ids, texts, strict=True):
            self.services.ingestion.enqueue_event(
                MessageCreated(channel, MessageRecord(text, message_id, author_id))
            )
        return message_ids

    async def import_text(self, text, channel=CHANNEL):
        return await self.import_stream(
            read_text(text, self.services.ingestion.command_pattern), channel
        )

    async def import_stream(self, batch_stream, channel=CHANNEL):
        self.create_message_id()
        await self.application.imports.import_files(
            channel, batch_stream, reporter := RecordingReporter()
        )
        return reporter.progress

    async def import_history(self, records, channel=CHANNEL):
        """Import `records` as the complete history of `channel`, and return the progress."""
        self.create_message_id()
        ranges, reporter = [HistoryRange(channel, include_threads=False)], RecordingReporter()
        await self.application.imports.import_history(
            ranges, channel, FakeHistoryClient(records), reporter
        )
        return reporter.progress

    async def generate_sentence(
        self, prompt_text="", prompt_mode="about", channel=CHANNEL, **options
    ):
        request = GenerationRequest(
            create_model_set(channel), GenerationOptions(**options), prompt_text, prompt_mode
        )
        return await self.services.generation.generate_sentence(channel, request)

    async def generate_texts(self, count, *args, **kwargs):
        return [(await self.generate_sentence(*args, **kwargs)).text for _ in range(count)]

    async def wait_until_idle(self):
        for guild_id in (GUILD_ID, GUILD_ID + 1):
            await self.services.ingestion.wait_for_commit(GuildScope(guild_id), None)
        await self.services.erasure.wait_for_removal()

    async def dump_tables(self):
        """Return all counts and token texts, with word ids decoded to text."""
        await self.wait_until_idle()
        return await self.database.run_read(_dump_tables)

    async def get_token_texts(self):
        """Return the sorted texts of the tokens that are not erased."""
        return (await self.dump_tables())["token_texts"]

    def read_database_files(self):
        return b"".join(path.read_bytes() for path in self.directory.iterdir())


def create_model_set(channel=CHANNEL):
    return ModelSet(channel.guild_id, [channel.id])


def _dump_tables(connection):
    texts = dict(connection.execute("SELECT id, text FROM token_texts")) | {0: b""}
    transitions = Counter()
    for channel_id, word_id, next_word_id, count in connection.execute(
        "SELECT channel_id, word_id, next_word_id, count FROM transitions"
        " LEFT JOIN segments ON segments.id = segment_id LEFT JOIN models ON models.id = model_id"
    ):
        transitions[channel_id, texts[word_id], texts[next_word_id]] += count
    word_counts = connection.execute(
        "SELECT channel_id, word_id, count FROM word_counts LEFT JOIN models ON id = model_id"
    )
    return {
        "transitions": dict(transitions),
        "word_counts": {
            (channel_id, texts[word_id]): count for channel_id, word_id, count in word_counts
        },
        "reference_counts": {
            texts[word_id]: reference_count
            for word_id, reference_count in connection.execute(
                "SELECT id, reference_count FROM lexicon"
            )
        },
        "token_texts": sorted(text for text in texts.values() if text.strip(b"\0")),
    }


def generate_messages(rng, count, vocabulary_size=300):
    """Return `count` synthetic messages with Zipf-distributed word frequencies."""
    words = [f"w{rank}" for rank in range(vocabulary_size)]
    weights = [1 / (rank + 1) for rank in range(vocabulary_size)]
    return [" ".join(rng.choices(words, weights, k=rng.randint(3, 16))) for _ in range(count)]
