"""Passes text commands and slash commands to the command dispatcher."""

import discord

from bot.commands import router
from bot.discord_adapter import slash
from bot.discord_adapter.client import BaseCog, MarkovBot
from bot.discord_adapter.messages import MessageKind
from bot.discord_adapter.orphaned_components import OrphanedComponentHandler


class CommandsCog(BaseCog):
    """Registers the text command handler, the slash commands and the context menu."""

    async def cog_load(self) -> None:
        self.bot.add_message_handler(MessageKind.COMMAND, self.run_text_command)
        handler = OrphanedComponentHandler(self.bot.dispatcher)
        self.bot.add_listener(handler.handle_interaction, "on_interaction")
        for group in slash.build_command_groups(self.bot.dispatcher):
            self.bot.tree.add_command(group)
        self.bot.tree.add_command(slash.build_context_menu(self.bot.dispatcher))

    async def run_text_command(self, message: discord.Message, _: MessageKind) -> None:
        context = self.bot.context_factory.create_message_context(message)
        parsed_command = router.parse_command(
            router.strip_command_prefix(context.command_prefix, message.content) or ""
        )
        await self.bot.dispatcher.run_text_command(context, parsed_command)


async def setup(bot: MarkovBot) -> None:
    """Add `CommandsCog` to `bot`."""
    await bot.add_cog(CommandsCog(bot))
