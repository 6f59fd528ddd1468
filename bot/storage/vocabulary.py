"""Word frequency and vocabulary queries."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from sqlite3 import Connection

from bot.markov.batch import hash_texts
from bot.markov.corpus import BOUNDARY_ID, MAX_TOKENS, OFFSET_BITS
from bot.storage import lexicon
from bot.storage.document_ids import SEGMENT_SHIFT
from bot.storage.index_writer import load_messages
from bot.storage.sql import JSON_ARRAY_VALUES, encode_json_array, fetch_rows, fetch_value
from bot.text.tokenizer import strip_punctuation

_MAX_SQL_FILTER_TERMS = 40
"""Above this term count, reading every word is faster than filtering in SQL."""
_PAGE_SIZE = 2000
_FROM_WORD_TEXTS = "FROM word_counts CROSS JOIN token_texts ON id = word_id"
_FROM_MODEL_TRANSITIONS = (
    f"FROM transitions WHERE segment_id IN (SELECT id FROM segments"
    f" WHERE model_id IN {JSON_ARRAY_VALUES})"
)


def look_up_words(
    connection: Connection, model_ids: list[int], words: Sequence[str]
) -> list[tuple[int, int]]:
    """Return the word id and the frequency of each of `words`. An unknown word has frequency 0."""
    word_ids = lexicon.look_up_token_ids(connection, hash_texts(words)).tolist()
    counts = get_frequencies(connection, model_ids, word_ids)
    return [(word_id, counts.get(word_id, 0)) for word_id in word_ids]


def get_frequencies(
    connection: Connection, model_ids: list[int], word_ids: Iterable[int]
) -> dict[int, int]:
    """Return the frequency in `model_ids` of each of `word_ids`, omitting unknown words."""
    from_clause = (
        f"FROM (SELECT word_id, sum(count) AS total FROM word_counts"
        f" WHERE model_id IN {JSON_ARRAY_VALUES}"
        f" AND word_id IN {JSON_ARRAY_VALUES} AND word_id != {BOUNDARY_ID} GROUP BY word_id)"
    )
    return dict(
        fetch_rows(
            connection,
            ("word_id", "total"),
            from_clause,
            encode_json_array(model_ids),
            encode_json_array(word_ids),
        )
    )


def get_totals(connection: Connection, model_ids: list[int]) -> tuple[int, int, int]:
    """Return the counts of sentences, distinct words and transitions of at most one model."""
    encoded_ids = encode_json_array(model_ids)
    sentence_count = fetch_value(
        connection,
        f"SELECT count FROM word_counts WHERE model_id IN {JSON_ARRAY_VALUES}"
        f" AND word_id = {BOUNDARY_ID}",
        encoded_ids,
    )
    query = f"SELECT count(*), sum(count) FROM word_counts WHERE model_id IN {JSON_ARRAY_VALUES}"
    row_count, transition_count = connection.execute(query, (encoded_ids,)).fetchone()
    return (sentence_count, row_count - 1, transition_count) if row_count else (0, 0, 0)


def get_most_frequent_words(
    connection: Connection, model_ids: list[int], limit: int, prefix: str = ""
) -> list[tuple[int, int]]:
    """Return the id and frequency of the `limit` most frequent words that start with `prefix`.

    Each model contributes only its own top `limit` words, so a sum over models may be too low.
    """
    from_clause = f"FROM word_counts WHERE word_id != {BOUNDARY_ID}"
    if prefix:
        from_clause = f"{_FROM_WORD_TEXTS} WHERE instr(text, :prefix) = 1"
    query = (
        f"SELECT word_id, count {from_clause} AND model_id = :model"
        " ORDER BY count DESC, word_id LIMIT :limit"
    )
    frequencies: dict[int, int] = {}
    for model_id in model_ids:
        for word_id, count in connection.execute(
            query, {"prefix": prefix.encode(), "model": model_id, "limit": limit}
        ):
            frequencies[word_id] = frequencies.get(word_id, 0) + count
    return sorted(frequencies.items(), key=lambda item: -item[1])[:limit]


def find_matching_words(
    connection: Connection,
    model_ids: list[int],
    patterns: Sequence[str],
    *,
    scan_limit: int,
    limit: int,
) -> list[tuple[int, int, str]]:
    """Return (id, frequency, text) of the `limit` most frequent words that match `patterns`.

    The patterns are globs. Only the first `scan_limit` words are read; they were ingested first, so
    they include the common words.
    """
    scan_query = (
        f"SELECT word_id, count, CAST(text AS TEXT) AS text {_FROM_WORD_TEXTS}"
        f" WHERE model_id IN {JSON_ARRAY_VALUES}"
        " ORDER BY model_id, word_id LIMIT ?"
    )
    conditions = " OR ".join(["text GLOB ?"] * len(patterns))
    from_clause = (
        f"FROM (SELECT * FROM ({scan_query}) WHERE {conditions} ORDER BY count DESC LIMIT ?)"
    )
    return fetch_rows(
        connection,
        ("word_id", "count", "text"),
        from_clause,
        encode_json_array(model_ids),
        scan_limit,
        *patterns,
        limit,
    )


def scan_pages(
    connection: Connection, model_id: int, terms: Collection[str]
) -> Iterator[list[tuple[int, int, str]]]:
    """Yield pages of (id, count, text) with every word of a model that may contain one of `terms`.

    Pagination is by word id, so each page may be read in a different snapshot.
    """
    from_clause = f"{_FROM_WORD_TEXTS} WHERE model_id = ? AND word_id > ? AND word_id <= ?"
    substrings = list(map(str.encode, terms)) if len(terms) <= _MAX_SQL_FILTER_TERMS else []
    if substrings:
        # A non-ASCII word may contain a term only after normalization, so it always passes.
        conditions = [
            "length(text) != length(CAST(text AS TEXT))",
            *["instr(text, ?)"] * len(terms),
        ]
        from_clause += f" AND ({' OR '.join(conditions)})"
    page_query = (
        "SELECT word_id FROM word_counts WHERE model_id = ? AND word_id > ?"
        " ORDER BY word_id LIMIT ?"
    )
    after_id = BOUNDARY_ID
    while last_id := fetch_value(
        connection, f"SELECT max(word_id) FROM ({page_query})", model_id, after_id, _PAGE_SIZE
    ):
        parameters = model_id, after_id, last_id, *substrings
        yield fetch_rows(
            connection, ("word_id", "count", "CAST(text AS TEXT)"), from_clause, *parameters
        )
        after_id = last_id


def get_usual_surface_forms(
    connection: Connection, model_ids: list[int], word_ids: Sequence[int]
) -> dict[int, str]:
    """Return the most frequent surface form of each of `word_ids` in a sample, unpunctuated."""
    positions_query = (
        "SELECT json_group_array(json_array(segment_id, hex(substr(positions, 1, 4))))"
        f" FROM (SELECT segment_id, positions {_FROM_MODEL_TRANSITIONS}"
        f" AND word_id = requested.value LIMIT 8)"
    )
    positions = {}
    encoded_ids = encode_json_array(model_ids), encode_json_array({*word_ids} - {BOUNDARY_ID})
    for word_id, rows in fetch_rows(
        connection,
        ("value", f"json(({positions_query}))"),
        "FROM json_each(?) AS requested",
        *encoded_ids,
    ):
        word_positions = (
            segment_id << SEGMENT_SHIFT | int.from_bytes(bytes.fromhex(position), "little")
            for segment_id, position in rows
        )
        # Break ties by the largest offset, where capitalization is least likely sentence-initial.
        positions[word_id] = sorted(word_positions, key=lambda position: -(position & MAX_TOKENS))
    document_ids = encode_json_array(
        position >> OFFSET_BITS for position in chain.from_iterable(positions.values())
    )
    messages = load_messages(
        connection, f"document_id IN {JSON_ARRAY_VALUES}", document_ids
    ).to_token_sequences()
    surface_form_ids = {
        word_id: [
            messages[position >> OFFSET_BITS].surface_form_ids[position & MAX_TOKENS]
            for position in word_positions
        ]
        for word_id, word_positions in positions.items()
    }
    texts = lexicon.decode_tokens(connection, chain.from_iterable(surface_form_ids.values()))
    return {
        word_id: Counter(strip_punctuation(texts[form_id]) for form_id in form_ids).most_common(1)[
            0
        ][0]
        for word_id, form_ids in surface_form_ids.items()
    }
