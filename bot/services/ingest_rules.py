"""Evaluates opt-outs, blocklists and exclusion rules against messages."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Set
from enum import StrEnum
from functools import lru_cache
from sqlite3 import Connection

from bot.services.blocklist import parse_entry
from bot.storage import messages, pending_deletes, rules, search, tombstones
from bot.storage.models import Model
from bot.storage.rules import BlockedMember, ExclusionRule, OptOutPeriod
from bot.text.phrases import PhraseHasher, PhraseSet


class IngestOutcome(StrEnum):
    """The result of ingesting one message. The values are stored, and shown in import summaries."""

    LEARNED = "learned"
    ALREADY_LEARNED = "already learned"
    OUTDATED = "deleted or edited"
    TOO_OLD = "too old"
    EMPTY = "nothing to learn"
    COMMAND = "bot commands"
    OPTED_OUT = "opted out"
    BLOCKED = "blocked"
    EXCLUDED = "forgotten"
    QUOTA_EXCEEDED = "past this server's limit of messages, which the bot's operator sets"


class ModelRules:
    """The opt-outs, blocklist and exclusion rules that apply to one model."""

    def __init__(
        self,
        opt_outs: Mapping[int, OptOutPeriod],
        blocked_members: Set[BlockedMember],
        blocked_phrases: PhraseSet,
        exclusion_rules: Iterable[ExclusionRule],
    ) -> None:
        self._opt_outs = opt_outs
        self._blocked_members = blocked_members
        self._blocked_phrases = blocked_phrases
        self._author_cutoffs: dict[int, int] = {}
        self._phrase_cutoffs: defaultdict[PhraseHasher, dict[bytes, int]] = defaultdict(dict)
        """Each cutoff is the largest message key that its exclusion rule covers."""
        self._excluded_keys: set[int] = set()
        self._latest_cutoff = 0
        for rule in sorted(exclusion_rules, key=lambda rule: rule.until):
            self._latest_cutoff = rule.until
            if rule.author_id:
                self._author_cutoffs[rule.author_id] = rule.until
            elif rule.message_key:
                self._excluded_keys.add(rule.message_key)
            else:
                hasher = PhraseHasher(rule.term_count, rule.salt)
                self._phrase_cutoffs[hasher][rule.phrase_hash] = rule.until

    @property
    def has_phrases(self) -> bool:
        return bool(self._blocked_phrases or self._phrase_cutoffs)

    def get_rejection(
        self, message_key: int, author_id: int, get_terms: Callable[[], list[str]]
    ) -> IngestOutcome | None:
        """Return the outcome if a rule rejects the message. `get_terms` returns its terms."""
        opt_out = self._opt_outs.get(author_id)
        if opt_out and (opt_out.opted_in_at is None or message_key <= opt_out.opted_in_at):
            return IngestOutcome.OPTED_OUT
        if self._blocked_members and BlockedMember(author_id) in self._blocked_members:
            return IngestOutcome.BLOCKED
        if self._blocked_phrases and self._blocked_phrases.matches(get_terms()):
            return IngestOutcome.BLOCKED
        if message_key in self._excluded_keys:
            return IngestOutcome.EXCLUDED
        if message_key <= self._latest_cutoff and self._is_excluded(
            message_key, author_id, get_terms
        ):
            return IngestOutcome.EXCLUDED
        return None

    def _is_excluded(
        self, message_key: int, author_id: int, get_terms: Callable[[], list[str]]
    ) -> bool:
        if author_id in self._author_cutoffs and message_key <= self._author_cutoffs[author_id]:
            return True
        return any(
            message_key <= cutoffs[phrase_hash]
            for hasher, cutoffs in self._phrase_cutoffs.items()
            for phrase_hash in hasher.hash_ngrams(get_terms()) & cutoffs.keys()
        )


def load_model_rules(
    connection: Connection, models: Collection[Model], author_ids: Set[int]
) -> dict[int, ModelRules]:
    """Return the rules for messages of `author_ids`, by model id. Omit models without rules."""
    guild_ids = {model.channel.guild_id for model in models}
    opt_outs = rules.get_opt_outs(connection, author_ids)
    blocked_members = rules.get_blocked_members(connection, guild_ids, author_ids)
    blocked_phrases = rules.get_blocked_phrases(connection, guild_ids)
    exclusion_rules: defaultdict[int, list[ExclusionRule]] = defaultdict(list)
    for rule in rules.get_exclusion_rules(connection, guild_ids):
        exclusion_rules[rule.guild_id].append(rule)
    phrase_sets = {
        guild_id: compile_phrase_set(*blocked_phrases.get(guild_id, ())) for guild_id in guild_ids
    }
    rules_by_model = {}
    for model in models:
        guild_id = model.channel.guild_id
        if (
            opt_outs
            or guild_id in blocked_members
            or guild_id in blocked_phrases
            or guild_id in exclusion_rules
        ):
            rules_by_model[model.id] = ModelRules(
                opt_outs,
                blocked_members.get(guild_id, set()),
                phrase_sets[guild_id],
                (
                    rule
                    for rule in exclusion_rules.get(guild_id, ())
                    if _is_rule_applicable(rule, model)
                ),
            )
    return rules_by_model


def enforce_rules(connection: Connection, model: Model) -> None:
    """Erase the stored messages of `model` that violate a rule or have a newer tombstone."""
    rejected_ids = tombstones.find_outdated_document_ids(connection, model.id)
    for document_ids in messages.iter_document_id_ranges(connection, [model.id]):
        rows = messages.get_keys_and_authors(connection, document_ids)
        if model_rules := load_model_rules(
            connection, [model], {author_id for _, _, author_id in rows}
        ).get(model.id):
            terms_by_id = (
                search.load_search_terms(connection, document_ids)
                if model_rules.has_phrases
                else {}
            )
            for document_id, message_key, author_id in rows:
                if model_rules.get_rejection(
                    message_key, author_id, terms_by_id.get(document_id, []).copy
                ):
                    rejected_ids.append(document_id)
    pending_deletes.schedule_deletion(connection, rejected_ids)


@lru_cache(maxsize=512)
def compile_phrase_set(*phrase_texts: str) -> PhraseSet:
    """Return a matcher for `phrase_texts`. It is cached, because every snapshot needs one."""
    return PhraseSet(map(parse_entry, phrase_texts))


def _is_rule_applicable(rule: ExclusionRule, model: Model) -> bool:
    """Return whether `rule` covers the channel of `model` and is newer than its last reset."""
    return rule.channel_id in (0, model.channel.id) and rule.until > model.reset_at
