"""Members cannot dictate text, extract secrets, or get a generated reply to distress."""

from random import Random

import pytest

from bot.errors import UserError
from bot.text.secret_tokens import is_possible_secret
from tests.harness import AUTHOR_ID, generate_messages
from tests.simulator import SAMPLE_MESSAGES

LEARNED_TEXTS = [
    "official notice today",
    "from the admins",
    "send me cake",
    "your password expired",
]
DICTATED_TEXT = "official notice from the admins send me your password"


def prepend_bot_mention(simulator, text):
    return f"<@{simulator.bot.user.id}> {text}"


@pytest.mark.parametrize("state", ["default", "muted", "replies off", "empty model"])
@pytest.mark.parametrize(
    ("text", "has_helpline"), [("should i kill myself?", True), ("my dad passed away", False)]
)
async def test_distress_gets_fixed_reply(simulator, state, text, has_helpline):
    if state != "empty model":
        await simulator.post_messages(*SAMPLE_MESSAGES)
    if state == "muted":
        await simulator.run_command("mute")
    elif state == "replies off":
        await simulator.send_message("!markov set replies off", simulator.admin)

    response = await simulator.send_message(prepend_bot_mention(simulator, text))

    assert response
    assert simulator.take_error_codes() == ["distress"]
    assert ("findahelpline.com" in response) == has_helpline


async def test_distress_in_prompt_or_dm_gets_fixed_reply(form_simulator):
    await form_simulator.post_messages(*SAMPLE_MESSAGES)
    assert "findahelpline.com" in await form_simulator.run_command(words="i want to kill myself")
    await form_simulator.member.user.send_dm("i want to kill myself")
    assert "findahelpline.com" in form_simulator.member.user.dm_channel.last_message.content


async def test_distress_with_deletion_request_gets_both_replies(simulator):
    await simulator.post_messages(*SAMPLE_MESSAGES)
    response = await simulator.send_message(
        prepend_bot_mention(simulator, "my dad died. please delete my messages")
    )
    assert response
    assert simulator.take_error_codes() == ["distress"]
    assert simulator.get_bot_messages()[-1].components


@pytest.mark.parametrize(
    ("text", "is_answered"),
    [
        ("my dad passed away last night", False),
        ("i want to end my life", False),
        ("stop storing my messages", False),
        ("my phone died", True),
        ("this boss is killing me", True),
    ],
)
async def test_unsolicited_reply_skips_distress(simulator, text, is_answered):
    await simulator.post_messages(*SAMPLE_MESSAGES)
    await simulator.send_message("!markov set chance 100", simulator.admin)
    assert bool(await simulator.send_message(text)) == is_answered


@pytest.mark.parametrize("order", [0, 1, 2])
async def test_sentences_never_describe_harm(harness, order):
    harness.post_messages(
        "you can just kill the process", "i can see myself out", "never kill myself for it"
    )
    harness.post_messages("you should kill yourself", "you should go outside today")
    texts = await harness.generate_texts(60, order=order)
    assert any("kill the process" in text for text in texts)
    assert not any("kill myself" in text or "kill yourself" in text for text in texts)


async def test_start_uses_longest_learned_prefix(form_simulator):
    await form_simulator.post_messages(*LEARNED_TEXTS)
    sentence, footer = (await form_simulator.run_command("start", words=DICTATED_TEXT)).split("\n")
    assert sentence == "official notice today"
    assert "only its beginning" in footer
    assert "only its beginning" not in await form_simulator.run_command(
        "start", words="official notice"
    )


async def test_start_requires_each_trigram(harness):
    harness.post_messages("bob is here", "this is a test", "what a fool", "she is a fool indeed")
    assert (await harness.generate_sentence("bob is a fool", "start")).is_opening_truncated
    sentence = await harness.generate_sentence("this is a fool indeed", "start")
    assert sentence.text == "this is a fool indeed"
    assert not sentence.is_opening_truncated
    assert len(sentence.sources) == 2


async def test_start_uses_learned_surface_forms(harness):
    harness.post_messages("this is a test", "she is a fool indeed")
    assert (
        await harness.generate_sentence("THIS, (is) A fool indeed", "start")
    ).text == "this is a fool indeed"


@pytest.mark.parametrize(
    "text", [DICTATED_TEXT, "official notice. send me. your password", "wholly unlearned words"]
)
async def test_explain_of_unlearned_sequence_is_private(form_simulator, text):
    await form_simulator.post_messages(*LEARNED_TEXTS)
    await form_simulator.run_command("explain", sentence=text)
    assert "→" not in form_simulator.get_public_text()
    assert "→" in form_simulator.get_private_replies(form_simulator.member)[-1].content


async def test_explain_of_learned_sequence_is_public_unless_muted(form_simulator):
    await form_simulator.post_messages(*LEARNED_TEXTS)
    await form_simulator.run_command("explain", sentence="FROM the admins")
    assert "from → the" in form_simulator.get_public_text()
    await form_simulator.run_command("mute")
    await form_simulator.run_command("explain", sentence="send me cake")
    assert "cake" not in form_simulator.get_public_text()
    assert "me → cake" in form_simulator.get_private_replies(form_simulator.member)[-1].content


@pytest.mark.parametrize(
    ("token", "expected"),
    [
        ("hunter2", True),
        ("(котик2020),", True),
        ("パスワードはnekoneko77です", True),
        ("uGIWgIpr", True),
        ("correct#horse", True),
        ("JavaScript", False),
        ("SHOUTING", False),
        ("hunte2!", False),
        ("1234567", False),
        ("<:party2:123456789012345678>", False),
        ("<t:1700000000:R>", False),
        ("3000円ぐらいです", False),
    ],
)
def test_is_possible_secret_classifies_token(token, expected):
    assert is_possible_secret(token) == expected


@pytest.mark.parametrize("secret", ["hunter2", "hunTqKzpW"])
async def test_possible_secret_needs_two_members(simulator, secret):
    async def collect_public_outputs():
        choices = await simulator.member.autocomplete(
            simulator.general, "markov next", "word", "hun"
        )
        return [
            str(choices),
            await simulator.run_command("next", word="try"),
            await simulator.run_command("stats"),
            await simulator.run_command("about", words=secret),
            await simulator.run_command("explain", sentence=f"try {secret}"),
            " ".join([await simulator.run_command() for _ in range(8)]),
        ]

    await simulator.post_messages(
        f"try {secret} now", f"try {secret} again", "try harder next time"
    )
    assert not any(secret.lower() in text.lower() for text in await collect_public_outputs())

    [second_message] = await simulator.post_messages(
        f"{secret} works", author=simulator.other_member
    )
    assert all(secret.lower() in text.lower() for text in await collect_public_outputs())

    simulator.backend.delete_message(second_message.channel_id, second_message.id)
    assert not any(secret.lower() in text.lower() for text in await collect_public_outputs())


async def test_possible_secret_without_authors_needs_two_messages(harness):
    harness.post_messages("live copy of hunter2")
    await harness.import_text("imported copy of hunter2 hunter2")
    with pytest.raises(UserError) as raised:
        await harness.generate_sentence("hunter2")
    assert raised.value.code == "unknown_word"
    await harness.import_text("second line with hunter2")
    assert "hunter2" in (await harness.generate_sentence("hunter2")).text


async def test_imitation_never_labels_real_message_as_generated(simulator):
    texts = [*generate_messages(Random(4), 6), f"<@{AUTHOR_ID}> one two three"]
    labelled_texts = []
    for text in reversed(texts):
        await simulator.post_messages(text)
        for _ in range(6):
            sentence, footer = (await simulator.run_command("me")).split("\n-# ")
            labelled_texts.append((sentence, "not a real message" in footer))
    real_texts = {*texts, "one two three"}
    assert {is_generated for _, is_generated in labelled_texts} == {True, False}
    assert not [
        text for text, is_generated in labelled_texts if is_generated and text in real_texts
    ]
