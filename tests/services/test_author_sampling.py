"""Mentions in generated sentences, and downsampling of a dominant author."""

from random import Random

import pytest

from bot.services.generation.pipeline import GenerationRequest
from tests.harness import AUTHOR_ID, CHANNEL, create_model_set, generate_messages


@pytest.mark.parametrize("prompt_mode", ["about", "reply"])
@pytest.mark.parametrize("name", ["<@77>", "<@&77>", "@ann", "(@ann),"])
async def test_sentence_omits_unrequested_mentions(harness, name, prompt_mode):
    texts = generate_messages(Random(1), 200)
    harness.post_messages(
        *texts[:100], *(text.replace(" ", f" {name} ", 1) for text in texts[100:])
    )
    assert not any(
        "@" in text
        for text in await harness.generate_texts(20, "w20", prompt_mode)
        + await harness.generate_texts(20)
    )


@pytest.mark.parametrize("prompt_mode", ["about", "reply"])
async def test_sentence_includes_only_requested_mention(harness, prompt_mode):
    harness.post_messages(
        *generate_messages(Random(1), 200), "w0 w1 <@77> w2 w0 w1", "w1 w0 <@88> w2 w1 w0"
    )
    result = await harness.generate_texts(5, "w0 <@77>", prompt_mode)
    assert all("<@77>" in text and "<@88>" not in text for text in result)


async def test_mention_is_removed_when_every_candidate_has_one(harness):
    harness.post_messages("The cat <@77> sat on a mat.", "My dog <@77> slept on your sofa!")
    assert all(text and "@" not in text for text in await harness.generate_texts(10))


async def measure_dominant_author_share(harness, other_member_count):
    """Return the output share of an author who wrote 70% of the messages."""
    harness.post_messages(*(text.replace("w", "f") for text in generate_messages(Random(1), 700)))
    for index, text in enumerate(generate_messages(Random(2), 300)):
        harness.post_messages(text, author_id=AUTHOR_ID + 1 + index % other_member_count)
    await harness.wait_until_idle()
    words = " ".join(await harness.generate_texts(150)).split()
    return sum(word.startswith("f") for word in words) / len(words)


async def test_dominant_author_is_downsampled_among_many_members(harness):
    assert 0.1 < await measure_dominant_author_share(harness, other_member_count=20) < 0.4


async def test_dominant_author_is_not_downsampled_among_few_members(harness):
    assert await measure_dominant_author_share(harness, other_member_count=2) > 0.55


async def test_imitation_ignores_author_downsampling(harness):
    await measure_dominant_author_share(harness, other_member_count=20)
    result = await harness.services.generation.generate_sentence(
        CHANNEL,
        GenerationRequest(
            create_model_set(), imitated_member_ids=(AUTHOR_ID,), requester_id=AUTHOR_ID
        ),
    )
    assert result.is_novel
