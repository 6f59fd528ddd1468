"""A natural-language privacy request maps to a privacy command, and needs confirmation."""

import re

import pytest
from simcord.results import ResponseMessage

from tests.simulator import SAMPLE_MESSAGES

OPT_OUT_REQUEST = "don't store my messages"
ENTRY_POINTS = ["prefix", "about", "start", "mention", "reply", "dm", "slash say", "slash start"]


async def send_request(simulator, entry_point, text):
    """Send `text` as `simulator.member`, and return the bot's messages that follow it."""
    member, channel = simulator.member, simulator.general
    if entry_point == "reply":
        await simulator.run_command(author=simulator.other_member)
    await simulator.env.settle()
    after_id = simulator.backend.snowflake()
    match entry_point.split():
        case ["prefix"]:
            await simulator.send_message(f"!markov {text}")
        case ["mention"]:
            await simulator.send_message(f"<@{simulator.bot.user.id}> {text}")
        case ["reply"]:
            await simulator.send_message(
                text, reply_to=ResponseMessage(simulator.env, simulator.get_bot_messages()[-1])
            )
        case ["dm"]:
            await member.user.send_dm(text)
            channel = member.user.dm_channel
        case ["slash", name]:
            await member.slash(channel, f"markov {name}", words=text)
        case [name]:
            await simulator.send_message(f"!markov {name} {text}")
    return simulator.get_bot_messages(channel, after_id)


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
async def test_opt_out_request_prompts_even_without_stored_messages(simulator, entry_point):
    await simulator.post_messages(*SAMPLE_MESSAGES, author=simulator.other_member)
    [prompt] = await send_request(simulator, entry_point, OPT_OUT_REQUEST)
    assert prompt.is_ephemeral == entry_point.startswith("slash")
    await simulator.post_messages("before the press")
    assert "before the press" in await simulator.get_learned_texts()
    actor = simulator.member.user if entry_point == "dm" else simulator.member
    await actor.click(ResponseMessage(simulator.env, prompt), label="Erase")
    await simulator.post_messages("after the press")
    assert await simulator.get_learned_texts() == sorted(SAMPLE_MESSAGES)


@pytest.mark.parametrize(
    ("entry_point", "text"),
    [("prefix", "stop recording me confirm"), ("slash say", "delete my data confirm")],
)
async def test_inferred_request_ignores_confirm(simulator, entry_point, text):
    await simulator.post_messages("my message")
    [prompt] = await send_request(simulator, entry_point, text)
    assert prompt.components
    assert await simulator.get_learned_texts() == ["my message"]


async def test_storage_question_runs_privacy_command(simulator):
    await simulator.post_messages(*SAMPLE_MESSAGES)
    [response] = await send_request(simulator, "mention", "what do you store about me?")
    assert response.content == await simulator.run_command("privacy")
    assert "30 days" in response.content


async def test_data_request_sends_export(simulator):
    await simulator.post_messages("my message")
    await send_request(simulator, "mention", "can i get a copy of my data")
    [(_, content)] = simulator.get_attachments(simulator.get_private_replies(simulator.member))
    assert b"my message" in content


async def test_inferred_opt_in_does_not_opt_in(simulator):
    await simulator.run_command("optout")
    [response] = await send_request(simulator, "mention", "you can learn from me again")
    assert "`!markov optin`" in response.content
    await simulator.post_messages("still opted out")
    await send_request(simulator, "mention", "opt me back in")
    await simulator.post_messages("opted in")
    assert await simulator.get_learned_texts() == ["opted in"]


@pytest.mark.parametrize(
    "text", ["block delete my data", "forget everything i ever told you"], ids=["block", "forget"]
)
async def test_restricted_command_is_privacy_request_only_without_permission(simulator, text):
    assert "of yours" in await simulator.send_message(f"!markov {text}")
    admin_response = await simulator.send_message(f"!markov {text}", simulator.admin)
    assert re.search("Erased 0|erases 0", admin_response)
    assert "of yours" not in admin_response


async def test_restricted_command_with_invalid_arguments_offers_optout(simulator):
    await simulator.post_messages("my message", author=simulator.admin)
    assert "1 message of yours" in await simulator.send_message(
        "!markov reset my data", simulator.admin
    )


async def test_missed_request_is_replayed_only_in_strict_form(simulator):
    await simulator.post_messages("kept")
    await simulator.post_messages("erased", author=simulator.other_member)
    async with simulator.simulate_downtime():
        simulator.add_history(f"!markov {OPT_OUT_REQUEST}", "!markov off #delete my data")
        simulator.add_history(f"<@{simulator.backend.bot_user.id}> {OPT_OUT_REQUEST}")
        simulator.add_history("!markov delete my data", author=simulator.other_member)
    assert await simulator.get_learned_texts() == ["kept"]
    assert not any(message.components for message in simulator.get_bot_messages())


async def test_unaddressed_request_gets_no_unsolicited_reply(simulator):
    await simulator.post_messages(*SAMPLE_MESSAGES)
    await simulator.run_command("set", name="cooldown", value="0")
    await simulator.run_command("set", name="chance", value="100")
    assert await simulator.send_message(OPT_OUT_REQUEST) == ""
    assert await simulator.send_message("where is the cat") != ""
