"""The settings panel: an ephemeral message with a channel picker and a button per setting.

Each control runs the equivalent command, so the same permission checks apply.
"""

from functools import partial
from typing import Any

import discord
from discord import ButtonStyle

from bot.commands import router
from bot.commands.context import CommandContext
from bot.commands.registry import COMMANDS
from bot.commands.settings import format_settings_summary
from bot.discord_adapter import sending
from bot.discord_adapter.dispatcher import CommandDispatcher
from bot.discord_adapter.responders import InteractionResponder
from bot.discord_adapter.views import (
    MODEL_CHANNEL_TYPES,
    CallbackView,
    claim_interaction,
    close_message,
)
from bot.services import settings_schema
from bot.types import ChannelLocation, GuildScope

_IDLE_TIMEOUT_SECONDS = 600
"""Less than the 15 minutes for which an interaction response can be edited."""
_PERMISSION_LOST_TEXT = (
    "This panel requires the Manage Server permission, or Manage Channel in its channel."
)


class SettingsPanel(CallbackView):
    """A view of the current settings of `scope`. Each interaction replaces it with a new one."""

    def __init__(
        self,
        dispatcher: CommandDispatcher,
        context: CommandContext,
        scope: ChannelLocation | GuildScope,
    ) -> None:
        super().__init__(timeout=_IDLE_TIMEOUT_SECONDS)
        self._dispatcher, self._scope = dispatcher, scope
        settings = context.services.settings
        self.text = format_settings_summary(settings, scope)
        self._formatted_values = settings_schema.format_settings(settings.get_settings(scope))

        picker: discord.ui.ChannelSelect[Any]
        picker = discord.ui.ChannelSelect(
            placeholder="Choose a channel", channel_types=MODEL_CHANNEL_TYPES
        )
        self.add_control(
            picker,
            lambda interaction: self._run_command(
                interaction, "settings", where=f"<#{picker.values[0].id}>"
            ),
        )
        for name, value in self._formatted_values.items():
            is_enabled = value == "on"
            style = ButtonStyle.green if is_enabled else ButtonStyle.grey
            converter = settings_schema.SETTING_DEFINITIONS[name].converter
            if converter is settings_schema.BOOLEAN_CONVERTER:
                callback = partial(
                    self._run_scoped_command, "set", name=name, value="off" if is_enabled else "on"
                )
            else:
                callback = partial(self._open_value_modal, name)
            self.add_control(discord.ui.Button(label=name, style=style), callback)
        mute_command_name = "unmute" if settings.is_muted(scope) else "mute"
        self.add_control(
            discord.ui.Button(label=mute_command_name),
            partial(self._run_scoped_command, mute_command_name),
        )
        if isinstance(scope, ChannelLocation) and context.permissions.can_manage_guild():
            button: discord.ui.Button[Any] = discord.ui.Button(
                label="Server defaults", style=ButtonStyle.blurple
            )
            self.add_control(
                button, lambda interaction: self._run_command(interaction, "settings", all=True)
            )

    async def authorize_interaction(self, interaction: discord.Interaction) -> bool:
        """Close the panel if its user may no longer view the settings of its scope."""
        command, scope = COMMANDS["settings"], self._scope
        context = self._dispatcher.context_factory.create_interaction_context(interaction, command)
        if isinstance(scope, ChannelLocation):
            is_permitted = (
                context.is_in_guild
                and context.permissions.is_admin(scope)
                and context.permissions.can_view(scope)
            )
        else:
            is_permitted = context.permissions.can_manage_guild()
        if is_permitted and router.is_permitted_by_blocklist(context, command):
            return True
        self.stop()
        await close_message(interaction, _PERMISSION_LOST_TEXT)
        return False

    async def _open_value_modal(self, name: str, interaction: discord.Interaction) -> None:
        definition = settings_schema.SETTING_DEFINITIONS[name]
        text_input: discord.ui.TextInput[Any] = discord.ui.TextInput(
            default=self._formatted_values[name]
        )
        description = f"It takes {definition.converter.expected_description}; or default.".replace(
            "`", ""
        )
        modal = discord.ui.Modal(title=name, timeout=_IDLE_TIMEOUT_SECONDS)
        modal.add_item(
            discord.ui.Label(text="New value", description=description[:100], component=text_input)
        )

        async def submit_value(interaction: discord.Interaction, /) -> None:
            claim_interaction(interaction)
            if await self.authorize_interaction(interaction):
                await self._run_scoped_command(
                    "set", interaction, name=name, value=text_input.value
                )

        modal.on_submit = submit_value  # type: ignore[method-assign]
        await interaction.response.send_modal(modal)

    async def _run_scoped_command(
        self, command_name: str, interaction: discord.Interaction, /, **options: Any
    ) -> None:
        """Run `command_name` with `options` on the panel's channel or guild."""
        scope = self._scope
        options |= (
            {"where": f"<#{scope.settings_channel_id}>"}
            if isinstance(scope, ChannelLocation)
            else {"all": True}
        )
        await self._run_command(interaction, command_name, **options)

    async def _run_command(
        self, interaction: discord.Interaction, command_name: str, /, **options: Any
    ) -> None:
        await interaction.response.defer()
        context = self._dispatcher.context_factory.create_panel_context(interaction, self._scope)
        await self._dispatcher.run_with_options(context, COMMANDS[command_name], options)
        updated_panel = SettingsPanel(self._dispatcher, context, context.responder.scope)
        self.stop()
        content = sending.truncate_content(
            f"{updated_panel.text}\n\n{context.responder.reply_text}"
        )
        await interaction.edit_original_response(
            content=content, view=updated_panel, allowed_mentions=sending.NO_MENTIONS
        )


async def send_panel(
    dispatcher: CommandDispatcher,
    context: CommandContext[InteractionResponder],
    scope: ChannelLocation | GuildScope,
) -> None:
    """Send the settings panel of `scope` as an ephemeral message."""
    panel = SettingsPanel(dispatcher, context, scope)
    await context.responder.send_message(panel.text, ephemeral=True, view=panel)
