"""Applies changes of `learning` and `keep-days` to the stored messages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bot.clock import Clock
from bot.services.erasure_service import ErasureService
from bot.services.erasures import EraseExpiredMessages, EraseMessagesSince
from bot.services.model_service import ModelService
from bot.services.settings_service import SettingsService
from bot.types import ChannelLocation, GuildScope

type Scopes = Sequence[ChannelLocation | GuildScope]
"""Either one guild scope, or one or more channel locations in the same guild."""


@dataclass(frozen=True)
class LearningPolicyService:
    """Handles the settings that determine which messages a model may contain.

    `missed_at` is the snowflake of a command that is replayed after a gap, otherwise None.
    """

    clock: Clock
    settings: SettingsService
    models: ModelService
    erasure: ErasureService

    async def enable_learning(self, scopes: Scopes, missed_at: int | None) -> Scopes:
        """Set `learning` on, and return the `scopes` that have no change since `missed_at`."""
        return await self._set_learning(scopes, missed_at, is_enabled=True)

    async def disable_learning(self, scopes: Scopes, sent_at: int, missed_at: int | None) -> Scopes:
        """Set `learning` off, and erase the messages newer than the snowflake `sent_at`.

        Return the `scopes` that have no change since `missed_at`. The others are skipped.
        """
        if scopes := await self._set_learning(scopes, missed_at, is_enabled=False):
            disabled_channels = [
                channel
                for channel in await self.get_affected_message_counts(scopes)
                if not self.settings.get_settings(channel).learning
            ]
            await self.erasure.erase_messages(
                EraseMessagesSince(GuildScope(scopes[0].guild_id), disabled_channels, sent_at)
            )
        return scopes

    async def build_expiry(
        self, scopes: Scopes, keep_days: int | None
    ) -> EraseExpiredMessages | None:
        """Return the erasure that `keep_days` requires in `scopes`, or None if it is 0.

        If `keep_days` is None, use the inherited value.
        """
        guild, is_guild_wide = GuildScope(scopes[0].guild_id), isinstance(scopes[0], GuildScope)
        guild_settings = self.settings.get_settings(guild)
        if keep_days is None:
            keep_days = 0 if is_guild_wide else guild_settings.keep_days
        if not keep_days:
            return None
        cutoff = replace(guild_settings, keep_days=keep_days).get_retention_cutoff(
            self.clock.get_current_time()
        )
        overrides = self.settings.get_channel_overrides(guild, "keep_days") if is_guild_wide else {}
        cutoffs = {
            channel: cutoff
            for channel in await self.get_affected_message_counts(scopes)
            if channel.settings_channel_id not in overrides
        }
        return EraseExpiredMessages(guild, cutoffs)

    async def get_affected_message_counts(self, scopes: Scopes) -> dict[ChannelLocation, int]:
        """Return the message count of each model in `scopes`, including their private threads."""
        message_counts = await self.models.get_message_counts(GuildScope(scopes[0].guild_id))
        if isinstance(scopes[0], GuildScope):
            return message_counts
        channel_ids = {
            scope.settings_channel_id for scope in scopes if isinstance(scope, ChannelLocation)
        }
        return {
            channel: count
            for channel, count in message_counts.items()
            if channel.settings_channel_id in channel_ids
        }

    async def _set_learning(
        self, scopes: Scopes, missed_at: int | None, *, is_enabled: bool
    ) -> Scopes:
        updated_scopes = []
        for scope in scopes:
            current = self.settings.get_own_setting(scope, "learning")
            if not (missed_at and current and current.updated_at >= missed_at):
                await self.settings.set_value(scope, "learning", is_enabled, updated_at=missed_at)
                updated_scopes.append(scope)
        return updated_scopes
