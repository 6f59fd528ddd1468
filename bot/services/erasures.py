"""The bulk erasure types, which `ErasureService` counts and applies."""

import secrets
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from sqlite3 import Connection

from bot.errors import UserError
from bot.services.blocklist import MAX_BLOCK_COUNT, Blocklist, load_blocklist, parse_phrase
from bot.storage import guilds, jobs, messages, models, pending_deletes, rules, search
from bot.storage.reverted_imports import record_reverted_import
from bot.storage.rules import ExclusionRule, OptOutPeriod
from bot.text.phrases import Phrase, PhraseHasher
from bot.types import ChannelLocation, GlobalScope, GuildScope, Scope

_SALT_BYTES = 16


class Erasure(ABC):
    """A selection of messages to erase, with a rule that prevents their re-ingestion."""

    scope: Scope

    @abstractmethod
    def select_document_ids(self, connection: Connection) -> list[int]:
        """Return the document ids of the messages to erase."""

    def store_rule(self, connection: Connection, cutoff: int) -> None:
        """Store the rule that prevents re-ingestion. `cutoff` is the time of the erasure."""
        return

    def count_messages(self, connection: Connection) -> Counter[ChannelLocation]:
        """Return the number of messages that `apply` would erase in each channel."""
        return pending_deletes.count_by_channel(connection, self.select_document_ids(connection))

    def apply(self, connection: Connection, cutoff: int) -> Counter[ChannelLocation]:
        """Begin the erasure, and return the number of erased messages in each channel."""
        self.store_rule(connection, cutoff)
        document_ids = self.select_document_ids(connection)
        erased_counts = pending_deletes.count_by_channel(connection, document_ids)
        pending_deletes.schedule_deletion(connection, document_ids)
        return erased_counts


class PhraseErasure(Erasure):
    """An erasure whose phrase search runs on a reader, before the write transaction."""

    scope: ChannelLocation | GuildScope
    _search: search.PhraseSearch | None = None

    @abstractmethod
    def get_phrases(self) -> Collection[Phrase]:
        """Return the phrases to search for."""

    def prepare(self, connection: Connection) -> Iterator[None]:
        """Search in short steps, so that `select_document_ids` scans only newer messages."""
        phrase_search = search.PhraseSearch(self.scope, self.get_phrases())
        yield from phrase_search.run_steps(connection)
        self._search = phrase_search

    def select_document_ids(self, connection: Connection) -> list[int]:
        phrase_search, self._search = self._search, None
        phrase_search = phrase_search or search.PhraseSearch(self.scope, self.get_phrases())
        return phrase_search.get_document_ids(connection)


@dataclass
class OptOutMember(Erasure):
    """Erases a member's messages in all guilds, and excludes new ones until an opt-in."""

    member_id: int
    missed_at: int | None = None
    """The time of a request that was missed during a gap. A later opt-in takes precedence."""
    scope = GlobalScope()

    def select_document_ids(self, connection: Connection) -> list[int]:
        return messages.find_by_authors(
            connection, models.get_model_ids(connection, self.scope), [self.member_id]
        )

    def apply(self, connection: Connection, cutoff: int) -> Counter[ChannelLocation]:
        opt_out = rules.get_opt_outs(connection, [self.member_id]).get(self.member_id)
        if (
            self.missed_at
            and opt_out
            and opt_out.opted_in_at
            and opt_out.opted_in_at > self.missed_at
        ):
            return Counter()
        rules.upsert_opt_out(
            connection, self.member_id, OptOutPeriod(self.missed_at or cutoff, opted_in_at=None)
        )
        rules.set_imitation_consent(connection, self.member_id, is_allowed=False)
        return super().apply(connection, cutoff)


@dataclass
class EraseMemberMessages(Erasure):
    """Erases a member's existing messages, and excludes them from imports until a reset."""

    scope: ChannelLocation | GuildScope
    member_id: int

    def select_document_ids(self, connection: Connection) -> list[int]:
        return messages.find_by_authors(
            connection, models.get_model_ids(connection, self.scope), [self.member_id]
        )

    def store_rule(self, connection: Connection, cutoff: int) -> None:
        rules.upsert_exclusion_rule(
            connection,
            ExclusionRule(*rules.get_scope_ids(self.scope), cutoff, author_id=self.member_id),
        )


@dataclass
class ErasePhraseMessages(PhraseErasure):
    """Erases the messages that contain a phrase, and excludes them from imports until a reset."""

    scope: ChannelLocation | GuildScope
    text: str

    def __post_init__(self) -> None:
        self._phrase = parse_phrase(self.text)._replace(is_prefix=False)

    def get_phrases(self) -> Collection[Phrase]:
        return [self._phrase]

    def store_rule(self, connection: Connection, cutoff: int) -> None:
        # A guild's exclusion rules share one salt, so that each message is hashed only once.
        salts = (
            rule.salt
            for rule in rules.get_exclusion_rules(connection, [self.scope.guild_id])
            if rule.salt
        )
        hasher = PhraseHasher(
            len(self._phrase.terms), next(salts, secrets.token_bytes(_SALT_BYTES))
        )
        rule = ExclusionRule(
            *rules.get_scope_ids(self.scope), cutoff, term_count=hasher.length, salt=hasher.salt
        )
        rules.upsert_exclusion_rule(
            connection, rule._replace(phrase_hash=hasher.hash_terms(self._phrase.terms))
        )


@dataclass
class EraseMessagesByKey(Erasure):
    """Erases the messages `message_keys`, and excludes them from imports until a reset."""

    scope: ChannelLocation
    message_keys: Sequence[int]

    def select_document_ids(self, connection: Connection) -> list[int]:
        message_keys = list(self.message_keys)
        return [
            version.document_id
            for model_id in models.get_model_ids(connection, self.scope)
            for version in messages.get_stored_versions(
                connection, [model_id] * len(message_keys), message_keys
            ).values()
        ]

    def store_rule(self, connection: Connection, cutoff: int) -> None:
        for message_key in self.message_keys:
            rules.upsert_exclusion_rule(
                connection,
                ExclusionRule(*rules.get_scope_ids(self.scope), cutoff, message_key=message_key),
            )


@dataclass
class BlockEntries(PhraseErasure):
    """Adds `entries` to a guild's blocklist, and erases the messages that match them.

    A blocked role only excludes new messages: the stored messages of its members are retained.
    """

    scope: GuildScope
    entries: Blocklist

    def get_phrases(self) -> Collection[Phrase]:
        return self.entries.phrases

    def prepare(self, connection: Connection) -> Iterator[None]:
        self._get_new_entries(connection)  # Enforces the limit before any search.
        yield
        yield from super().prepare(connection)

    def select_document_ids(self, connection: Connection) -> list[int]:
        author_ids = [member_id.id for member_id in self.entries.members if not member_id.is_role]
        document_ids = super().select_document_ids(connection)
        if authored_ids := messages.find_by_authors(
            connection, models.get_model_ids(connection, self.scope), author_ids
        ):
            return sorted({*document_ids, *authored_ids})
        return document_ids

    def store_rule(self, connection: Connection, cutoff: int) -> None:
        new_entries = self._get_new_entries(connection)
        rules.block_phrases(connection, self.scope.guild_id, list(new_entries.phrases.values()))
        rules.block_members(connection, self.scope.guild_id, new_entries.members)

    def _get_new_entries(self, connection: Connection) -> Blocklist:
        """Return the entries not blocked yet. Raise `UserError` above `MAX_BLOCK_COUNT`."""
        stored_entries = load_blocklist(connection, self.scope)
        new_entries = self.entries.subtract(stored_entries)
        if new_entries and len(stored_entries) + len(new_entries) > MAX_BLOCK_COUNT:
            raise UserError(
                f"A server's blocklist can have at most {MAX_BLOCK_COUNT:,} entries. It has "
                f"{len(stored_entries):,}, and this list would add {len(new_entries):,}.",
                code="too_many_blocks",
            )
        return new_entries


@dataclass
class RevertImport(Erasure):
    """Erases the messages of `import_id` in a model, and cancels its running imports."""

    scope: ChannelLocation
    import_id: int

    def select_document_ids(self, connection: Connection) -> list[int]:
        return messages.find_by_import(
            connection, models.get_model_ids(connection, self.scope), self.import_id
        )

    def store_rule(self, connection: Connection, cutoff: int) -> None:
        jobs.cancel_imports(connection, self.scope)
        record_reverted_import(connection, self.scope, self.import_id)
        models.raise_learn_after(
            connection, models.get_model_ids(connection, self.scope), self.import_id
        )


@dataclass
class EraseExpiredMessages(Erasure):
    """Erases the messages that are older than their channel's `keep-days` cutoff."""

    scope: GuildScope
    retention_cutoffs: Mapping[ChannelLocation, int]

    def select_document_ids(self, connection: Connection) -> list[int]:
        return [
            document_id
            for channel, retention_cutoff in self.retention_cutoffs.items()
            if retention_cutoff
            for document_id in messages.find_older_than(
                connection, models.get_model_ids(connection, channel), retention_cutoff
            )
        ]


@dataclass
class EraseMessagesSince(Erasure):
    """Erases the live messages in `channels` after `since`, the time of a delayed `off`."""

    scope: GuildScope
    channels: Sequence[ChannelLocation]
    since: int

    def select_document_ids(self, connection: Connection) -> list[int]:
        model_ids = models.get_channel_model_ids(
            connection, (channel.id for channel in self.channels)
        )
        return messages.find_live_messages_after(connection, model_ids, self.since)


@dataclass
class CompositeErasure(Erasure):
    """Applies `parts`, which cover distinct models of one guild, in one transaction."""

    scope: GuildScope
    parts: Sequence[Erasure]

    def select_document_ids(self, connection: Connection) -> list[int]:
        return [
            document_id
            for part in self.parts
            for document_id in part.select_document_ids(connection)
        ]

    def count_messages(self, connection: Connection) -> Counter[ChannelLocation]:
        return sum((part.count_messages(connection) for part in self.parts), Counter())

    def apply(self, connection: Connection, cutoff: int) -> Counter[ChannelLocation]:
        return sum((part.apply(connection, cutoff) for part in self.parts), Counter())


class _ModelErasure(Erasure):
    """Detaches entire models in constant time. Their messages are removed in the background."""

    def select_document_ids(self, connection: Connection) -> list[int]:
        return []

    def count_messages(self, connection: Connection) -> Counter[ChannelLocation]:
        return Counter(models.get_message_counts(connection, self.scope))


@dataclass
class ResetModels(_ModelErasure):
    """Erases the models and exclusion rules in `scope`. Settings and blocklists are retained."""

    scope: ChannelLocation | GuildScope

    def apply(self, connection: Connection, cutoff: int) -> Counter[ChannelLocation]:
        erased_counts = self.count_messages(connection)
        jobs.cancel_imports(connection, self.scope)
        rules.delete_exclusion_rules(connection, self.scope)
        if isinstance(self.scope, ChannelLocation):
            # The model row stores `cutoff`, which is the lower bound for catch-up.
            models.ensure_models(connection, [self.scope])
        else:
            guilds.raise_learn_after(connection, self.scope.guild_id, cutoff)
        old_models = models.get_models(connection, self.scope)
        models.detach_models(connection, (model.id for model in old_models))
        models.create_empty_models(connection, (model.channel for model in old_models), cutoff)
        return erased_counts


@dataclass
class EraseGuild(_ModelErasure):
    """Erases all data of a guild that has removed the bot."""

    scope: GuildScope

    def apply(self, connection: Connection, cutoff: int) -> Counter[ChannelLocation]:
        erased_counts = self.count_messages(connection)
        models.detach_models(connection, models.get_model_ids(connection, self.scope))
        guilds.delete_guild(connection, self.scope.guild_id)
        return erased_counts


@dataclass
class EraseChannel(Erasure):
    """Erases all data of a deleted channel or thread, including its child threads."""

    scope: GuildScope
    channel_id: int

    def select_document_ids(self, connection: Connection) -> list[int]:
        """Return a public thread's document ids. `store_rule` detaches other channels' models."""
        return messages.find_by_thread(
            connection, models.get_model_ids(connection, self.scope), self.channel_id
        )

    def store_rule(self, connection: Connection, cutoff: int) -> None:
        deleted_models = models.get_models_with_private_threads(
            connection, self.scope.guild_id, self.channel_id
        )
        channel_ids = {self.channel_id, *(model.channel.id for model in deleted_models)}
        models.detach_models(connection, (model.id for model in deleted_models))
        jobs.delete_channel_jobs(connection, channel_ids)
        guilds.delete_channels(connection, self.scope.guild_id, channel_ids)
