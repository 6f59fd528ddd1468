"""The Discord implementation of `HistoryClient`, which documents its public methods."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import discord
from cachetools import TTLCache

from bot.app import Application
from bot.discord_adapter import sending
from bot.discord_adapter.channel_details import ChannelDetails
from bot.discord_adapter.channels import (
    ChatChannel,
    can_bot_view,
    get_channel_location,
    get_missing_read_permission,
)
from bot.discord_adapter.messages import (
    MessageKind,
    can_learn,
    classify_message,
    create_record,
    get_role_ids,
    is_spoiler_thread,
)
from bot.reconciliation.history import (
    PAGE_SIZE,
    ChannelAccessError,
    ChannelDeletedError,
    ChannelListing,
    HistoryClient,
    HistoryPage,
    TransientError,
)
from bot.types import ChannelLocation, MessageRecord

_UNKNOWN_CHANNEL_CODE, _UNKNOWN_MESSAGE_CODE = 10003, 10008
_MAX_CACHE_ENTRIES, _CACHE_TTL_SECONDS = 10_000, 600


class DiscordHistoryClient(HistoryClient):
    """Reads channels and message history, and waits `request_delay_seconds` before each request."""

    def __init__(
        self,
        client: discord.Client,
        application: Application,
        details: ChannelDetails,
        request_delay_seconds: float = 0,
    ) -> None:
        self._client = client
        self._application = application
        self._details = details
        self._request_delay_seconds = request_delay_seconds
        self._role_ids: TTLCache[tuple[int, int], list[int]] = TTLCache(
            _MAX_CACHE_ENTRIES, _CACHE_TTL_SECONDS
        )
        """Role ids, keyed by guild id and member id."""
        self._spoiler_flags: TTLCache[tuple[int, int], bool] = TTLCache(
            _MAX_CACHE_ENTRIES, _CACHE_TTL_SECONDS
        )
        """Spoiler flags of archived threads, keyed by thread id and gap epoch."""

    def with_rate_limit(self, requests_per_second: float) -> HistoryClient:
        return DiscordHistoryClient(
            self._client, self._application, self._details, 1 / requests_per_second
        )

    def get_available_guild_ids(self) -> list[int]:
        return [guild.id for guild in self._client.guilds if not guild.unavailable]

    def list_channels(self, guild_id: int) -> ChannelListing | None:
        guild = self._client.get_guild(guild_id)
        if not guild or guild.unavailable:
            return None
        guild_channels = *guild.channels, *guild.threads
        last_message_ids = {
            channel: guild_channel.last_message_id or 0
            for guild_channel in guild_channels
            if isinstance(guild_channel, ChatChannel | discord.ForumChannel)
            and (channel := get_channel_location(guild_channel))
            if not self.get_missing_read_permission(channel)
        }
        return ChannelListing(
            {guild_channel.id for guild_channel in guild_channels}, last_message_ids
        )

    def find_channel(self, guild_id: int, channel_id: int) -> ChannelLocation | None:
        guild = self._client.get_guild(guild_id)
        return get_channel_location(guild and guild.get_channel_or_thread(channel_id))

    def get_missing_read_permission(self, channel: ChannelLocation) -> str:
        guild_channel = self._get_guild_channel(channel)
        if not (guild_channel and can_bot_view(guild_channel, self._details)):
            return "View Channel"
        return get_missing_read_permission(
            guild_channel, guild_channel.permissions_for(guild_channel.guild.me)
        )

    def has_own_history(self, channel: ChannelLocation) -> bool:
        is_forum = isinstance(self._get_guild_channel(channel), discord.ForumChannel)
        return not is_forum or channel.posted_channel_id != channel.settings_channel_id

    async def locate_channel(
        self, channel_id: int, *, allow_request: bool
    ) -> ChannelLocation | None:
        channel: object = self._client.get_channel(channel_id)
        if allow_request and not channel:
            with suppress(ChannelDeletedError, ChannelAccessError, discord.InvalidData):
                async with self._guard_request():
                    channel = await self._client.fetch_channel(channel_id)
        return get_channel_location(channel)

    async def fetch_page(
        self, channel: ChannelLocation, before_id: int | None, limit: int
    ) -> HistoryPage:
        if not self.has_own_history(channel):
            return HistoryPage([], [])
        self._check_readable(channel)
        async with self._guard_request():
            cursor = discord.Object(before_id) if before_id else None
            history = self._get_messageable(channel).history(
                limit=limit, before=cursor, oldest_first=False
            )
            messages = [message async for message in history]
        self._check_readable(channel)  # Without the permission, Discord returns an empty page.
        page, application = HistoryPage([], []), self._application
        for message in messages:
            kind = classify_message(message, application)
            page.records.append(self._create_record(channel, message, kind))
            if kind in (MessageKind.COMMAND, MessageKind.ADDRESSED):
                page.commands.append(create_record(message))
        return page

    async def fetch_message(
        self, channel: ChannelLocation, message_id: int
    ) -> MessageRecord | None:
        self._check_readable(channel)
        async with self._guard_request():
            try:
                message = await self._get_messageable(channel).fetch_message(message_id)
            except discord.NotFound as error:
                if error.code == _UNKNOWN_MESSAGE_CODE:
                    return None
                raise
        return self._create_record(channel, message, classify_message(message, self._application))

    async def has_blocked_role(self, guild_id: int, member_id: int) -> bool:
        settings = self._application.services.settings
        if not any(blocked.is_role for blocked in settings.get_blocked_members(guild_id)):
            return False
        if (role_ids := self._role_ids.get((guild_id, member_id))) is None:
            role_ids = list(get_role_ids(await self.fetch_member(guild_id, member_id)))
            self._role_ids[guild_id, member_id] = role_ids
        return settings.is_blocked(guild_id, member_id, role_ids)

    async def is_spoiler_thread(self, channel: ChannelLocation) -> bool:
        self._check_readable(channel)
        guild = self._client.get_guild(channel.guild_id)
        if thread := guild and guild.get_thread(channel.thread_id):
            return is_spoiler_thread(thread)
        cache_key = channel.thread_id, self._get_epoch(channel)
        if (is_spoiler := self._spoiler_flags.get(cache_key)) is None:
            async with self._guard_request():
                is_spoiler = is_spoiler_thread(await self._client.fetch_channel(channel.thread_id))
            self._spoiler_flags[cache_key] = is_spoiler
        return is_spoiler

    async def fetch_threads(
        self, channel: ChannelLocation, archived_after: int | None, *, include_private: bool = False
    ) -> dict[ChannelLocation, int]:
        parent = self._get_guild_channel(channel)
        if not isinstance(parent, discord.TextChannel | discord.ForumChannel):
            return {}
        self._check_readable(channel)
        threads = [
            thread
            for thread in parent.threads
            if archived_after is None and not thread.is_private()
        ]
        epoch = self._get_epoch(channel)
        min_archive_time = discord.utils.snowflake_time(archived_after or 0)
        async with self._guard_request():
            async for thread in self._throttle_threads(parent.archived_threads(limit=None)):
                if thread.archive_timestamp < min_archive_time:
                    break  # The most recently archived come first.
                threads.append(thread)
        if include_private and isinstance(parent, discord.TextChannel):
            async with self._guard_request():
                joined_threads = parent.archived_threads(limit=None, private=True, joined=True)
                threads += [thread async for thread in self._throttle_threads(joined_threads)]
        self._spoiler_flags.update(
            {(thread.id, epoch): is_spoiler_thread(thread) for thread in threads}
        )
        return {
            location: thread.last_message_id or 0
            for thread in threads
            if (location := get_channel_location(thread))
        }

    async def fetch_member(self, guild_id: int, member_id: int) -> discord.Member | None:
        """Return the member `member_id`, or None if they have left the guild `guild_id`."""
        if not (guild := self._client.get_guild(guild_id)):
            raise TransientError(f"guild {guild_id} is unavailable")
        async with self._guard_request():
            with suppress(discord.NotFound):
                return await guild.fetch_member(member_id)
        return None

    def _get_guild_channel(self, channel: ChannelLocation) -> discord.abc.GuildChannel | None:
        """Return the channel whose permissions apply to `channel`: for a thread, its parent."""
        guild = self._client.get_guild(channel.guild_id)
        return guild.get_channel(channel.settings_channel_id) if guild else None

    def _get_messageable(self, channel: ChannelLocation) -> discord.abc.Messageable:
        """Return the cached channel, or a partial one for an archived thread, which is uncached."""
        guild = self._client.get_guild(channel.guild_id)
        cached_channel = guild and guild.get_channel_or_thread(channel.posted_channel_id)
        if isinstance(cached_channel, ChatChannel):
            return cached_channel
        return self._client.get_partial_messageable(
            channel.posted_channel_id, guild_id=channel.guild_id
        )

    def _check_readable(self, channel: ChannelLocation) -> None:
        """Raise unless `channel` is readable or uncached. A request detects a deleted channel."""
        guild = self._client.get_guild(channel.guild_id)
        if not guild or guild.unavailable:
            raise TransientError(f"guild {channel.guild_id} is unavailable")
        if self._get_guild_channel(channel) and self.get_missing_read_permission(channel):
            raise ChannelAccessError

    def _create_record(
        self, channel: ChannelLocation, message: discord.Message, kind: MessageKind
    ) -> MessageRecord:
        is_learnable = can_learn(message, kind, channel, self._application, role_ids=())
        return create_record(message, with_text=is_learnable)

    def _get_epoch(self, channel: ChannelLocation) -> int:
        return self._application.services.gap_tracker.get_epoch(channel.guild_id)

    async def _throttle_threads(
        self, threads: AsyncIterator[discord.Thread]
    ) -> AsyncIterator[discord.Thread]:
        """Yield `threads`, and wait after each page, before discord.py requests the next."""
        thread_count = 0
        async for thread in threads:
            yield thread
            thread_count += 1
            if thread_count % PAGE_SIZE == 0:
                await asyncio.sleep(self._request_delay_seconds)

    @asynccontextmanager
    async def _guard_request(self) -> AsyncIterator[None]:
        """Wait for the request delay, and convert request errors to those of `HistoryClient`."""
        await asyncio.sleep(self._request_delay_seconds)
        try:
            yield
        except discord.Forbidden as error:
            raise ChannelAccessError from error
        except sending.REQUEST_ERRORS as error:
            if isinstance(error, discord.NotFound) and error.code == _UNKNOWN_CHANNEL_CODE:
                raise ChannelDeletedError from error
            raise TransientError(str(error) or "no response") from error
