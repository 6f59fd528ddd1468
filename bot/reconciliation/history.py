"""The interface to Discord's message history, implemented by `bot.discord_adapter.history`."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import NamedTuple, Protocol

from bot.types import ChannelLocation, MessageRecord

PAGE_SIZE = 100
"""The maximum number of messages that Discord returns per request."""

type MissedCommandHandler = Callable[[ChannelLocation, MessageRecord], Awaitable[bool]]
"""Replays the command in a message that was sent during a gap.

Returns False if the message has no replayable command. Raises the same errors as `HistoryClient`.
"""


class ChannelDeletedError(Exception):
    """Discord reports that the channel or thread does not exist."""


class ChannelAccessError(Exception):
    """The bot lacks read permission. This does not imply that any message was deleted."""


class TransientError(Exception):
    """A request failed, and a retry may succeed."""


class HistoryPage(NamedTuple):
    """The response to one history request."""

    records: list[MessageRecord]
    """Consecutive messages, newest first. `text` is empty if a message must not be ingested."""
    commands: list[MessageRecord]
    """The messages of the page that address the bot, with their text."""


class ChannelListing(NamedTuple):
    """A guild's channels and active threads, from the gateway cache."""

    existing_ids: Collection[int]
    last_message_ids: Mapping[ChannelLocation, int]
    """The id of the last message, or 0, of each channel whose history the bot can read."""


class HistoryClient(Protocol):
    """Read access to Discord's channels and messages.

    The async methods raise `ChannelDeletedError`, `ChannelAccessError` or `TransientError`.
    """

    def get_available_guild_ids(self) -> list[int]:
        """Return the ids of the guilds that this process serves, except unavailable ones."""

    def list_channels(self, guild_id: int) -> ChannelListing | None:
        """Return the channels of `guild_id`, or None if the guild is unavailable."""

    def find_channel(self, guild_id: int, channel_id: int) -> ChannelLocation | None:
        """Return the channel or active thread `channel_id` if it belongs to `guild_id`."""

    def get_missing_read_permission(self, channel: ChannelLocation) -> str:
        """Return the name of a permission that the bot lacks to read `channel`, or ""."""

    def has_own_history(self, channel: ChannelLocation) -> bool:
        """Return False if `channel` is a forum, whose messages are all in threads."""

    async def locate_channel(
        self, channel_id: int, *, allow_request: bool
    ) -> ChannelLocation | None:
        """Look up `channel_id` in every guild. `allow_request` also finds archived threads."""

    async def fetch_page(
        self, channel: ChannelLocation, before_id: int | None, limit: int
    ) -> HistoryPage:
        """Return the newest `limit` messages before `before_id`.

        A page with fewer than `limit` messages is not necessarily the last one.
        """

    async def fetch_message(
        self, channel: ChannelLocation, message_id: int
    ) -> MessageRecord | None:
        """Return the message `message_id`, or None if Discord reports that it does not exist."""

    async def has_blocked_role(self, guild_id: int, member_id: int) -> bool:
        """Return whether `member_id` has a blocked role, which `fetch_page` does not check."""

    async def is_spoiler_thread(self, channel: ChannelLocation) -> bool:
        """Return whether the public thread `channel` is marked as a spoiler."""

    async def fetch_threads(
        self, channel: ChannelLocation, archived_after: int | None, *, include_private: bool = False
    ) -> dict[ChannelLocation, int]:
        """Return the last message id of each public thread of `channel`.

        Unless `archived_after` is None, return only the threads archived after that time.
        `include_private` adds the archived private threads of which the bot is a member.
        """

    def with_rate_limit(self, requests_per_second: float) -> HistoryClient:
        """Return a client that waits `1 / requests_per_second` seconds before each request."""
