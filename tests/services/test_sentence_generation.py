"""Sentence generation: novelty, fixed orders, prompts, spam and output format."""

import re
from collections import Counter
from random import Random

import pytest

from bot.commands.formatting import SMALL_MODEL_NOTICE
from bot.discord_adapter import sending
from bot.errors import UserError
from bot.markov.sentence_generator import GenerationOptions
from bot.services.event_queue import MessagesDeleted
from bot.services.generation import pipeline
from bot.services.generation.pipeline import GenerationRequest
from bot.services.queries import statistics
from bot.storage import index_writer
from bot.text.postprocessing import escape_markdown
from tests.harness import AUTHOR_ID, CHANNEL, GUILD_ID, create_model_set, generate_messages


def is_copy(sentence, messages):
    words = sentence.lower().split()
    size = min(15, round(0.7 * len(words))) + 1
    ngrams = [
        f" {' '.join(words[index : index + size])} " for index in range(len(words) - size + 1)
    ]
    return any(run in f" {message.lower()} " for message in messages for run in ngrams)


async def test_two_message_corpus_yields_exactly_two_crossovers(harness):
    harness.post_messages("The cat sat on a mat.", "My dog slept on your sofa!")
    assert set(await harness.generate_texts(40)) == {
        "The cat sat on your sofa!",
        "My dog slept on a mat.",
    }


async def test_crossover_prefers_longest_shared_ngram(harness):
    harness.post_messages(
        "a b c d x y z e f g h", "i j k l x y z m n o p", "q r s t u z v w aa bb cc"
    )
    assert set(await harness.generate_texts(2, "x y")) == {
        "a b c d x y z m n o p",
        "i j k l x y z e f g h",
    }


@pytest.mark.parametrize("size", [50, 3000])
@pytest.mark.parametrize("order", [0, 1, 2, 3])
async def test_novelty_flag_matches_brute_force_check(harness, monkeypatch, size, order):
    monkeypatch.setattr(index_writer, "MAX_SEGMENT_MESSAGES", 100)
    messages = generate_messages(Random(size), size)
    harness.post_messages(*messages)
    await harness.wait_until_idle()
    result = [await harness.generate_sentence(order=order) for _ in range(25)]
    assert [sentence.is_novel for sentence in result] == [
        not is_copy(sentence.text, messages) for sentence in result
    ]
    assert order > 1 or all(sentence.is_novel for sentence in result)


@pytest.mark.parametrize("order", [1, 2, 3])
async def test_fixed_order_walk_uses_only_learned_ngrams(harness, order):
    messages = generate_messages(Random(3), 400, vocabulary_size=12)
    harness.post_messages(*messages)
    learned_text = "\n".join(f" ^ {message} $ " for message in messages)
    for text in await harness.generate_texts(20, order=order) + await harness.generate_texts(
        20, "w7", order=order
    ):
        words = ["^", *text.split(), "$"]
        for index in range(len(words) - order):
            assert f" {' '.join(words[index : index + order + 1])} " in learned_text


async def test_second_order_walk_samples_in_proportion_to_counts(harness):
    harness.post_messages(*["a b c"] * 6, *["a b d"] * 2, *["x b e"] * 20)
    request = GenerationRequest(create_model_set(), GenerationOptions(order=2), "a", "start")
    walks = Counter(
        await harness.services.snapshots.query_snapshot(
            create_model_set(), pipeline.generate_raw_walks, request, harness.rng, 4000
        )
    )
    assert walks.keys() == {"a b c", "a b d"}
    assert walks["a b c"] / 4000 == pytest.approx(0.75, abs=0.025)


@pytest.mark.parametrize("text", ["hi", "just this one line", "a " * 2000, "x" + " y z" * 500])
async def test_single_message_model_generates_copy(harness, text):
    harness.post_messages(text)
    result = await harness.generate_sentence()
    assert 0 < len(result.text.split()) <= 30
    assert not result.is_novel


async def test_generation_avoids_last_eight_sentences(harness):
    harness.post_messages(*generate_messages(Random(1), 12, vocabulary_size=40))
    result = await harness.generate_texts(60)
    assert all(text not in result[max(index - 8, 0) : index] for index, text in enumerate(result))


async def test_sampling_reaches_all_messages_after_bulk_delete(harness):
    message_ids = harness.post_messages(*(f"o{index}" for index in range(400)))
    harness.services.ingestion.enqueue_event(MessagesDeleted(GUILD_ID, message_ids[:380]))
    assert len(Counter(await harness.generate_texts(300))) == 20


async def test_prompt_word_matches_regardless_of_case_and_punctuation(harness):
    harness.post_messages(*(messages := generate_messages(Random(5), 500)))
    positions = set()
    for word in sorted({word for message in messages for word in message.split()})[:120]:
        positions.add(
            (await harness.generate_sentence(f"{word.upper()}?!")).text.split().index(word)
        )
    assert len(positions) > 5


async def test_multiword_prompt_uses_learned_phrase_or_rarest_word(harness):
    harness.post_messages(
        *generate_messages(Random(5), 200), "w1 w2 green tea w0 w3", "w0 green w1", "w0 green w2"
    )
    assert all("green tea" in text for text in await harness.generate_texts(10, "Green, tea"))
    assert all("tea" in text for text in await harness.generate_texts(10, "w0 unheard tea green"))
    with pytest.raises(UserError) as raised:
        await harness.generate_sentence("unheard")
    assert raised.value.code == "unknown_word"
    assert (await harness.generate_sentence("unheard", "reply")).text


async def test_start_accepts_words_from_mid_sentence(harness):
    harness.post_messages(*generate_messages(Random(5), 200), "w1 w2 green tea w0 w3")
    assert all(
        text.startswith("green tea")
        for text in await harness.generate_texts(10, "green tea", "start")
    )
    assert all(
        text.startswith("tea w0") for text in await harness.generate_texts(10, "tea w5", "start")
    )


async def test_japanese_prompt_matches_token_with_particle(harness):
    harness.post_messages("うちの猫が好きです。", "あの犬も好きです。")
    assert "猫" in (await harness.generate_sentence("猫")).text


@pytest.mark.parametrize("order", [0, 1])
@pytest.mark.parametrize(
    "spam",
    [["buy w0 w1 spam w2 spam w3 spam"] * 500, ["spam " * 800] * 5],
    ids=["pasted", "stuttered"],
)
async def test_spam_is_downsampled_but_counted_exactly(harness, spam, order):
    harness.post_messages(*generate_messages(Random(6), 60), *spam)
    assert sum("spam" in text for text in await harness.generate_texts(100, order=order)) < 20
    successors, _ = await harness.services.snapshots.query_snapshot(
        create_model_set(), statistics.get_successors, "spam"
    )
    assert sum(successor.frequency for successor in successors) == " ".join(spam).count("spam")


async def test_model_of_duplicates_generates_novel_sentence(harness):
    harness.post_messages(*["The cat sat on a mat", "My dog slept on the sofa"] * 500)
    assert (await harness.generate_sentence()).is_novel


async def test_imitation_excludes_other_authors(harness):
    harness.post_messages(
        *(text.replace("w", "other") + " and so" for text in generate_messages(Random(1), 50)),
        author_id=7,
    )
    harness.post_messages(*(text + " and so" for text in generate_messages(Random(2), 50)))
    request = GenerationRequest(
        create_model_set(), imitated_member_ids=(AUTHOR_ID,), requester_id=AUTHOR_ID
    )
    for _ in range(30):
        result = await harness.services.generation.generate_sentence(CHANNEL, request)
        assert result.is_novel
        assert "other" not in result.text


async def test_output_has_balanced_markup_and_bounded_length(harness):
    rng = Random(7)
    plain = ["one", "two", "three", "four", "five", "six", "w" + "é" * 95]
    marks = ["({})", "[{}]", '"{}"', "“{}”", "**{}**", "_{}_", "~~{}~~", "`{}`", "||{}||", "{{{}}}"]
    marks += ["({}", "{})", '"{}', "*{}", "{}**", "`{}", "||{}", "# {}", "?{}", "> {}", "- {}"]

    def generate_phrase():
        return rng.choice(marks).format(" ".join(rng.choices(plain, k=rng.randint(1, 4))))

    harness.post_messages(
        *(" ".join(generate_phrase() for _ in range(rng.randint(1, 12))) for _ in range(300))
    )
    for _ in range(300):
        max_words = rng.choice([3, 10, 100])
        result = await harness.generate_sentence(order=rng.choice([0, 1, 2]), max_words=max_words)
        brackets = re.sub(r'[^()\[\]{}“”"]', "", result.text)
        while (reduced := re.sub(r'\(\)|\[\]|\{\}|“”|""', "", brackets)) != brackets:
            brackets = reduced
        assert not brackets, result.text
        assert not re.search(r"[*`_]|~~|\|\||^([#>-] |\?\w+( |$))", result.text)
        assert len(result.text.split()) <= max_words
        assert (
            len(f"{escape_markdown(result.text)}\n-# {SMALL_MODEL_NOTICE}")
            <= sending.MAX_MESSAGE_LENGTH
        )


async def test_crossover_preserves_surface_form_of_markup(harness):
    harness.post_messages("we all meet at <t:17:R>", "<t:17:R> works well for me")
    assert (await harness.generate_sentence()).text == "we all meet at <t:17:R> works well for me"


async def test_start_drops_words_that_were_never_adjacent(harness):
    harness.post_messages("I like it", "NASA went up", "今日は晴れです", "私は猫が好きです")
    assert (await harness.generate_sentence("I NASA", "start")).text == "I like it"
    assert (await harness.generate_sentence("今日は私は猫が", "start")).text == "今日は晴れです"


async def test_prompted_sentence_excludes_repetitive_messages(harness):
    harness.post_messages(*generate_messages(Random(6), 200), *["w3 " * 1300] * 50)
    assert all(len(set(text.split())) > 2 for text in await harness.generate_texts(30, "w3"))


@pytest.mark.parametrize(
    "text",
    [
        ")))",
        "try </markov say:1456074443980800006>",
        "<:a_rather_long_name:123456789012345678> " * 28,
    ],
)
async def test_output_filter_allows_brackets_and_discord_markup(harness, text):
    harness.post_messages(text)
    assert text.startswith((await harness.generate_sentence()).text)


async def test_explain_omits_transition_across_sentence_boundary(harness):
    harness.post_messages("hello there. we go")
    assert (
        await harness.services.snapshots.query_snapshot(
            create_model_set(), statistics.explain_sentence, "hello there. we go"
        )
    ).probability == 1


async def test_prompt_prefers_whole_word_to_its_segmentation(harness):
    harness.post_messages("はい。", "は")
    assert (await harness.generate_sentence("はい")).text == "はい。"
