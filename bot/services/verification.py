"""Tracks which messages Discord has confirmed since the last gap in a guild's events."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import count
from sqlite3 import Connection
from typing import Protocol

from cachetools import FIFOCache

from bot.storage import verification
from bot.storage.messages import MessageOrigin

_MAX_VERIFIED_IDS = 50_000


class MessageVerifier(Protocol):
    """Compares stored messages with Discord."""

    async def verify_message(self, message: MessageOrigin) -> bool:
        """Mark `message` as verified, or apply its deletion or edit.

        Return False if the message cannot be fetched.
        """


class GapTracker:
    """The in-memory state of gaps. It changes synchronously with the gateway's events.

    Each gap gives its guild a new epoch. A response from Discord is valid only if the epoch has
    not changed since its request was sent.
    """

    def __init__(self) -> None:
        self._epoch_counter = count(1)
        self._epochs: dict[int, int] = {}
        self._unplanned_channel_ids: defaultdict[int, set[int]] = defaultdict(set)
        """Per guild, the channel ids whose recheck jobs are not stored yet; 0 is the guild."""
        self._verified_epochs = FIFOCache[int, int](_MAX_VERIFIED_IDS)

    def get_epoch(self, guild_id: int) -> int:
        """Return the epoch of `guild_id`, which is 0 before its first gap."""
        return self._epochs.get(guild_id, 0)

    def open_gap(self, guild_id: int, channel_id: int = 0) -> None:
        """Record that events of `channel_id`, or of the whole guild, may have been missed."""
        self._epochs[guild_id] = next(self._epoch_counter)
        self._unplanned_channel_ids[guild_id].add(channel_id)

    def close_gap(self, guild_id: int, channel_id: int = 0) -> None:
        """Record that the recheck jobs for a gap are stored."""
        self._unplanned_channel_ids[guild_id].discard(channel_id)

    def has_unplanned_gap(self, guild_id: int) -> bool:
        """Return whether `guild_id` has a gap that no recheck job covers yet."""
        return bool(self._unplanned_channel_ids.get(guild_id))

    def mark_verified(self, message_id: int, epoch: int) -> None:
        """Record that a request sent in `epoch` confirmed `message_id`."""
        self._verified_epochs[message_id] = epoch

    def is_verified(self, guild_id: int, message_id: int) -> bool:
        """Return whether `message_id` was confirmed individually in the current epoch."""
        return self._verified_epochs.get(message_id) == self.get_epoch(guild_id)


class VerificationState:
    """The unverified messages of one guild, as of one snapshot.

    Create it before the first read of the snapshot. A gap is closed only after its jobs commit,
    so either `tracker` or the snapshot then shows it.
    """

    def __init__(self, connection: Connection, tracker: GapTracker, guild_id: int) -> None:
        self._connection = connection
        self._tracker = tracker
        self._guild_id = guild_id
        self._has_unplanned_gap = tracker.has_unplanned_gap(guild_id)

    @cached_property
    def has_unverified(self) -> bool:
        """Whether any message of the guild may be unverified."""
        return self._has_unplanned_gap or verification.has_recheck_jobs(
            self._connection, self._guild_id
        )

    def find_unverified(
        self, model_ids: Sequence[int], document_ids: Iterable[int] | None = None
    ) -> set[int]:
        """Return the unverified subset of `document_ids`, or of all messages in `model_ids`."""
        if not self.has_unverified:
            return set()
        message_ids = verification.find_unverified_messages(
            self._connection, model_ids, document_ids, has_unplanned_gap=self._has_unplanned_gap
        )
        return {
            document_id
            for document_id, message_id in message_ids.items()
            if not self._tracker.is_verified(self._guild_id, message_id)
        }

    def find_after_unsearched_gap(self, model_ids: Sequence[int]) -> list[int]:
        """Return the document ids in `model_ids` that a missed `optout` may precede."""
        return verification.find_after_unsearched_gap(
            self._connection, self._guild_id, model_ids, has_unplanned_gap=self._has_unplanned_gap
        )
