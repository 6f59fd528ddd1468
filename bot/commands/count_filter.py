"""Restricts the message counts in a reply to the channels that its readers can read.

An erasure applies to every channel in its scope. Its count, and whether it asks for confirmation,
must not be an oracle for the content of the others.
"""

import asyncio
from collections.abc import Mapping, Sequence

from bot.commands import formatting
from bot.commands.channel_selection import is_hidden_from_readers
from bot.commands.context import CommandContext
from bot.services.erasures import Erasure
from bot.types import ChannelLocation, GlobalScope, Scope


def can_disclose(context: CommandContext, channel: ChannelLocation, *, is_public: bool) -> bool:
    """Return whether the caller, and if `is_public` every reader here, can read `channel`."""
    return context.permissions.can_read_history(channel) and not (
        is_public and is_hidden_from_readers(context, channel)
    )


class CountFilter:
    """Counts and formats messages for the reply to a command that applies to `scopes`.

    `is_private` is whether the command's slash response is ephemeral. `includes_private_threads`
    is whether each channel in `scopes` includes its private threads. `GlobalScope` is for the
    caller's own messages, and is not filtered.
    """

    def __init__(
        self,
        context: CommandContext,
        scopes: Sequence[Scope],
        *,
        is_private: bool = False,
        includes_private_threads: bool = False,
    ) -> None:
        self._context = context
        self._is_public = context.is_text_command or not (is_private or context.has_hidden_target)
        self._is_filtered = bool(context.caller_id) and GlobalScope() not in scopes
        visibilities = [
            not isinstance(scope, ChannelLocation) or self.is_visible(scope) for scope in scopes
        ]
        has_implicit_channels = includes_private_threads or not isinstance(
            scopes[0], ChannelLocation
        )
        self.has_visible = any(visibilities)
        self.has_hidden = self._is_filtered and (has_implicit_channels or not all(visibilities))
        """Whether uncounted channels may be affected. It depends on `scopes` and permissions,
        never on data: even the existence of a private thread is confidential."""

    @property
    def notice(self) -> str:
        """A sentence to append to a text with a count. Empty unless `has_hidden`."""
        text = (
            " This includes any hidden channel or private thread, whose messages are not counted."
        )
        return text if self.has_hidden else ""

    def is_visible(self, channel: ChannelLocation) -> bool:
        """Return whether the reply may disclose the counts of `channel`."""
        return not self._is_filtered or can_disclose(
            self._context, channel, is_public=self._is_public
        )

    async def sum_visible(self, counts: Mapping[ChannelLocation, int]) -> int:
        """Return the sum of `counts` over the visible channels."""
        total_count = 0
        for channel, count in counts.items():
            if self.is_visible(channel):
                total_count += count
            await asyncio.sleep(0)  # The visibility rule is slow, with up to 500 channels.
        return total_count

    async def count_messages(self, erasure: Erasure) -> int:
        """Return the number of visible messages that `erasure` would erase."""
        return await self.sum_visible(
            await self._context.services.erasure.count_by_channel(erasure)
        )

    async def erase_messages(self, erasure: Erasure) -> int:
        """Apply `erasure` to its whole scope, and return the number of visible messages erased."""
        return await self.sum_visible(
            await self._context.services.erasure.erase_by_channel(erasure)
        )

    def format_count(self, count: int) -> str:
        """Format `count`, or return a phrase without a number if no scope is visible."""
        return (
            formatting.format_message_count(count) if self.has_visible else "the learned messages"
        )
