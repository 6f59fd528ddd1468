"""Handles component interactions that no live view has claimed, as after a restart."""

from functools import partial

import discord
from cachetools import TTLCache

from bot.commands import privacy
from bot.commands.context import CommandContext
from bot.commands.registry import COMMANDS
from bot.discord_adapter import views
from bot.discord_adapter.dispatcher import CommandDispatcher

_COMPONENT_TYPES = (discord.InteractionType.component, discord.InteractionType.modal_submit)
_MAX_ANSWERED_MESSAGES = 10_000
_ANSWERED_TTL_SECONDS = 60
"""Covers the delay between the first press and the removal of the buttons."""


class OrphanedComponentHandler:
    """Serves the stateless `optout` buttons, and reports any other component as expired."""

    def __init__(self, dispatcher: CommandDispatcher) -> None:
        self._dispatcher = dispatcher
        self._answered_message_ids: TTLCache[int, bool] = TTLCache(
            _MAX_ANSWERED_MESSAGES, _ANSWERED_TTL_SECONDS
        )

    async def handle_interaction(self, interaction: discord.Interaction) -> None:
        """Respond to `interaction` unless a live view has claimed it.

        discord.py schedules a view's task before this listener, so any claim is already made.
        """
        if interaction.type not in _COMPONENT_TYPES or views.is_claimed(interaction):
            return
        press, message = views.parse_optout_press(interaction), interaction.message
        if not (press and message) or message.id in self._answered_message_ids:
            await views.send_refusal(interaction, views.EXPIRED_TEXT)
        elif interaction.user.id != press.owner_id:
            await views.send_refusal(interaction, views.NOT_OWNER_TEXT)
        else:
            self._answered_message_ids[message.id] = True
            context = self._dispatcher.context_factory.create_interaction_context(
                interaction, COMMANDS["optout"]
            )
            await self._dispatcher.run_with_error_handling(
                context, partial(_apply_optout_press, context, interaction, press)
            )


async def _apply_optout_press(
    context: CommandContext, interaction: discord.Interaction, press: views.OptOutButtonEvent
) -> None:
    """Apply `press` without the router, because the command already passed its rate limit."""
    result_text = views.CONFIRMED_TEXT if press.is_confirmed else views.CANCELLED_TEXT
    await views.close_message(interaction, result_text)
    if press.is_confirmed:
        await privacy.handle_optout(context, confirm=True)
