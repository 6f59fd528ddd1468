"""Fuzzy lookup of prompt words, and prompts combined with imitation."""

from random import Random

import pytest

from bot.errors import UserError
from bot.services.generation.pipeline import GenerationRequest
from bot.storage import index_reader
from tests.harness import AUTHOR_ID, CHANNEL, create_model_set, generate_messages

FUZZY_MATCHES = [
    ("pizzas", "pizza"),
    ("pizza", "pizzas"),
    ("parties", "party"),
    ("jumping", "jumped"),
    ("cafe", "café"),
    ("élève", "eleve"),
    ("eleve", "élève"),
    ("pizzza", "pizza"),
    ("piza", "pizza"),
    ("oizza", "pizza"),
    ("pziza", "pizza"),
    ("brekafast", "breakfast"),
    ("orage", "l'orage"),
    ("l'orage", "orage"),
    ("eau", "l'eau"),
    ("학교", "학교에"),
    ("학교를", "학교에서"),
    ("istanbul", "İstanbul"),
    ("İSTANBUL", "istanbul"),
    ("iyi", "İYİ"),
    ("IŞIK", "ışık"),
    ("ΚΑΛΗΜΕΡΑ", "καλημέρα"),
    ("ΦΩΣ", "φως"),
    ("кошка", "кошки"),
]


@pytest.mark.parametrize("prompt_mode", ["about", "start", "reply"])
async def test_unknown_word_is_replaced_by_fuzzy_match(harness, prompt_mode):
    for index, (input_word, learned_text) in enumerate(FUZZY_MATCHES):
        channel = CHANNEL._replace(id=100 + index)
        harness.post_messages(
            *generate_messages(Random(1), 40), f"w0 w1 {learned_text} w1 w0", channel=channel
        )
        assert (
            learned_text in (await harness.generate_sentence(input_word, prompt_mode, channel)).text
        ), input_word


@pytest.mark.parametrize(
    ("input_word", "learned_text"),
    [("cat", "car"), ("in", "inn"), ("pasta", "pizza"), ("2024", "2025")],
)
async def test_fuzzy_lookup_rejects_unrelated_word(harness, input_word, learned_text):
    harness.post_messages(f"we like {learned_text} here")
    with pytest.raises(UserError) as raised:
        await harness.generate_sentence(input_word)
    assert raised.value.code == "unknown_word"


async def test_fuzzy_lookup_skips_known_word(harness):
    harness.post_messages("one pizza here", *["two pizzas there"] * 3)
    assert "pizza" in (await harness.generate_sentence("pizza")).text.split()


async def test_fuzzy_lookup_ranks_suffix_above_typo(harness):
    harness.post_messages("one cat here", *["two cars there"] * 3)
    assert "cat" in (await harness.generate_sentence("cats")).text


async def test_fuzzy_match_is_used_in_multiword_prompt(harness):
    harness.post_messages(*generate_messages(Random(1), 40), "w1 w2 pizza w0 w1")
    assert "pizza" in (await harness.generate_sentence("w0 pizzas")).text


async def generate_imitation(harness, words, prompt_mode="about", requester_id=AUTHOR_ID):
    request = GenerationRequest(
        create_model_set(),
        prompt_text=words,
        prompt_mode=prompt_mode,
        imitated_member_ids=(AUTHOR_ID,),
        requester_id=requester_id,
    )
    return (await harness.services.generation.generate_sentence(CHANNEL, request)).text


async def test_imitation_contains_prompt_word_outside_sample(harness, monkeypatch):
    monkeypatch.setattr(index_reader, "_MAX_MEMBER_SAMPLE_SIZE", 20)
    harness.post_messages("w0 w1 pizza w2 w0", *generate_messages(Random(1), 300))
    harness.post_messages(*["other pizza other"] * 50, author_id=7)
    for words in ("pizza", "pizzas", "other pizza"):
        result = await generate_imitation(harness, words)
        assert "pizza" in result and "other" not in result
    assert (await generate_imitation(harness, "pizza", "start")).startswith("pizza")


@pytest.mark.parametrize("prompt_mode", ["about", "start"])
@pytest.mark.parametrize("word", ["pasta", "unheard"])
async def test_imitation_rejects_word_of_other_author(harness, word, prompt_mode):
    harness.post_messages("we like pizza here")
    harness.post_messages("we like pasta here", author_id=7)
    with pytest.raises(UserError) as raised:
        await generate_imitation(harness, word, prompt_mode)
    assert raised.value.code == "unknown_word"


async def test_imitation_checks_consent_before_vocabulary(harness):
    harness.post_messages("we like pizza here")
    for word in ("pizza", "pasta"):
        with pytest.raises(UserError) as raised:
            await generate_imitation(harness, word, requester_id=7)
        assert raised.value.code == "imitation_not_allowed"
