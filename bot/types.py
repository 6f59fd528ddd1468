"""Value types shared by all layers. An id of 0 means absent or unknown."""

from dataclasses import dataclass
from typing import NamedTuple

UNASSIGNED_GUILD_ID = 0
"""The guild id of a channel created by the CLI, until the gateway reports its guild."""
ID_PATTERN = r"(?:[0-9]{1,18}|[1-8][0-9]{18})"
"""Matches a decimal id that fits in a signed 64-bit integer."""
MIN_DISCORD_ID = 10**16
"""Discord snowflakes have at least 17 digits."""


class GuildScope(NamedTuple):
    """The scope of one guild (a Discord server)."""

    guild_id: int


class ChannelLocation(NamedTuple):
    """The location of a message, which determines its model."""

    id: int
    """The id of the channel or private thread that owns the model."""
    guild_id: int = UNASSIGNED_GUILD_ID
    parent_id: int = 0
    """The parent channel id of a private thread, which has a separate model."""
    thread_id: int = 0
    """The id of a public thread, which shares the model of its parent channel."""

    @property
    def guild_scope(self) -> GuildScope:
        return GuildScope(self.guild_id)

    @property
    def settings_channel_id(self) -> int:
        """The id of the channel whose settings apply. A thread inherits its parent's settings."""
        return self.parent_id or self.id

    @property
    def posted_channel_id(self) -> int:
        """The id of the Discord channel or thread that contains the message."""
        return self.thread_id or self.id


@dataclass(frozen=True)
class GlobalScope:
    """The scope of all guilds in the database."""


type Scope = ChannelLocation | GuildScope | GlobalScope
"""The set of channels to which a setting or an erasure applies."""


class MessageRecord(NamedTuple):
    """An input message for ingestion, from the gateway, channel history or an import file."""

    text: str
    id: int = 0
    """A Discord message id, or the negative message key of an exported message without an id."""
    author_id: int = 0
    """A Discord user id."""
    edited_at_ms: int = 0
    """The Unix time of the last edit, in milliseconds. The latest version takes precedence."""
    deduplication_key: str = ""
    """Distinguishes equal texts in a file without ids, such as by timestamp and name.
    Only its hash is stored."""
    tokens: list[str] | None = None
    """The tokens from an export. If set, `text` is not cleaned and tokenized again."""
    speaker: str = ""
    """The speaker label in an import file. It is never stored as text."""
