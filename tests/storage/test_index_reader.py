"""Sampling and posting list queries of `SqliteCorpus`."""

from itertools import pairwise
from random import Random

from bot.storage import index_reader, index_writer, models, sql
from bot.storage.index_reader import SqliteCorpus
from tests.harness import CHANNEL


async def test_sampling_omits_excluded_messages_when_most_are_excluded(harness):
    harness.post_messages(*(f"message number {index}" for index in range(40)))
    await harness.wait_until_idle()
    document_ids = sorted(
        await harness.database.run_read(sql.fetch_column, "document_id", "FROM messages")
    )

    def sample_document_ids(connection):
        corpus = SqliteCorpus.from_models(
            connection,
            models.get_model_ids(connection, CHANNEL),
            excluded_document_ids=document_ids[:-2],
        )
        rng = Random(1)
        return {corpus.sample_document_id(rng) for _ in range(50)}

    assert await harness.database.run_read(sample_document_ids) == set(document_ids[-2:])


async def test_postings_are_sorted_by_ngram_for_any_join_order(harness, monkeypatch):
    monkeypatch.setattr(index_writer, "MAX_SEGMENT_MESSAGES", 2)
    harness.post_messages("a b c", "a b", "b c", "a b c", "c a b", "b c")
    await harness.wait_until_idle()

    def get_bigram_postings(connection):
        corpus = SqliteCorpus.from_models(connection, models.get_model_ids(connection, CHANNEL))
        word_ids = corpus.get_message(
            sql.fetch_value(connection, "SELECT min(document_id) FROM messages")
        ).word_ids
        return [array.tolist() for array in corpus.get_postings(list(pairwise(word_ids)))]

    expected = await harness.database.run_read(get_bigram_postings)
    assert expected[0] == [0] * 3 + [1] * 4 + [2] * 4 + [3] * 4
    reordered_query = index_reader._BIGRAM_POSTINGS_QUERY.replace(
        "json_each(?) AS g CROSS JOIN json_each(?) AS v",
        "json_each(?2) AS v CROSS JOIN json_each(?1) AS g",
    )
    assert reordered_query != index_reader._BIGRAM_POSTINGS_QUERY
    monkeypatch.setattr(index_reader, "_BIGRAM_POSTINGS_QUERY", reordered_query)
    assert await harness.database.run_read(get_bigram_postings) == expected
