"""The context of one command invocation, and the protocols that each front end implements."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Final, NamedTuple, Protocol

from bot.app import Application
from bot.errors import UserError
from bot.imports.progress import ProgressReporter
from bot.reconciliation.history import HistoryClient
from bot.services.settings_schema import ChannelSettings
from bot.types import ChannelLocation, GuildScope

type JsonLinesWriter = Callable[[IO[bytes]], Awaitable[int]]
"""Writes JSON Lines to a file, and returns the line count."""


class SilentCommandError(Exception):
    """Aborts a command without any reply to the caller."""


class TemporaryRefusalError(UserError):
    """A refusal due to a mute or a rate limit. Public replies to it are rate-limited."""


class DiscordRequiredError(UserError):
    """The operation is unavailable in the terminal."""

    def __init__(self) -> None:
        super().__init__(
            "This command needs Discord, and is unavailable in the terminal.",
            code="requires_discord",
        )


class Attachment(NamedTuple):
    """An input file of a command. `size` is in bytes."""

    name: str
    size: int
    fetch: Callable[[Path], Awaitable[Path]]
    """Takes a temporary directory, and returns a path from which the file can be read."""


class FileSizeLimit(NamedTuple):
    """The maximum size of an import file, before and after decompression."""

    max_file_bytes: int
    max_decompressed_bytes: int


class RateLimit(NamedTuple):
    """At most `max_uses` in any period of `window_seconds`, per member or per channel."""

    name: str
    max_uses: int
    window_seconds: float
    is_per_channel: bool = False


class ListItem(NamedTuple):
    """An entry of the list in `Responder.select_items`."""

    text: str
    """Markdown, with user-supplied text escaped."""
    menu_label: str
    """Plain text for the select menu. Empty if the item is not selectable."""


class Selection(NamedTuple):
    """The result of `Responder.select_items`."""

    label_index: int
    item_indexes: list[int]


class PermissionChecker(Protocol):
    """Authorizes the caller of one command."""

    is_operator: bool
    """Whether the caller is the operator, in the terminal."""

    def get_role_ids(self) -> Iterable[int]:
        """Return the ids of the caller's roles."""

    def can_manage_guild(self) -> bool:
        """Return whether the caller has Manage Server."""

    def is_admin(self, channel: ChannelLocation) -> bool:
        """Return whether the caller has Manage Server, or Manage Channel in `channel`."""

    def is_moderator(self, channel: ChannelLocation) -> bool:
        """Return whether the caller is an admin of `channel`, or has Manage Messages in it."""

    def can_view(self, channel: ChannelLocation) -> bool:
        """Return whether the caller can view `channel`."""

    def can_read_history(self, channel: ChannelLocation) -> bool:
        """Return whether the caller can view `channel` and read its history."""

    def require_guild_access(self) -> None:
        """Raise `UserError` unless the command may apply to the whole guild."""

    def require_model_access(self, channel: ChannelLocation) -> None:
        """Raise `UserError` unless the caller may see output from the model of `channel`."""

    def get_source_denial_reason(self, source_channel: ChannelLocation) -> str:
        """Return why text from `source_channel` may not be posted here, or "" if it may."""

    def resolve_channels(self, name_or_id: int | str) -> tuple[int, list[ChannelLocation]]:
        """Return the id of a channel or category, and its channels that the caller can view.

        Raise `UserError` unless `name_or_id` has exactly one visible match.
        """

    def enforce_rate_limit(self, limit: RateLimit) -> None:
        """Count one use against `limit`, or raise `TemporaryRefusalError` if it is exhausted."""

    def run_check(self, check: Callable[[], bool]) -> bool:
        """Return `check()`. If it passes, it must pass again when the caller answers a prompt."""


class Responder(Protocol):
    """Formats and delivers the output of one command, and prompts its caller."""

    outputs_json: bool = False
    """Whether `send_reply` outputs `data` instead of `text`."""
    prefers_ephemeral: bool = False
    """Whether to show all replies to the caller only. Only an interaction supports that."""

    def escape_text(self, text: str, *, as_spoiler: bool = False) -> str:
        """Escape user-supplied `text` for a reply. `as_spoiler` conceals it, where supported."""

    def format_time(self, snowflake: int) -> str:
        """Format the timestamp of `snowflake` in the reader's time zone."""

    async def send_reply(self, text: str, *, footer: str = "", data: object = None) -> None:
        """Send `text`, with `footer` as subtext. `data` is the same result for `--json`."""

    async def send_private_reply(self, text: str) -> None:
        """Send `text` to the caller only, or raise `UserError` if that is impossible."""

    async def send_sentence(self, sentence: str, footer: str = "") -> int | None:
        """Escape and send a generated `sentence`. Return its Discord message id, if any."""

    async def send_image(self, text: str, file_name: str, png: bytes) -> None:
        """Send `text` with the image `png`, as a file named `file_name`."""

    async def send_json_lines(
        self, file_stem: str, write_lines: JsonLinesWriter, format_caption: Callable[[int], str]
    ) -> None:
        """Privately send the output of `write_lines`. `format_caption` takes the line count."""

    async def prompt_choice(self, question: str, labels: Sequence[str]) -> int | None:
        """Ask the caller `question`, and return the index of their choice in `labels`.

        Return None if they cancel, time out, or have lost a permission that the command checked.
        """

    async def select_items(
        self, heading: str, items: Sequence[ListItem], labels: Sequence[str]
    ) -> Selection | None:
        """Privately prompt for `items` and one of `labels`. None is as for `prompt_choice`."""

    async def prompt_channel_exclusions(self, question: str, label: str) -> Collection[int] | None:
        """Ask for confirmation. Return the channel ids that the caller excludes, or None for no."""

    async def offer_optout(self, question: str) -> None:
        """Send `question` with a button that opts the caller out, also after a restart."""

    async def run_poll(
        self, text: str, labels: Sequence[str], format_result: Callable[[list[int]], str]
    ) -> None:
        """Collect votes on `labels`, then show `format_result` of the vote count per label."""

    async def show_settings_panel(self, scope: ChannelLocation | GuildScope) -> bool:
        """Show the interactive settings of `scope`. Return False if that is unsupported."""

    async def delete_message(self, channel_id: int, message_id: int) -> None:
        """Delete the bot's message `message_id`, if it still exists."""

    def create_progress_reporter(self) -> ProgressReporter:
        """Return a reporter that displays the progress of an import."""


class CommandContext[ResponderT: Responder = Responder]:
    """The caller, location and input of one command invocation.

    `channel` is None outside a guild. In the terminal, `caller_id` is 0 and `history` is None.
    `sent_at` is the snowflake of the message or interaction.
    """

    def __init__(
        self,
        application: Application,
        responder: ResponderT,
        permissions: PermissionChecker,
        *,
        channel: ChannelLocation | None,
        caller_id: int,
        sent_at: int,
        history: HistoryClient | None = None,
        file_size_limit: FileSizeLimit | None = None,
    ) -> None:
        self.application = application
        self.services = application.services
        self.command_prefix = application.config.command_prefix
        self.responder: Final = responder
        self.permissions = permissions
        self.caller_id = caller_id
        self.sent_at = sent_at
        self.file_size_limit = file_size_limit
        self._channel = channel
        self._history = history
        self.attachments: Sequence[Attachment] = ()
        self.referenced_message_id: int | None = None
        """The message that the caller replied to, or chose in a context menu."""
        self.is_text_command = False
        """Whether the arguments were parsed from one line, where a flag may be part of a phrase."""
        self.is_inferred = False
        """Whether the command was inferred from free text, so that a change needs confirmation."""
        self.missed_at: int | None = None
        """Equal to `sent_at` if the bot was offline at that time."""
        self.target_channels = [channel] if channel else []
        """The channels that the command applies to: `channel`, unless the caller named others."""
        self.target_mentions = ""
        """The channels and categories that the caller named, as mentions."""
        self.has_hidden_target = False
        """Whether a target channel is hidden from some readers of `channel`."""

    @property
    def is_in_guild(self) -> bool:
        """Whether the command was invoked in a guild channel or in the terminal, not in a DM."""
        return self._channel is not None

    @property
    def channel(self) -> ChannelLocation:
        """The channel of the invocation. Requires `is_in_guild`."""
        assert self._channel, "channel is None: with is_allowed_in_dms, check is_in_guild first"
        return self._channel

    @property
    def history(self) -> HistoryClient:
        """Discord's channels and messages. Raises `DiscordRequiredError` in the terminal."""
        if self._history is None:
            raise DiscordRequiredError
        return self._history

    @property
    def settings(self) -> ChannelSettings:
        """The settings of `channel`. The terminal ignores `source`: it cannot check visibility."""
        settings = self.services.settings.get_settings(self.channel)
        return replace(settings, source="here") if self.permissions.is_operator else settings

    @property
    def is_muted(self) -> bool:
        """Whether the bot is muted in `channel`. A mute does not apply to the terminal."""
        return not self.permissions.is_operator and self.services.settings.is_muted(self.channel)

    def get_scopes(self, whole_guild: bool) -> Sequence[ChannelLocation | GuildScope]:
        """Return the guild scope if `whole_guild`, otherwise `target_channels`."""
        if whole_guild and self.target_mentions:
            raise UserError(
                "Conflicting scopes: specify #channels or `all`, not both.",
                code="conflicting_scopes",
            )
        return [self.get_guild_scope()] if whole_guild else self.target_channels

    def get_guild_scope(self) -> GuildScope:
        """Return the scope of the whole guild, or raise `UserError` if the caller lacks access."""
        self.permissions.require_guild_access()
        return self.channel.guild_scope
