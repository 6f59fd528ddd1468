"""Records the source messages and the requester of each posted sentence, for `why`."""

from collections.abc import Iterable

from bot.clock import DAY, Clock
from bot.storage import posted_sentences
from bot.storage.database import Database
from bot.storage.messages import MessageOrigin
from bot.storage.posted_sentences import PostedSentence as PostedSentence
from bot.storage.posted_sentences import SourceKey
from bot.types import ChannelLocation

RETENTION_DAYS = 30


class SentenceLog:
    """Buffers records until `flush`, so that posting a sentence needs no write transaction."""

    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock
        self._buffer: dict[int, PostedSentence] = {}

    def record_sentence(
        self,
        channel: ChannelLocation,
        message_id: int,
        requester_id: int,
        sources: Iterable[MessageOrigin],
    ) -> None:
        """Record the sentence `message_id`. `requester_id` is 0 for an unsolicited reply."""
        source_keys = [SourceKey(source.channel.id, source.message_key) for source in sources]
        self._buffer[message_id] = PostedSentence(
            message_id, channel.guild_id, channel.posted_channel_id, requester_id, source_keys
        )

    async def get_sentence(self, message_id: int) -> PostedSentence | None:
        """Return the record of `message_id`, or None if it is no sentence or has expired."""
        if message_id < self._oldest_retained_id:
            return None
        return self._buffer.get(message_id) or await self._database.run_read(
            posted_sentences.get_sentence, message_id
        )

    async def get_last_sentence(self, channel: ChannelLocation) -> PostedSentence | None:
        """Return the record of the newest sentence in `channel`, or None."""
        channel_id = channel.posted_channel_id
        buffered_ids = [
            row.message_id for row in self._buffer.values() if row.channel_id == channel_id
        ]
        stored_id = await self._database.run_read(posted_sentences.get_last_sentence_id, channel_id)
        return await self.get_sentence(max([stored_id, *buffered_ids]))

    async def flush(self) -> None:
        """Write the buffered records. They stay buffered if the transaction fails."""
        if sentences := list(self._buffer.values()):
            await self._database.run_transaction(posted_sentences.insert_sentences, sentences)
            for sentence in sentences:
                self._buffer.pop(sentence.message_id, None)

    async def delete_expired(self) -> None:
        """Delete the records that are older than `RETENTION_DAYS`."""
        await self._database.run_transaction(
            posted_sentences.delete_sentences_before, self._oldest_retained_id
        )

    @property
    def _oldest_retained_id(self) -> int:
        return self._clock.get_current_time() - RETENTION_DAYS * DAY
