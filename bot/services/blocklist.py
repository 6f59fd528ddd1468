"""Parses and loads blocklists."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from sqlite3 import Connection
from typing import Self

from bot.errors import UserError
from bot.storage import rules
from bot.storage.rules import BlockedMember as BlockedMember
from bot.text.phrases import Phrase
from bot.types import GuildScope

MAX_PHRASE_LENGTH = 200
MAX_BLOCK_COUNT = 5000

parse_entry = lru_cache(maxsize=2 * MAX_BLOCK_COUNT)(Phrase.from_text)
"""Cached, so that a write transaction reuses the entries that a reader has parsed."""


@dataclass(frozen=True)
class Blocklist:
    """The blocked phrases, members and roles of a guild, or the entries of one command."""

    phrases: dict[Phrase, str]
    """Maps each parsed phrase to its input text."""
    members: list[BlockedMember]

    @classmethod
    def from_texts(cls, texts: Iterable[str], members: Iterable[BlockedMember] = ()) -> Self:
        """Return the blocklist of `texts` and `members`, without duplicates."""
        phrases: dict[Phrase, str] = {}
        for text in texts:
            phrases.setdefault(parse_phrase(text, parse_entry), " ".join(text.split()))
        return cls(phrases, list(dict.fromkeys(members)))

    def __len__(self) -> int:
        return len(self.phrases) + len(self.members)

    def subtract(self, other: Blocklist) -> Blocklist:
        """Return the entries that are not in `other`."""
        other_members = set(other.members)
        return Blocklist(
            {phrase: text for phrase, text in self.phrases.items() if phrase not in other.phrases},
            [member for member in self.members if member not in other_members],
        )


def load_blocklist(connection: Connection, guild: GuildScope) -> Blocklist:
    """Return the stored blocklist of `guild`, sorted."""
    texts = rules.get_blocked_phrases(connection, [guild.guild_id]).get(guild.guild_id, [])
    members = rules.get_blocked_members(connection, [guild.guild_id]).get(guild.guild_id, ())
    return Blocklist.from_texts(sorted(texts, key=str.casefold), sorted(members))


def parse_phrase(text: str, parse: Callable[[str], Phrase] = Phrase.from_text) -> Phrase:
    """Return `parse(text)`. Raise `UserError` if `text` is too long or has no terms."""
    if len(text) > MAX_PHRASE_LENGTH:
        raise UserError(
            f"The phrase has {len(text):,} characters; expected at most {MAX_PHRASE_LENGTH}.",
            code="phrase_too_long",
        )
    if not (phrase := parse(text)).text:
        raise UserError(
            "A phrase must contain at least one letter, digit or emoji.",
            code="phrase_without_terms",
        )
    return phrase
