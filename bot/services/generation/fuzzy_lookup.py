"""Replaces an unknown word by the most similar learned word."""

from collections.abc import Container

from bot.services.snapshot import InputWord, ModelSnapshot
from bot.storage import vocabulary
from bot.text.cleaning import MAX_TOKEN_LENGTH
from bot.text.fuzzy_matching import (
    build_glob_patterns,
    generate_variants,
    get_match_rank,
    is_wordlike,
)
from bot.text.tokenizer import normalize_token

FULL_SCAN_LIMIT = 250_000
QUICK_SCAN_LIMIT = 1500
"""The number of vocabulary words to scan. `token_texts` has no index, so the cost is linear."""
_MAX_REPLACED_WORDS = 3
_MAX_CANDIDATES = 2000
_MAX_RANKED_MATCHES = 8
"""More than one is needed, because a match may occur only in messages pending deletion."""


def replace_unknown_words(
    snapshot: ModelSnapshot,
    words: list[InputWord],
    scan_limit: int = FULL_SCAN_LIMIT,
    excluded_ids: Container[int] = (),
) -> list[InputWord]:
    """Return `words`, with the first unknown ones replaced by matches outside `excluded_ids`."""
    texts = {
        word: normalize_token(word.token)[:MAX_TOKEN_LENGTH] for word in words if not word.frequency
    }
    unknown_words = [word for word in texts if is_wordlike(texts[word])][:_MAX_REPLACED_WORDS]
    if not unknown_words:
        return words
    candidates = _find_candidates(snapshot, [texts[word] for word in unknown_words], scan_limit)
    candidates = [candidate for candidate in candidates if candidate.id not in excluded_ids]
    replacements = {
        word: _select_best_match(snapshot, word, texts[word], candidates) for word in unknown_words
    }
    return [replacements.get(word, word) for word in words]


def _find_candidates(snapshot: ModelSnapshot, texts: list[str], scan_limit: int) -> list[InputWord]:
    """Return the learned words that match a glob pattern or a variant of one of `texts`."""
    connection, model_ids = snapshot.connection, snapshot.model_ids
    patterns = [pattern for text in texts for pattern in build_glob_patterns(text)]
    matches = vocabulary.find_matching_words(
        connection, model_ids, patterns, scan_limit=scan_limit, limit=_MAX_CANDIDATES
    )
    candidates = [InputWord(text, word_id, frequency) for word_id, frequency, text in matches]
    variants = sorted({variant for text in texts for variant in generate_variants(text)})
    entries = vocabulary.look_up_words(connection, model_ids, variants)
    for variant, (word_id, frequency) in zip(variants, entries, strict=True):
        if frequency:
            candidates.append(InputWord(variant, word_id, frequency))
    return candidates


def _select_best_match(
    snapshot: ModelSnapshot, word: InputWord, text: str, candidates: list[InputWord]
) -> InputWord:
    """Return the best of `candidates` for `text` by rank, then frequency; or `word` if none."""
    ranked_matches = sorted(
        (rank, -candidate.frequency, candidate.id)
        for candidate in candidates
        if (rank := get_match_rank(text, candidate.token))
    )
    entries = [(word_id, -negated) for _, negated, word_id in ranked_matches[:_MAX_RANKED_MATCHES]]
    for word_id, frequency in snapshot.adjust_frequencies(entries):
        if frequency:
            return word._replace(id=word_id, frequency=frequency)
    return word
