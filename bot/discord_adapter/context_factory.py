"""Creates the `CommandContext` of a message, an interaction or a missed command."""

import discord

from bot.app import Application
from bot.commands.context import CommandContext, FileSizeLimit, RateLimit
from bot.commands.registry import Command
from bot.discord_adapter import uploads
from bot.discord_adapter.channel_details import ChannelDetails
from bot.discord_adapter.channels import get_channel_location
from bot.discord_adapter.permissions import DiscordPermissionChecker
from bot.discord_adapter.rate_limit import RateLimiter
from bot.discord_adapter.responders import (
    DiscordResponder,
    InteractionResponder,
    MessageResponder,
    PanelResponder,
    ReplayResponder,
)
from bot.reconciliation.history import HistoryClient
from bot.types import ChannelLocation, GuildScope

_FILE_SIZE_LIMIT = FileSizeLimit(max_file_bytes=100_000_000, max_decompressed_bytes=500_000_000)


class ContextFactory:
    """Combines a responder with a permission checker. Its contexts share their rate limiters."""

    def __init__(
        self,
        client: discord.Client,
        application: Application,
        history: HistoryClient,
        details: ChannelDetails,
    ) -> None:
        self._client = client
        self._application = application
        self._history = history
        self._details = details
        self._rate_limiters: dict[RateLimit, RateLimiter] = {}

    def create_message_context(
        self, message: discord.Message, *, as_reply: bool = False
    ) -> CommandContext[MessageResponder]:
        """Return the context of `message`. With `as_reply`, the replies reference it."""
        permissions = self._create_permission_checker(
            get_channel_location(message.channel), message.author
        )
        reference = None
        if as_reply and (channel := permissions.channel):
            can_reference = not self._history.get_missing_read_permission(channel)
            reference = message.to_reference(fail_if_not_exists=False) if can_reference else None
        responder = MessageResponder(self._client, permissions, message.channel, reference)
        context = self._create_context(responder, permissions, message.id)
        context.is_text_command = True
        context.attachments = [uploads.wrap_attachment(file) for file in message.attachments]
        context.referenced_message_id = message.reference.message_id if message.reference else None
        return context

    def create_interaction_context(
        self, interaction: discord.Interaction, command: Command
    ) -> CommandContext[InteractionResponder]:
        """Return the context of `command`, invoked by a slash command, a menu or a component."""
        permissions = self._create_interaction_permission_checker(interaction)
        responder = InteractionResponder(self._client, permissions, interaction)
        responder.prefers_ephemeral = command.is_private
        return self._create_context(responder, permissions, interaction.id)

    def create_panel_context(
        self, interaction: discord.Interaction, scope: ChannelLocation | GuildScope
    ) -> CommandContext[PanelResponder]:
        """Return the context of a deferred `interaction` with the settings panel of `scope`."""
        permissions = self._create_interaction_permission_checker(interaction)
        responder = PanelResponder(self._client, permissions, interaction, scope)
        return self._create_context(responder, permissions, interaction.id)

    def create_replay_context(
        self, channel: ChannelLocation, author: discord.abc.Snowflake, message_id: int
    ) -> CommandContext[ReplayResponder]:
        """Return the context of the missed command `message_id`. It is exempt from rate limits."""
        permissions = self._create_permission_checker(channel, author, is_rate_limited=False)
        responder = ReplayResponder(self._client, permissions, channel)
        context = self._create_context(responder, permissions, message_id)
        context.is_text_command = True
        context.missed_at = message_id
        return context

    def _create_interaction_permission_checker(
        self, interaction: discord.Interaction
    ) -> DiscordPermissionChecker:
        self._application.services.clock.observe_id(interaction.id)
        return self._create_permission_checker(
            get_channel_location(interaction.channel), interaction.user, interaction.permissions
        )

    def _create_permission_checker(
        self,
        channel: ChannelLocation | None,
        author: discord.abc.Snowflake,
        interaction_permissions: discord.Permissions | None = None,
        *,
        is_rate_limited: bool = True,
    ) -> DiscordPermissionChecker:
        return DiscordPermissionChecker(
            self._client,
            self._application.services,
            self._details,
            channel=channel,
            author=author,
            interaction_permissions=interaction_permissions,
            rate_limiters=self._rate_limiters if is_rate_limited else None,
        )

    def _create_context[ResponderT: DiscordResponder](
        self, responder: ResponderT, permissions: DiscordPermissionChecker, sent_at: int
    ) -> CommandContext[ResponderT]:
        return CommandContext(
            self._application,
            responder,
            permissions,
            channel=permissions.channel,
            caller_id=permissions.caller_id,
            sent_at=sent_at,
            history=self._history,
            file_size_limit=_FILE_SIZE_LIMIT,
        )
