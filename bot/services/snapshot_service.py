"""Runs queries on snapshots of the models, and verifies the messages that a result quotes."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from sqlite3 import Connection
from typing import Concatenate, Protocol

from bot.errors import UserError
from bot.services.event_queue import COMMIT_TIMEOUT_SECONDS, EventQueue
from bot.services.guild_locks import GuildLocks
from bot.services.snapshot import (
    DeletionPendingError,
    EmptyModelError,
    ModelSet,
    ModelSnapshot,
    UnverifiedSourcesError,
)
from bot.services.verification import GapTracker, MessageVerifier, VerificationState
from bot.storage import verification
from bot.storage.database import Database
from bot.storage.messages import MessageOrigin
from bot.types import GuildScope

VERIFICATION_TIMEOUT_SECONDS = 5.0
"""Seconds that one request may spend on fetching its source messages."""
_MAX_ROUNDS = 12
_MAX_FAILED_ROUNDS = 3


class SourcedResult(Protocol):
    """A result that contains text of stored messages."""

    @property
    def sources(self) -> Sequence[MessageOrigin]:
        """The messages that supplied the text."""


@dataclass
class _Exclusions:
    """The messages that one request must not use, because Discord did not confirm them."""

    document_ids: set[int] = field(default_factory=set)
    excludes_unverified: bool = False


class SnapshotService:
    """Runs one query per guild at a time, so that guilds alternate on the read connections."""

    def __init__(
        self, database: Database, event_queue: EventQueue, gap_tracker: GapTracker
    ) -> None:
        self._database = database
        self._event_queue = event_queue
        self._gap_tracker = gap_tracker
        self._guild_locks = GuildLocks()
        self.verifier: MessageVerifier | None = None
        """None on the command line, which cannot reach Discord and uses every stored message."""

    async def query_snapshot[**P, T](
        self,
        models: ModelSet,
        query: Callable[Concatenate[ModelSnapshot, P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Return the result of `query` on a snapshot that includes the events received so far."""
        await self._wait_for_deletes(models.guild_id, COMMIT_TIMEOUT_SECONDS)
        async with self._guild_locks.get_lock(models.guild_id):
            return await self._database.run_query(
                self._run_query,
                models,
                lambda snapshot: query(snapshot, *args, **kwargs),
                _Exclusions(),
            )

    async def query_verified[T: SourcedResult](
        self,
        models: ModelSet,
        query: Callable[[ModelSnapshot], T],
        commit_timeout: float = COMMIT_TIMEOUT_SECONDS,
    ) -> T:
        """Return a result of `query` whose sources Discord has confirmed since the last gap.

        `query` is repeated if a source was deleted or edited, or cannot be fetched. After
        `VERIFICATION_TIMEOUT_SECONDS` or too many rounds, it sees verified messages only.
        """
        deadline = asyncio.get_running_loop().time() + VERIFICATION_TIMEOUT_SECONDS
        exclusions = _Exclusions()
        previous_result: T | None = None
        round_count = failed_round_count = 0
        while True:
            await self._wait_for_deletes(models.guild_id, commit_timeout)
            run_round = partial(_run_round, query, previous_result)
            async with self._guild_locks.get_lock(models.guild_id):
                result, unverified_sources = await self._database.run_read(
                    self._run_query, models, run_round, exclusions
                )
            if not unverified_sources:
                return result
            failed_ids = await self._verify_messages(unverified_sources, deadline)
            round_count += 1
            failed_round_count += bool(failed_ids)
            exclusions.document_ids |= failed_ids
            exclusions.excludes_unverified = (
                round_count >= _MAX_ROUNDS
                or failed_round_count >= _MAX_FAILED_ROUNDS
                or asyncio.get_running_loop().time() >= deadline
            )
            previous_result = None if failed_ids else result
            commit_timeout = max(commit_timeout, COMMIT_TIMEOUT_SECONDS)

    def _run_query[T](
        self,
        connection: Connection,
        models: ModelSet,
        query: Callable[[ModelSnapshot], T],
        exclusions: _Exclusions,
    ) -> T:
        if not self.verifier:
            return query(ModelSnapshot(connection, models))
        state = VerificationState(connection, self._gap_tracker, models.guild_id)

        def find_excluded_ids(model_ids: Sequence[int]) -> list[int]:
            unverified_ids = (
                state.find_unverified(model_ids) if exclusions.excludes_unverified else ()
            )
            unsearched_ids = state.find_after_unsearched_gap(model_ids)
            return [*exclusions.document_ids, *unverified_ids, *unsearched_ids]

        snapshot = ModelSnapshot(connection, models, state, find_excluded_ids)
        try:
            return query(snapshot)
        except UserError as error:
            is_empty = isinstance(error, EmptyModelError)
            if exclusions.document_ids or (is_empty and snapshot.excluded_ids):
                raise UnverifiedSourcesError from None
            raise

    async def _verify_messages(
        self, messages: Sequence[MessageOrigin], deadline: float
    ) -> set[int]:
        """Verify `messages` concurrently, and return the document ids for which that failed."""
        failed_ids = {message.document_id for message in messages}

        async def verify_message(message: MessageOrigin) -> None:
            if self.verifier and await self.verifier.verify_message(message):
                failed_ids.discard(message.document_id)

        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                await asyncio.gather(*map(verify_message, messages))
        return failed_ids

    async def _wait_for_deletes(self, guild_id: int, commit_timeout: float) -> None:
        if not await self._event_queue.wait_for_commit(GuildScope(guild_id), commit_timeout):
            raise DeletionPendingError


def _run_round[T: SourcedResult](
    query: Callable[[ModelSnapshot], T], previous_result: T | None, snapshot: ModelSnapshot
) -> tuple[T, list[MessageOrigin]]:
    """Return a result and its unverified sources. Reuse `previous_result` if it is still valid."""
    result = previous_result
    if result is None or not _are_sources_usable(snapshot, result):
        result = query(snapshot)
    unverified_ids = snapshot.find_unverified(source.document_id for source in result.sources)
    return result, [source for source in result.sources if source.document_id in unverified_ids]


def _are_sources_usable(snapshot: ModelSnapshot, result: SourcedResult) -> bool:
    document_ids = {source.document_id for source in result.sources}
    return snapshot.excluded_ids.isdisjoint(document_ids) and verification.are_all_stored(
        snapshot.connection, snapshot.model_ids, document_ids
    )
