"""The Discord implementation of `PermissionChecker`, which documents its public methods."""

from collections.abc import Callable, Iterable

import discord
from discord.abc import GuildChannel

from bot.commands.context import PermissionChecker, RateLimit, TemporaryRefusalError
from bot.discord_adapter import visibility
from bot.discord_adapter.channel_details import ChannelDetails
from bot.discord_adapter.channels import (
    can_bot_view,
    find_channels_by_name,
    get_missing_read_permission,
)
from bot.discord_adapter.messages import get_role_ids
from bot.discord_adapter.rate_limit import RateLimiter
from bot.errors import UserError
from bot.services.container import Services
from bot.types import ChannelLocation


class DiscordPermissionChecker(PermissionChecker):
    """Checks the Discord permissions of `author`, who invoked a command in `channel`.

    `interaction_permissions` are the author's permissions in `channel`, if an interaction reported
    them. `rate_limiters` is shared between invocations; None disables rate limiting.
    """

    is_operator = False

    def __init__(
        self,
        client: discord.Client,
        services: Services,
        details: ChannelDetails,
        *,
        channel: ChannelLocation | None,
        author: discord.abc.Snowflake,
        interaction_permissions: discord.Permissions | None,
        rate_limiters: dict[RateLimit, RateLimiter] | None,
    ) -> None:
        self._client = client
        self._services = services
        self._details = details
        self._author = author
        self._interaction_permissions = interaction_permissions
        self._rate_limiters = rate_limiters
        self._guild = client.get_guild(channel.guild_id) if channel else None
        self._passed_checks: list[Callable[[], bool]] = []
        self.caller_id = author.id
        self.channel = channel if self._guild else None
        """None in a DM, and in a guild that is not cached."""

    @property
    def _current_channel(self) -> ChannelLocation:
        assert self.channel, "channel is None: this check requires a guild"
        return self.channel

    def can_vote(self, voter: discord.abc.User) -> bool:
        """Return whether `voter` may vote in the caller's poll, which a blocked member may not."""
        guild_id = self._current_channel.guild_id
        return not self._services.settings.is_blocked(guild_id, voter.id, get_role_ids(voter))

    def resolve_channels(self, name_or_id: int | str) -> tuple[int, list[ChannelLocation]]:
        assert self._guild
        matches = [
            (match_id, visible_channels)
            for match_id, channels in find_channels_by_name(self._guild, name_or_id).items()
            if (visible_channels := list(filter(self.can_view, channels)))
        ]
        if len(matches) == 1:
            return matches[0]
        # The errors can be public, so they must not repeat the name.
        if matches:
            raise UserError(
                "Ambiguous name: several channels or categories match. Specify a channel id.",
                code="ambiguous_channel",
            )
        if isinstance(name_or_id, int):
            raise UserError(
                f"<#{name_or_id}> is not a text channel or category that you can view.",
                code="unknown_channel",
            )
        raise UserError(
            "Unknown channel name: expected a text channel or category that you can view.",
            code="unknown_channel",
        )

    def get_role_ids(self) -> Iterable[int]:
        return get_role_ids(self._author)

    def run_check(self, check: Callable[[], bool]) -> bool:
        if has_passed := check():
            self._passed_checks.append(check)
        return has_passed

    async def revalidate_checks(self, interaction: discord.Interaction) -> bool:
        """Reload the caller from `interaction`, and return whether all passed checks still pass.

        An interaction in a DM carries no member, so it is deferred and the member is fetched.
        """
        if not self.channel:
            return True
        if not (guild := self._client.get_guild(self.channel.guild_id)):
            return False
        self._guild = guild
        if interaction.guild_id:
            self._author, self._interaction_permissions = interaction.user, interaction.permissions
        else:
            await interaction.response.defer()
            try:
                self._author = await guild.fetch_member(self.caller_id)
            except discord.NotFound:
                return False
            self._interaction_permissions = None
        return all(check() for check in tuple(self._passed_checks))

    def can_manage_guild(self) -> bool:
        return self.run_check(self._has_manage_guild)

    def is_admin(self, channel: ChannelLocation) -> bool:
        return self.run_check(
            lambda: self._has_manage_guild() or self._get_permissions(channel).manage_channels
        )

    def is_moderator(self, channel: ChannelLocation) -> bool:
        def has_permission() -> bool:
            permissions = self._get_permissions(channel)
            is_granted_in_channel = permissions.manage_channels or permissions.manage_messages
            return is_granted_in_channel or self._has_manage_guild()

        return self.run_check(has_permission)

    def can_view(self, channel: ChannelLocation) -> bool:
        """Return whether the caller can view `channel`.

        Another private thread requires Manage Threads, because its members are unknown.
        """

        def has_permission() -> bool:
            permissions = self._get_permissions(channel)
            return permissions.view_channel and (
                not channel.parent_id or permissions.manage_threads
            )

        return channel.id == self._current_channel.id or self.run_check(has_permission)

    def can_read_history(self, channel: ChannelLocation) -> bool:
        guild_channel = self._get_guild_channel(channel)
        permissions = self._get_permissions(channel)
        if not guild_channel or get_missing_read_permission(guild_channel, permissions):
            return False
        return (
            not channel.parent_id
            or channel.id == self._current_channel.id
            or permissions.manage_threads
        )

    def require_guild_access(self) -> None:
        if not self.can_manage_guild():
            raise UserError(
                "This server-wide command requires the Manage Server permission.",
                code="missing_manage_server",
            )

    def require_model_access(self, channel: ChannelLocation) -> None:
        guild_channel = self._get_guild_channel(channel)
        location = "here" if channel.id == self._current_channel.id else f"in <#{channel.id}>"
        if not (guild_channel and can_bot_view(guild_channel, self._details)):
            raise UserError(
                f"The bot lacks View Channel {location}, so it receives neither the permissions "
                "nor the delete events of that channel.",
                code="bot_missing_permission",
            )
        if channel.parent_id and not guild_channel.guild.get_thread(channel.id):
            raise UserError(
                f"The bot is not a member of thread <#{channel.id}>. Mention it there.",
                code="bot_not_in_thread",
            )
        if not self.run_check(
            lambda: not get_missing_read_permission(guild_channel, self._get_permissions(channel))
        ):
            missing_permission = get_missing_read_permission(
                guild_channel, self._get_permissions(channel)
            )
            raise UserError(
                f"Using that model requires the {missing_permission} permission {location}.",
                code="missing_read_permission",
            )

    def get_source_denial_reason(self, source_channel: ChannelLocation) -> str:
        if source_channel.parent_id:
            return "it is a private thread"
        source = self._get_guild_channel(source_channel)
        destination = self._get_guild_channel(self._current_channel)
        if not (source and destination and isinstance(self._author, discord.Member)):
            return "its permissions are unavailable to me"
        return visibility.get_visibility_violation(source, destination, self._author, self._details)

    def enforce_rate_limit(self, limit: RateLimit) -> None:
        if self._rate_limiters is None:
            return
        if limit not in self._rate_limiters:
            self._rate_limiters[limit] = RateLimiter(limit.max_uses, limit.window_seconds)
        channel = self.channel if limit.is_per_channel else None
        key = channel.posted_channel_id if channel else self.caller_id
        if wait_seconds := self._rate_limiters[limit].record_use(key):
            subject = "This channel has" if limit.is_per_channel else "You have"
            raise TemporaryRefusalError(
                f"{subject} reached the rate limit. Try again in {max(wait_seconds, 1):.0f} s.",
                code="rate_limited",
            )

    def _has_manage_guild(self) -> bool:
        author, interaction_permissions = self._author, self._interaction_permissions
        if interaction_permissions is not None and (
            interaction_permissions.manage_guild or interaction_permissions.administrator
        ):
            return True
        return isinstance(author, discord.Member) and author.guild_permissions.manage_guild

    def _get_permissions(self, channel: ChannelLocation) -> discord.Permissions:
        """Return the caller's permissions in `channel`.

        Those of the interaction take precedence, because the cache obfuscates a hidden channel.
        """
        if not (guild_channel := self._get_guild_channel(channel)):
            return discord.Permissions.none()
        interaction_permissions = self._interaction_permissions
        if (
            interaction_permissions is not None
            and guild_channel.id == self._current_channel.settings_channel_id
        ):
            return (
                discord.Permissions.all()
                if interaction_permissions.administrator
                else interaction_permissions
            )
        if isinstance(self._author, discord.Member):
            return guild_channel.permissions_for(self._author)
        return discord.Permissions.none()

    def _get_guild_channel(self, channel: ChannelLocation) -> GuildChannel | None:
        """Return the channel whose permissions apply to `channel`: for a thread, its parent."""
        return self._guild.get_channel(channel.settings_channel_id) if self._guild else None
