"""The discord.py views of confirmation prompts and polls."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import discord
from discord import ButtonStyle, ChannelType

from bot.discord_adapter import sending

log = logging.getLogger(__name__)

PROMPT_TIMEOUT_SECONDS = 120
POLL_TIMEOUT_SECONDS = 30
MODEL_CHANNEL_TYPES = [
    ChannelType.text,
    ChannelType.news,
    ChannelType.voice,
    ChannelType.stage_voice,
    ChannelType.forum,
]
CONFIRMED_TEXT = "Confirmed."
CANCELLED_TEXT = "Cancelled. Nothing was changed."
EXPIRED_TEXT = "This prompt has expired or was already answered. Run the command again."
NOT_OWNER_TEXT = "Only the member who sent the command can use these buttons."
MAX_SELECT_OPTIONS = 25
_CLAIM_KEY = "is_claimed"
_OPTOUT_CUSTOM_ID_PATTERN = re.compile(r"optout:(?P<action>erase|cancel):(?P<owner_id>[0-9]+)")

type ComponentCallback = Callable[[discord.Interaction], Awaitable[None]]


def claim_interaction(interaction: discord.Interaction) -> None:
    """Mark `interaction` as handled by a live view. Call it before the view's first `await`."""
    interaction.extras[_CLAIM_KEY] = True


def is_claimed(interaction: discord.Interaction) -> bool:
    """Return whether a live view has called `claim_interaction` on `interaction`."""
    return _CLAIM_KEY in interaction.extras


async def send_refusal(interaction: discord.Interaction, text: str) -> None:
    """Respond to `interaction` with the ephemeral `text`. A failed request is only logged."""
    try:
        await interaction.response.send_message(text, ephemeral=True)
    except sending.REQUEST_ERRORS as error:
        log.warning("Could not refuse interaction %d: %s", interaction.id, error)


async def close_message(interaction: discord.Interaction, text: str) -> None:
    """Replace the message of the pressed component with `text`, and remove its components.

    A failed request is only logged, so that the press still takes effect.
    """
    response = interaction.response
    edit = interaction.edit_original_response if response.is_done() else response.edit_message
    try:
        await sending.SentMessage(None, edit).replace_content(text)
    except sending.REQUEST_ERRORS as error:
        log.warning("Could not respond to interaction %d: %s", interaction.id, error)


class CallbackView(discord.ui.View):
    """A view whose components have plain callbacks, and which claims its interactions."""

    def add_control(self, item: discord.ui.Item[Any], callback: ComponentCallback) -> None:
        item.callback = callback  # type: ignore[method-assign, assignment]
        self.add_item(item)

    async def interaction_check(self, interaction: discord.Interaction) -> bool:
        """Leave a press unclaimed if an earlier press stopped the view after this was queued."""
        if self.is_finished():
            return False
        claim_interaction(interaction)
        return await self.authorize_interaction(interaction)

    async def authorize_interaction(self, interaction: discord.Interaction) -> bool:
        """Return whether `interaction` may proceed. If not, respond to it."""
        return True


class OptOutButtonEvent(NamedTuple):
    """The state that an `optout` button carries in its `custom_id`."""

    owner_id: int
    is_confirmed: bool


def create_optout_buttons(owner_id: int) -> discord.ui.View:
    """Return stateless Erase and Cancel buttons, which `orphaned_components` serves."""
    view = discord.ui.View()
    for label, style in (("Erase", ButtonStyle.red), ("Cancel", ButtonStyle.grey)):
        custom_id = f"optout:{label.lower()}:{owner_id}"
        view.add_item(discord.ui.Button(label=label, style=style, custom_id=custom_id))
    view.stop()  # discord.py does not register a stopped view.
    return view


def parse_optout_press(interaction: discord.Interaction) -> OptOutButtonEvent | None:
    """Return None unless `interaction` is a press on a button from `create_optout_buttons`."""
    custom_id = interaction.data.get("custom_id") if interaction.data else None
    match = _OPTOUT_CUSTOM_ID_PATTERN.fullmatch(str(custom_id))
    return OptOutButtonEvent(int(match["owner_id"]), match["action"] == "erase") if match else None


class ConfirmationView(CallbackView):
    """A button for each label, and Cancel. The caller's first press stops the view."""

    def __init__(self, caller_id: int, labels: Sequence[str]) -> None:
        super().__init__(timeout=PROMPT_TIMEOUT_SECONDS)
        self._caller_id = caller_id
        self.press: discord.Interaction | None = None
        """The first press, still unacknowledged. None after a timeout."""
        self.selected_index: int | None = None
        """The index of the label that was pressed."""
        self.excluded_channel_ids: set[int] = set()
        """The ids selected in the menu that `add_channel_picker` adds."""
        for index, label in enumerate(labels):
            button: discord.ui.Button[Any] = discord.ui.Button(label=label, style=ButtonStyle.red)
            self.add_control(button, partial(self._record_press, index))
        self.add_control(discord.ui.Button(label="Cancel"), partial(self._record_press, None))

    def add_channel_picker(self) -> None:
        """Add a channel menu. Discord populates it per viewer, so it leaks no hidden channel."""
        picker: discord.ui.ChannelSelect[Any] = discord.ui.ChannelSelect(
            placeholder="Leave out…",
            channel_types=MODEL_CHANNEL_TYPES,
            min_values=0,
            max_values=MAX_SELECT_OPTIONS,
        )

        async def store_exclusions(interaction: discord.Interaction) -> None:
            self.excluded_channel_ids = {channel.id for channel in picker.values}
            await interaction.response.defer()

        self.add_control(picker, store_exclusions)

    async def authorize_interaction(self, interaction: discord.Interaction) -> bool:
        if interaction.user.id != self._caller_id:
            await send_refusal(interaction, NOT_OWNER_TEXT)
        return interaction.user.id == self._caller_id

    async def _record_press(self, index: int | None, interaction: discord.Interaction) -> None:
        self.selected_index, self.press = index, interaction
        self.stop()


class PollView(CallbackView):
    """A vote button for each label. The poll ends at its timeout, or when the caller ends it."""

    def __init__(
        self, caller_id: int, labels: Sequence[str], can_vote: Callable[[discord.abc.User], bool]
    ) -> None:
        super().__init__(timeout=None)  # Each vote would restart discord.py's timeout.
        self._caller_id = caller_id
        self._labels = labels
        self._can_vote = can_vote
        self._votes_by_member_id: dict[int, int] = {}
        for index, label in enumerate(labels):
            button: discord.ui.Button[Any] = discord.ui.Button(
                label=label, style=ButtonStyle.blurple
            )
            self.add_control(button, partial(self._record_vote, index))
        self.add_control(discord.ui.Button(label="Reveal"), self._end_poll)

    async def wait_for_votes(self) -> list[int]:
        """Wait until the poll ends, and return the vote count of each label."""
        timer = asyncio.get_running_loop().call_later(POLL_TIMEOUT_SECONDS, self.stop)
        try:
            await self.wait()
        finally:
            timer.cancel()
        return [
            list(self._votes_by_member_id.values()).count(index)
            for index in range(len(self._labels))
        ]

    async def _record_vote(self, index: int, interaction: discord.Interaction) -> None:
        if (
            not self._can_vote(interaction.user)
            or self._votes_by_member_id.get(interaction.user.id) == index
        ):
            await interaction.response.defer()
            return
        self._votes_by_member_id[interaction.user.id] = index
        await interaction.response.send_message(f"You say: {self._labels[index]}.", ephemeral=True)

    async def _end_poll(self, interaction: discord.Interaction) -> None:
        if interaction.user.id == self._caller_id:
            await interaction.response.defer()
            self.stop()
        else:
            await interaction.response.send_message(
                "Only the member who started the game can end it.", ephemeral=True
            )
