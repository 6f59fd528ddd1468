"""Generates sentences and replies."""

import re
import time
from collections import deque
from dataclasses import replace
from functools import partial
from random import Random

from bot.errors import UserError
from bot.services.event_queue import COMMIT_TIMEOUT_SECONDS, EventQueue
from bot.services.generation import pipeline
from bot.services.generation.pipeline import GeneratedSentence, GenerationRequest
from bot.services.queries.sentence_sampling import sample_corpus_sentence
from bot.services.recent_sentences import RecentSentenceCache
from bot.services.snapshot import DeletionPendingError, ModelSnapshot, UnverifiedSourcesError
from bot.services.snapshot_service import SnapshotService
from bot.storage.write_scheduler import WriteScheduler
from bot.types import ChannelLocation, GuildScope

_RETRY_COMMIT_TIMEOUT_SECONDS = 5.0
"""Seconds to wait for queued messages if no sentence can be generated without them."""
_LATENCY_SAMPLE_COUNT = 1000
_MAX_PAIR_ATTEMPTS = 12
_MIN_PAIR_TOKEN_COUNT = 4


class GenerationService:
    """Owns the random number generator and the recent sentences of each channel."""

    def __init__(
        self,
        snapshots: SnapshotService,
        event_queue: EventQueue,
        write_scheduler: WriteScheduler,
        rng: Random,
        command_pattern: re.Pattern[str],
    ) -> None:
        self._snapshots = snapshots
        self._event_queue = event_queue
        self._write_scheduler = write_scheduler
        self._command_pattern = command_pattern
        self.rng = rng
        self.recent_sentences = RecentSentenceCache()
        self.latency_seconds: deque[float] = deque(maxlen=_LATENCY_SAMPLE_COUNT)
        """The generation time of each recent sentence, in seconds."""

    async def generate_sentence(
        self, channel: ChannelLocation, request: GenerationRequest, *, is_posted: bool = True
    ) -> GeneratedSentence:
        """Return a sentence for `request` that differs from the recent ones in `channel`.

        It contains no erased, blocked or private text. Raise `UserError` if there is none.
        Unless `is_posted`, it is not added to the recent sentences.
        """
        start_time = time.perf_counter()
        queue, guild_id = self._event_queue, request.models.guild_id
        recent_sentences = self.recent_sentences.get_sentences(channel.posted_channel_id)

        def generate_from_snapshot(snapshot: ModelSnapshot) -> GeneratedSentence:
            return pipeline.generate_sentence(
                snapshot, request, self.rng, recent_sentences, self._command_pattern
            )

        # Another guild's bulk job can delay queued messages, so first try without them.
        is_delayed = self._write_scheduler.is_delayed_by_other_guild(guild_id)
        timeout = (
            0 if is_delayed and not queue.has_queued_deletes(guild_id) else COMMIT_TIMEOUT_SECONDS
        )
        await queue.wait_for_commit(GuildScope(guild_id), timeout)
        has_queued_events = queue.has_queued_events(guild_id)
        query = partial(self._snapshots.query_verified, request.models, generate_from_snapshot)
        try:
            sentence = await query(commit_timeout=0)
        except DeletionPendingError, UnverifiedSourcesError:
            raise
        except UserError:
            if not has_queued_events:
                raise
            sentence = await query(commit_timeout=_RETRY_COMMIT_TIMEOUT_SECONDS)
        if is_posted:
            self.recent_sentences.add_sentence(channel.posted_channel_id, sentence.tokens.word_ids)
        self.latency_seconds.append(time.perf_counter() - start_time)
        return sentence

    async def generate_sentence_pair(
        self, channel: ChannelLocation, request: GenerationRequest
    ) -> tuple[str, str] | None:
        """Return a real and a novel generated sentence with equal token counts, in that order.

        Return None if `request.models` yield no such pair in `_MAX_PAIR_ATTEMPTS` attempts.
        """
        for _ in range(_MAX_PAIR_ATTEMPTS):
            generated = await self.generate_sentence(channel, request, is_posted=False)
            token_count = len(generated.tokens.word_ids)
            sample_sentence = partial(
                sample_corpus_sentence,
                token_count=token_count,
                rng=self.rng,
                command_pattern=self._command_pattern,
            )
            real = await self._snapshots.query_verified(request.models, sample_sentence)
            if not real.text:
                break
            if real.token_count == token_count and generated.is_novel and "@" not in generated.text:
                return real.text, generated.text
            if _MIN_PAIR_TOKEN_COUNT <= real.token_count < token_count:
                # No sampled sentence is that long, so limit the next attempt.
                options = replace(request.options, max_words=real.token_count)
                request = replace(request, options=options)
        return None
