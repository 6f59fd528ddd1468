"""Frequency and probability queries. They use raw counts, without the spam filter."""

from itertools import pairwise
from math import prod
from typing import NamedTuple

from bot.errors import UserError
from bot.markov.corpus import BOUNDARY_ID, TokenSequence, WordIds, find_phrase_positions
from bot.markov.paths import PATH_NGRAM_LENGTH, find_longest_path
from bot.services.snapshot import InputWord, ModelSnapshot
from bot.storage import lexicon, vocabulary
from bot.text.tokenizer import normalize_token, strip_punctuation

_TOP_WORD_COUNT = 10
_MAX_EXPLAINED_WORDS = 100
_MAX_SECRET_FREQUENCY = 50
_LAST_SENTENCE_ERROR = "My last sentence uses other channels' models, or erased messages."


class Successor(NamedTuple):
    """A word that follows the queried word, with the frequency of that bigram."""

    word: str | None
    """None for the end of the sentence."""
    frequency: int
    probability: float


class TransitionStep(NamedTuple):
    """A bigram, with the conditional probability of `next_word` given `word`."""

    word: str
    next_word: str
    probability: float


class Explanation(NamedTuple):
    """The transition probabilities of one sentence."""

    steps: list[TransitionStep]
    is_public: bool
    """Whether the words are a verified path through the chain, which the bot may repeat."""

    @property
    def average_probability(self) -> float:
        return sum(step.probability for step in self.steps) / len(self.steps)

    @property
    def probability(self) -> float:
        return prod(step.probability for step in self.steps)


class ModelStatistics(NamedTuple):
    """The size and the most frequent words of a model."""

    message_count: int
    sentence_count: int
    vocabulary_size: int
    """The number of distinct words."""
    transition_count: int
    """The number of bigram occurrences, including those with a sentence boundary."""
    top_words: list[tuple[str, int]]


def get_successors(
    snapshot: ModelSnapshot, text: str, limit: int | None = None
) -> tuple[list[Successor], int]:
    """Return the `limit` most frequent successors of `text`, and the distinct successor count."""
    word = snapshot.get_displayable_word(text)
    successor_ids, counts = snapshot.corpus.get_successors(word.id)
    top_ids = successor_ids[:limit].tolist()
    surface_forms = vocabulary.get_usual_surface_forms(
        snapshot.connection, snapshot.model_ids, top_ids
    )
    successors = [
        Successor(surface_forms.get(next_id), count, count / word.frequency)
        for next_id, count in zip(top_ids, counts.tolist(), strict=False)
        if next_id == BOUNDARY_ID
        or snapshot.can_show_word((word.id, next_id), surface_forms[next_id])
    ]
    return successors, len(successor_ids)


def explain_sentence(snapshot: ModelSnapshot, sentence: str | WordIds) -> Explanation:
    """Return the bigram probabilities of `sentence`: user input, or generated word ids."""
    snapshot.require_messages()
    if isinstance(sentence, str):
        words = snapshot.parse_words(sentence)
    else:
        texts = lexicon.decode_tokens(snapshot.connection, sentence)
        entries = snapshot.look_up_words([texts[word_id] for word_id in sentence])
        if not all(frequency for _, frequency in entries):
            raise UserError(_LAST_SENTENCE_ERROR, code="last_sentence_unavailable")
        surface_forms = vocabulary.get_usual_surface_forms(
            snapshot.connection, snapshot.model_ids, sentence
        )
        words = [
            InputWord(surface_forms[word_id], word_id, frequency) for word_id, frequency in entries
        ]
    if all(word.is_sentence_start for word in words[1:]) or len(words) > _MAX_EXPLAINED_WORDS:
        raise UserError(
            f"`sentence` must have 2 to {_MAX_EXPLAINED_WORDS} words.",
            code="invalid_sentence_length",
        )
    words = [
        word
        if word.frequency and snapshot.output_filter.is_word_allowed((word.id,), word.token)
        else word._replace(frequency=0)
        for word in words
    ]
    word_ids = tuple(word.id if word.frequency else BOUNDARY_ID for word in words)
    path = TokenSequence((), ())
    if BOUNDARY_ID not in word_ids:
        # A generated sentence may have a crossover point of a single word.
        ngram_length = PATH_NGRAM_LENGTH if isinstance(sentence, str) else 2
        path = find_longest_path(snapshot.corpus, word_ids, ngram_length)
    if is_path := path.word_ids == word_ids:
        texts = lexicon.decode_tokens(snapshot.connection, path.surface_form_ids)
        tokens = [texts[surface_form_id] for surface_form_id in path.surface_form_ids]
    elif isinstance(sentence, str):
        tokens = [word.token for word in words]
    else:
        raise UserError(_LAST_SENTENCE_ERROR, code="last_sentence_unavailable")
    if not snapshot.output_filter.is_text_allowed(" ".join(tokens)) or (
        is_path and snapshot.output_filter.contains_private_word(path, tokens)
    ):
        raise UserError(
            "`sentence` matches this server's blocklist or the output filter.", code="text_filtered"
        )
    steps = []
    for index, (word, next_word) in enumerate(pairwise(words)):
        if not next_word.is_sentence_start:
            bigram = word.id, next_word.id
            count = (
                word.frequency
                and next_word.frequency
                and len(find_phrase_positions(snapshot.corpus, bigram))
            )
            probability = count / max(word.frequency, 1)
            steps.append(
                TransitionStep(
                    strip_punctuation(tokens[index]),
                    strip_punctuation(tokens[index + 1]),
                    probability,
                )
            )
    return Explanation(steps, is_path and not snapshot.find_unverified(path.document_ids))


def get_model_statistics(snapshot: ModelSnapshot) -> ModelStatistics:
    """Return the statistics of the model of `snapshot`.

    The sentence, word and transition counts include messages that are pending deletion.
    """
    entries = snapshot.get_most_frequent_words(_TOP_WORD_COUNT)
    surface_forms = vocabulary.get_usual_surface_forms(
        snapshot.connection, snapshot.model_ids, [word_id for word_id, _ in entries]
    )
    top_words = [
        (surface_forms[word_id], frequency)
        for word_id, frequency in entries
        if snapshot.can_show_word((word_id,), surface_forms[word_id])
    ]
    totals = vocabulary.get_totals(snapshot.connection, snapshot.model_ids)
    return ModelStatistics(len(snapshot.corpus), *totals, top_words)


def complete_prefix(snapshot: ModelSnapshot, prefix: str, limit: int) -> list[str]:
    """Return up to `limit` words that start with `prefix`, most frequent first."""
    entries = snapshot.get_most_frequent_words(limit, normalize_token(prefix.strip()))
    word_ids = [word_id for word_id, _ in entries]
    texts = lexicon.decode_tokens(snapshot.connection, word_ids)
    # A word is case-folded, so only its surface form can show that it is a password.
    rare_ids = [word_id for word_id, frequency in entries if frequency <= _MAX_SECRET_FREQUENCY]
    surface_forms = texts | vocabulary.get_usual_surface_forms(
        snapshot.connection, snapshot.model_ids, rare_ids
    )
    return [
        strip_punctuation(texts[word_id])
        for word_id in word_ids
        if snapshot.can_show_word((word_id,), surface_forms[word_id])
    ]


def is_word_learned(snapshot: ModelSnapshot, text: str) -> bool:
    """Return whether every word of `text` is in the vocabulary, without fuzzy matching."""
    return all(word.frequency for word in snapshot.parse_words(text))
