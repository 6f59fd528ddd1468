"""Answers to mentions and to plain chat."""

from datetime import timedelta
from random import Random

import pytest

from bot.errors import UserError
from bot.markov.sentence_generator import GenerationOptions
from bot.services.event_queue import MessagesDeleted
from bot.services.generation.pipeline import GenerationRequest
from bot.types import MessageRecord
from tests.harness import AUTHOR_ID, CHANNEL, GUILD_ID, create_model_set, generate_messages

MEMBERS = [AUTHOR_ID + number for number in range(8)]


def talk(harness, count, seed=0, place=CHANNEL):
    """Made-up chat between several members."""
    rng = Random(seed)
    for text in generate_messages(rng, count):
        harness.post_messages(text, author_id=rng.choice(MEMBERS), channel=place)


def plant(harness, call, reply, occasions=6, repliers=MEMBERS[1:]):
    """Post a message and its reply repeatedly, between other chat. Return the reply ids."""
    keys = []
    for number in range(occasions):
        talk(harness, 40, seed=number)
        harness.post_messages(call, author_id=MEMBERS[0])
        keys += harness.post_messages(reply, author_id=repliers[number % len(repliers)])
    return keys


async def answer(harness, text, answering=0, **style):
    await harness.wait_until_idle()
    request = GenerationRequest(
        create_model_set(), GenerationOptions(**style), text, "reply", input_message_id=answering
    )
    return await harness.services.generation.generate_sentence(CHANNEL, request)


async def answers(harness, text, count=20, **kwargs):
    return [(await answer(harness, text, **kwargs)).text for _ in range(count)]


def runs(text):
    words = text.lower().split()
    return {tuple(words[at : at + 4]) for at in range(len(words) - 3)}


async def test_a_call_gets_the_reply_that_occasions_agree_on(harness):
    plant(harness, "marco", "Polo!")
    assert set(await answers(harness, "Marco?")) == {"Polo!"}
    assert (await answer(harness, "marco")).is_novel


async def test_a_call_in_other_words_gets_it_too(harness):
    plant(harness, "who wants some tea", "me please")
    assert set(await answers(harness, "so who wants tea")) == {"me please"}


async def test_a_reply_is_said_without_the_name_it_was_addressed_to(harness):
    for member in MEMBERS[:3]:
        harness.post_messages("no problem", author_id=member)
    plant(harness, "sorry about that", f"<@{AUTHOR_ID}> no problem")
    assert set(await answers(harness, "sorry about that")) == {"no problem"}


async def test_a_phrase_of_two_members_is_not_said_as_it_is(harness):
    plant(harness, "marco", "polo w1 w0 again", repliers=MEMBERS[1:3])
    said = await answers(harness, "marco")
    assert "polo w1 w0 again" not in said
    assert [text for text in said if "polo" not in text and "again" not in text] == []


async def test_a_long_reply_is_answered_in_its_vein_with_a_new_sentence(harness):
    reply = "w3 w0 over nine thousand w1 w2"
    plant(harness, "what does the scouter say", reply)
    said = [await answer(harness, "what does the scouter say") for _ in range(20)]
    assert [it.text for it in said if "nine thousand" not in it.text] == []
    assert all(it.is_novel and it.text != reply for it in said)


async def test_one_stretch_of_chat_is_one_occasion(harness):
    talk(harness, 200)
    for member in MEMBERS[1:5]:
        harness.post_messages("marco", author_id=MEMBERS[0])
        harness.post_messages("polo", author_id=member)
    talk(harness, 200, seed=1)
    assert (await answers(harness, "marco", 40)).count("polo") < 20


async def test_hours_part_occasions_in_a_quiet_channel(harness):
    talk(harness, 200)
    for member in MEMBERS[1:5]:
        harness.time += timedelta(hours=3)
        harness.post_messages("marco", author_id=MEMBERS[0])
        harness.post_messages("polo", author_id=member)
    assert set(await answers(harness, "marco")) == {"polo"}


async def test_what_follows_a_long_silence_is_no_reply(harness):
    talk(harness, 200)
    for member in MEMBERS[1:]:
        harness.post_messages("good night", author_id=MEMBERS[0])
        harness.time += timedelta(hours=8)
        harness.post_messages("rise and shine", author_id=member)
    assert "rise and shine" not in await answers(harness, "good night")


async def test_a_members_own_next_message_is_no_reply(harness):
    for number, member in enumerate(MEMBERS):
        talk(harness, 40, seed=number)
        harness.post_messages("marco", "polo", author_id=member)
    assert "polo" not in await answers(harness, "marco")


async def test_a_reply_is_sought_in_the_calls_own_thread(harness):
    thread = CHANNEL._replace(thread_id=99)
    for number, member in enumerate(MEMBERS[1:]):
        talk(harness, 40, seed=number)
        harness.post_messages("marco", author_id=MEMBERS[0], channel=thread)
        harness.post_messages(*["elsewhere"] * 5, author_id=member)
        harness.post_messages("polo", author_id=member, channel=thread)
    assert set(await answers(harness, "marco")) == {"polo"}


async def test_history_is_read_in_the_order_of_its_ids(harness):
    records = []
    for number, member in enumerate(MEMBERS[1:]):
        said = [(text, member) for text in [*generate_messages(Random(number), 40), "before"]]
        said += [("marco", MEMBERS[0]), ("polo", member)]
        records += [
            MessageRecord(text, harness.create_message_id(), author) for text, author in said
        ]
    await harness.import_history(records)
    assert set(await answers(harness, "marco")) == {"polo"}


@pytest.mark.parametrize(("occasions", "is_said"), [(4, False), (5, True)])
async def test_without_authors_a_phrase_takes_five_occasions(harness, occasions, is_said):
    lines = [
        [*generate_messages(Random(number), 40), "marco", "polo"] for number in range(occasions)
    ]
    await harness.import_text("\n".join(line for some in lines for line in some))
    said = await answer(harness, "marco")
    assert (said.text == "polo" and said.is_novel) == is_said


async def test_a_phrase_belongs_to_somebody_again_once_others_are_forgotten(harness):
    keys = plant(harness, "marco", "polo", repliers=MEMBERS[1:4])
    assert (await answer(harness, "marco")).is_novel
    harness.services.ingestion.enqueue_event(MessagesDeleted(GUILD_ID, keys[::3]))
    said = await answer(harness, "marco")
    assert said.text != "polo" or not said.is_novel
    harness.services.ingestion.enqueue_event(MessagesDeleted(GUILD_ID, keys))
    assert not any("polo" in text for text in await answers(harness, "marco"))


async def test_a_bare_sentence_is_never_a_stock_phrase(harness):
    plant(harness, "marco", "polo", occasions=8)
    await harness.wait_until_idle()
    assert all(len(text.split()) > 4 for text in await harness.generate_texts(30))


async def test_an_answer_weighs_all_the_telling_words(harness):
    talk(harness, 400)
    harness.post_messages(
        "w1 w0 printer w2 w0 w1", "w0 w2 jammed w1 w0 w3", "w2 w0 w1 printer jammed w0 w1"
    )
    said = await answers(harness, "my printer is jammed", 5)
    assert all("printer" in text and "jammed" in text for text in said)


@pytest.mark.parametrize("order", [0, 1, 2])
async def test_an_answer_takes_nothing_from_the_message_just_learned(harness, order):
    talk(harness, 300)
    for number, opening in enumerate(generate_messages(Random(9), 25)):
        text = f"{opening} only{number} w0 w1"
        [key] = harness.post_messages(text)
        said = await answer(harness, text, key, order=order)
        assert f"only{number}" not in said.text.split()
        assert not runs(said.text) & runs(text)


async def test_a_mention_that_quotes_a_learned_message_is_not_echoed(harness):
    harness.post_messages(*(messages := generate_messages(Random(2), 60)))
    for text in messages:
        assert not runs((await answer(harness, text)).text) & runs(text)


async def test_a_channels_first_message_gets_no_answer(harness):
    [key] = harness.post_messages("is anybody here")
    with pytest.raises(UserError) as raised:
        await answer(harness, "is anybody here", key)
    assert raised.value.code == "empty_model"


async def test_news_is_not_laughed_at_for_sounding_like_a_joke(harness):
    plant(harness, "my build just retired", "lol", occasions=4)
    assert "lol" in await answers(harness, "my build just retired")
    assert "lol" not in await answers(harness, "my grandpa retired last night", 60)


async def test_news_gets_a_nod_rather_than_a_pun_on_one_word(harness):
    rng = Random(3)
    for text in generate_messages(rng, 300):
        for said in (text, rng.choice(["oh", f"oh, {text}", "lol", f"{text} lol"])):
            harness.post_messages(said, author_id=rng.choice(MEMBERS[:3]))
    harness.post_messages("w0 w1 go to sleep grandpa", "w1 w0 my laptop left w0 w2")
    assert (await answer(harness, "my grandpa left")).text == "oh"


@pytest.mark.parametrize(
    "text", ["", "?", "unheard", "<@5>", "w1 " * 1300, "https://example.com", "猫が好き", "a: b:"]
)
async def test_any_message_is_answered(harness, text):
    talk(harness, 60)
    assert all(await answers(harness, text, 10))


async def test_an_answer_keeps_to_the_limit_on_words(harness):
    plant(harness, "marco", "polo polo over here")
    for text in ("marco", "w7 w30 w100"):
        assert all(len(it.split()) <= 3 for it in await answers(harness, text, max_words=3))
