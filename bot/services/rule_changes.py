"""The rule changes that erase no messages, which `RuleService` applies."""

from dataclasses import dataclass
from sqlite3 import Connection
from typing import Protocol

from bot.services.blocklist import Blocklist, load_blocklist, parse_entry
from bot.storage import guilds, rules
from bot.types import GuildScope


class RuleChange[Result](Protocol):
    """A change to the stored rules that runs in one write transaction."""

    def apply(self, connection: Connection, cutoff: int) -> Result:
        """Write the change with the timestamp `cutoff`, and return its result."""


@dataclass
class OptInMember:
    """Ends a member's opt-out. Messages from before the opt-in remain excluded."""

    member_id: int
    missed_at: int | None = None
    """The time of a request that was missed during a gap. A later opt-out takes precedence."""

    def apply(self, connection: Connection, cutoff: int) -> bool:
        """End the opt-out at `missed_at` or `cutoff`. Return False if none was active then."""
        opt_out = rules.get_opt_outs(connection, [self.member_id]).get(self.member_id)
        if (
            not opt_out
            or opt_out.opted_in_at is not None
            or (self.missed_at and self.missed_at < opt_out.opted_out_at)
        ):
            return False
        rules.upsert_opt_out(
            connection, self.member_id, opt_out._replace(opted_in_at=self.missed_at or cutoff)
        )
        return True


@dataclass
class SetImitationConsent:
    """Grants or revokes the imitation consent of `member_id`."""

    member_id: int
    is_allowed: bool

    def apply(self, connection: Connection, cutoff: int) -> None:
        rules.set_imitation_consent(connection, self.member_id, self.is_allowed)


@dataclass
class UnblockEntries:
    """Removes `entries` from the blocklist of `guild`."""

    guild: GuildScope
    entries: Blocklist

    def apply(self, connection: Connection, cutoff: int) -> Blocklist:
        """Remove `entries`, and return those that were not in the blocklist."""
        guild_id = self.guild.guild_id
        missing_entries = self.entries.subtract(load_blocklist(connection, self.guild))
        stored_texts = rules.get_blocked_phrases(connection, [guild_id]).get(guild_id, [])
        unblocked_texts = [
            text for text in stored_texts if parse_entry(text) in self.entries.phrases
        ]
        rules.unblock_phrases(connection, guild_id, unblocked_texts)
        rules.unblock_members(
            connection, guild_id, (member_id.id for member_id in self.entries.members)
        )
        if len(missing_entries) < len(self.entries):  # Catch-up must not restore erased messages.
            guilds.raise_learn_after(connection, guild_id, cutoff)
        return missing_entries
