"""The Discord implementations of `Responder`, which documents their public methods."""

import asyncio
import io
import logging
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

import discord

from bot.clock import to_unix_seconds
from bot.commands.context import JsonLinesWriter, ListItem, RateLimit, Responder, Selection
from bot.discord_adapter import sending, uploads
from bot.discord_adapter.item_picker import ItemPicker
from bot.discord_adapter.permissions import DiscordPermissionChecker
from bot.discord_adapter.progress import MessageProgressReporter
from bot.discord_adapter.views import (
    CANCELLED_TEXT,
    CONFIRMED_TEXT,
    POLL_TIMEOUT_SECONDS,
    ConfirmationView,
    PollView,
    close_message,
    create_optout_buttons,
)
from bot.errors import UserError
from bot.imports.progress import ProgressReporter
from bot.text.postprocessing import escape_markdown
from bot.types import ChannelLocation, GuildScope

log = logging.getLogger(__name__)

DEFERRAL_DELAY_SECONDS = 2
"""Discord requires a response to an interaction within 3 seconds."""
_PERMISSION_DM_LIMIT = RateLimit("DMs about a permission", max_uses=2, window_seconds=600)
"""A DM can be rejected too, and each rejected request counts towards an IP ban."""
_PERMISSION_LOST_TEXT = "You no longer have the permissions for that. Nothing was changed."
_PLACEHOLDER_RESOLUTION_TEXT = "Done."


class DiscordResponder(Responder):
    """Implements formatting and prompts on top of `send_message`, which each subclass defines."""

    def __init__(
        self,
        client: discord.Client,
        permissions: DiscordPermissionChecker,
        destination: discord.abc.Messageable,
    ) -> None:
        self._client = client
        self._permissions = permissions
        self._caller_id = permissions.caller_id
        self._destination = destination
        self.channel_id = permissions.channel.posted_channel_id if permissions.channel else 0
        """The channel or thread of the invocation, or 0 in a DM."""
        self._has_sent_dm = self._has_announced_dm = False

    @abstractmethod
    async def send_message(
        self, text: str, *, ephemeral: bool = False, **options: Any
    ) -> sending.SentMessage:
        """Send `text` with discord.py's `options`. Only an interaction supports `ephemeral`."""

    async def send_error(self, text: str) -> None:
        """Send the error message `text`, or report a missing send permission by DM."""
        try:
            await self.send_message(text, ephemeral=True)
        except sending.SendPermissionError as error:
            log.warning("Missing permission to send messages in channel %d", self.channel_id)
            with suppress(UserError):
                self._permissions.enforce_rate_limit(_PERMISSION_DM_LIMIT)
                await self._send_private_message(str(error))

    async def finish_without_reply(self) -> None:
        """End the invocation without output. Only an interaction needs a request for that."""

    def escape_text(self, text: str, *, as_spoiler: bool = False) -> str:
        return f"||{escape_markdown(text)}||" if as_spoiler else escape_markdown(text)

    def format_time(self, snowflake: int) -> str:
        return f"<t:{to_unix_seconds(snowflake)}:f>"

    async def send_reply(self, text: str, *, footer: str = "", data: object = None) -> None:
        await self.send_message(_append_footer(text, footer))

    async def send_private_reply(self, text: str, files: Sequence[discord.File] = ()) -> None:
        attachments = [*files, *filter(None, [sending.create_overflow_file(text)])]
        for part_number, file in enumerate(attachments or [None], 1):
            caption = f"Part {part_number} of {len(attachments)}." if part_number > 1 else text
            await self._send_private_message(caption, file=file)
        await self._announce_dm()

    async def send_sentence(self, sentence: str, footer: str = "") -> int | None:
        return (await self.send_message(_append_footer(escape_markdown(sentence), footer))).id

    async def send_image(self, text: str, file_name: str, png: bytes) -> None:
        await self.send_message(text, file=discord.File(io.BytesIO(png), file_name))

    async def send_json_lines(
        self, file_stem: str, write_lines: JsonLinesWriter, format_caption: Callable[[int], str]
    ) -> None:
        async with uploads.create_json_lines_files(file_stem, write_lines) as (line_count, files):
            await self.send_private_reply(format_caption(line_count), files if line_count else [])

    async def prompt_choice(self, question: str, labels: Sequence[str]) -> int | None:
        return await self._run_prompt(question, ConfirmationView(self._caller_id, labels))

    async def select_items(
        self, heading: str, items: Sequence[ListItem], labels: Sequence[str]
    ) -> Selection | None:
        picker = ItemPicker(self._caller_id, heading, items, labels)
        label_index = await self._run_prompt(picker.render_page(), picker, is_private=True)
        if label_index is None:
            return None
        return Selection(label_index, sorted(picker.selected_indexes))

    async def prompt_channel_exclusions(self, question: str, label: str) -> Collection[int] | None:
        view = ConfirmationView(self._caller_id, [label])
        view.add_channel_picker()
        return None if await self._run_prompt(question, view) is None else view.excluded_channel_ids

    async def offer_optout(self, question: str) -> None:
        await self.send_message(question, view=create_optout_buttons(self._caller_id))

    async def run_poll(
        self, text: str, labels: Sequence[str], format_result: Callable[[list[int]], str]
    ) -> None:
        view = PollView(self._caller_id, labels, self._permissions.can_vote)
        footer = f"Vote within {POLL_TIMEOUT_SECONDS} seconds."
        message = await self.send_message(_append_footer(text, footer), view=view)
        vote_counts = await view.wait_for_votes()
        with suppress(discord.NotFound):
            await message.replace_content(format_result(vote_counts))

    async def show_settings_panel(self, scope: ChannelLocation | GuildScope) -> bool:
        return False

    async def delete_message(self, channel_id: int, message_id: int) -> None:
        channel = self._client.get_partial_messageable(channel_id)
        with suppress(discord.NotFound):
            await channel.get_partial_message(message_id).delete()

    def create_progress_reporter(self) -> ProgressReporter:
        return MessageProgressReporter(self._send_progress_message)

    async def _send_progress_message(self) -> discord.Message:
        return await sending.send_message(self._destination, "Seeding…")

    async def _open_dm(self) -> discord.DMChannel:
        return await self._client.create_dm(discord.Object(self._caller_id))

    async def _send_private_message(self, text: str, **options: Any) -> sending.SentMessage:
        try:
            message = await sending.send_message(await self._open_dm(), text, **options)
        except discord.Forbidden:
            raise UserError(
                "A private response requires a DM. Allow DMs, or use the slash command.",
                code="dm_closed",
            ) from None
        self._has_sent_dm = True
        return sending.SentMessage.from_message(message)

    async def _announce_dm(self) -> None:
        """Post in the guild channel that a DM was sent, at most once per command."""
        if self._has_sent_dm and self._permissions.channel and not self._has_announced_dm:
            self._has_announced_dm = True
            with suppress(sending.SendPermissionError):
                await self.send_message("I have sent you a DM.")

    async def _run_prompt(
        self, text: str, view: ConfirmationView, *, is_private: bool = False
    ) -> int | None:
        """Send `text` with `view`, and return as `prompt_choice` does."""
        send = self._send_private_message if is_private else self.send_message
        message = await send(text, view=view)
        await self._announce_dm()
        await view.wait()
        if not (interaction := view.press):
            with suppress(discord.HTTPException):
                await message.replace_content("No answer, so nothing was changed.")
            return None
        if view.selected_index is None:
            await close_message(interaction, CANCELLED_TEXT)
            return None
        is_permitted = await self._permissions.revalidate_checks(interaction)
        await close_message(interaction, CONFIRMED_TEXT if is_permitted else _PERMISSION_LOST_TEXT)
        return view.selected_index if is_permitted else None


class MessageResponder(DiscordResponder):
    """Responds to a message with channel messages, which reply to `reference` if it is set."""

    def __init__(
        self,
        client: discord.Client,
        permissions: DiscordPermissionChecker,
        destination: discord.abc.Messageable,
        reference: discord.MessageReference | None,
    ) -> None:
        super().__init__(client, permissions, destination)
        self._reference = reference

    async def send_message(
        self, text: str, *, ephemeral: bool = False, **options: Any
    ) -> sending.SentMessage:
        message = await sending.send_message(
            self._destination, text, reference=self._reference, **options
        )
        return sending.SentMessage.from_message(message)


class ReplayResponder(DiscordResponder):
    """Responds to a missed command both in `channel` and by DM, and ignores delivery failures."""

    def __init__(
        self,
        client: discord.Client,
        permissions: DiscordPermissionChecker,
        channel: ChannelLocation,
    ) -> None:
        destination = client.get_partial_messageable(
            channel.posted_channel_id, guild_id=channel.guild_id
        )
        super().__init__(client, permissions, destination)

    async def send_message(
        self, text: str, *, ephemeral: bool = False, **options: Any
    ) -> sending.SentMessage:
        return sending.SentMessage.from_message(
            await sending.send_message(self._destination, text, **options)
        )

    async def send_reply(self, text: str, *, footer: str = "", data: object = None) -> None:
        text = f"I was offline when <@{self._caller_id}> asked in <#{self.channel_id}>. {text}"
        with suppress(*sending.REQUEST_ERRORS):
            await self.send_message(text)
        with suppress(UserError, *sending.REQUEST_ERRORS):
            await self._send_private_message(text)


class InteractionResponder(DiscordResponder):
    """Responds through `interaction`, and with ordinary messages once its token has expired."""

    def __init__(
        self,
        client: discord.Client,
        permissions: DiscordPermissionChecker,
        interaction: discord.Interaction,
    ) -> None:
        destination: Any = interaction.channel
        super().__init__(client, permissions, destination)
        self.panel_sender: Callable[[ChannelLocation | GuildScope], Awaitable[None]] | None = None
        """Sends the settings panel of a scope. None if the command has no panel."""
        self._interaction = interaction
        self._is_placeholder_ephemeral: bool | None = None
        """The visibility of the "thinking" placeholder of a deferral. None if there is none."""
        self._response_lock = asyncio.Lock()

    async def send_message(
        self, text: str, *, ephemeral: bool = False, **options: Any
    ) -> sending.SentMessage:
        interaction, ephemeral = self._interaction, ephemeral or self.prefers_ephemeral
        if interaction.is_expired():
            destination = await self._open_dm() if ephemeral else self._destination
            return sending.SentMessage.from_message(
                await sending.send_message(destination, text, **options)
            )
        arguments = sending.build_send_arguments(text, ephemeral=ephemeral, **options)
        async with self._response_lock:
            if self._is_placeholder_ephemeral is not None:
                return await self._replace_placeholder(arguments)
            if interaction.response.is_done():
                return await self._send_followup(arguments)
            response = await interaction.response.send_message(**arguments)
            return sending.SentMessage(response.message_id, interaction.edit_original_response)

    async def send_image(self, text: str, file_name: str, png: bytes) -> None:
        await self._defer_response(ephemeral=self.prefers_ephemeral)
        await super().send_image(text, file_name, png)

    async def send_json_lines(
        self, file_stem: str, write_lines: JsonLinesWriter, format_caption: Callable[[int], str]
    ) -> None:
        await self._defer_response(ephemeral=True)  # An upload can exceed the response deadline.
        await super().send_json_lines(file_stem, write_lines, format_caption)

    async def show_settings_panel(self, scope: ChannelLocation | GuildScope) -> bool:
        if self.panel_sender:
            await self.panel_sender(scope)
        return self.panel_sender is not None

    async def finish_without_reply(self) -> None:
        """Defer and delete the response, because Discord shows a missing one as a failure."""
        await self._defer_response(ephemeral=True)
        if self._is_placeholder_ephemeral is not None:
            await self._interaction.delete_original_response()

    async def defer_after_delay(self) -> None:
        """Defer after `DEFERRAL_DELAY_SECONDS`. Until then, a reply can choose its visibility."""
        await asyncio.sleep(DEFERRAL_DELAY_SECONDS)
        with suppress(*sending.REQUEST_ERRORS):
            await self._defer_response(ephemeral=self.prefers_ephemeral)

    async def _defer_response(self, *, ephemeral: bool) -> None:
        async with self._response_lock:
            if not self._interaction.response.is_done():
                await self._interaction.response.defer(ephemeral=ephemeral, thinking=True)
                self._is_placeholder_ephemeral = ephemeral

    async def _replace_placeholder(self, arguments: dict[str, Any]) -> sending.SentMessage:
        """Send the first message after a deferral. `arguments` are from `build_send_arguments`.

        An edit can change neither the visibility nor, in discord.py, the suppression of embeds.
        Discord treats a follow-up as an edit until the placeholder is resolved, so a reply that
        needs either change resolves it first.
        """
        edit, text = self._interaction.edit_original_response, arguments["content"]
        if arguments["ephemeral"] == self._is_placeholder_ephemeral and "://" not in text:
            message = await edit(
                content=text,
                attachments=[arguments["file"]] if "file" in arguments else [],
                view=arguments.get("view"),
                allowed_mentions=sending.NO_MENTIONS,
            )
            self._is_placeholder_ephemeral = None
            return sending.SentMessage(message.id, edit)
        await edit(content=_PLACEHOLDER_RESOLUTION_TEXT)
        self._is_placeholder_ephemeral = None
        followup = await self._send_followup(arguments)
        with suppress(*sending.REQUEST_ERRORS):
            await self._interaction.delete_original_response()
        return followup

    async def _send_followup(self, arguments: dict[str, Any]) -> sending.SentMessage:
        return sending.SentMessage.from_message(
            await self._interaction.followup.send(wait=True, **arguments)
        )

    async def _send_private_message(self, text: str, **options: Any) -> sending.SentMessage:
        if self._interaction.is_expired():
            return await super()._send_private_message(text, **options)
        return await self.send_message(text, ephemeral=True, **options)

    async def _send_progress_message(self) -> discord.Message:
        message = await super()._send_progress_message()
        await self.send_message(
            "Started. The message in the channel shows the progress.", ephemeral=True
        )
        return message


class PanelResponder(DiscordResponder):
    """Captures a command's reply for display in the settings panel. Prompts become follow-ups."""

    def __init__(
        self,
        client: discord.Client,
        permissions: DiscordPermissionChecker,
        interaction: discord.Interaction,
        scope: ChannelLocation | GuildScope,
    ) -> None:
        destination: Any = interaction.channel
        super().__init__(client, permissions, destination)
        self.scope = scope
        """The scope that the panel shows after the command."""
        self.reply_text = ""
        self._interaction = interaction
        self._followup_responder = InteractionResponder(client, permissions, interaction)

    async def send_message(
        self, text: str, *, ephemeral: bool = False, **options: Any
    ) -> sending.SentMessage:
        if options:  # A prompt has a view, and needs a message of its own.
            return await self._followup_responder.send_message(text, ephemeral=True, **options)
        self.reply_text = text
        return sending.SentMessage(None, self._interaction.edit_original_response)

    async def send_private_reply(self, text: str, files: Sequence[discord.File] = ()) -> None:
        """Discard `text`, the settings of every channel, which does not fit in the panel."""

    async def show_settings_panel(self, scope: ChannelLocation | GuildScope) -> bool:
        self.scope = scope
        return True


def _append_footer(text: str, footer: str) -> str:
    return f"{text}\n-# {footer}" if footer else text
