"""A reply keeps its visibility when the interaction was deferred with a different visibility."""

import asyncio

import discord
import pytest

from bot.discord_adapter import responders
from tests.simulator import SAMPLE_MESSAGES

STALL_SECONDS = 60


@pytest.fixture
def run_stalled_command(simulator, monkeypatch):
    """Return a function that runs a slash command which stalls until after its deferral."""

    async def stall_command():
        await asyncio.sleep(STALL_SECONDS)

    async def run_slash_command(member, name, **options):
        await simulator.env.settle()
        monkeypatch.setattr(responders, "DEFERRAL_DELAY_SECONDS", 0)
        monkeypatch.setattr(simulator.bot.guild_tracker, "assign_models", stall_command)
        result = await member.slash(simulator.general, name, **options)
        assert result.deferred
        await simulator.env.advance_time(STALL_SECONDS)
        return result

    return run_slash_command


async def test_private_reply_after_public_deferral_is_ephemeral(simulator, run_stalled_command):
    staff = simulator.create_hidden_channel()
    await simulator.post_messages("layoffs tomorrow", author=simulator.admin, channel=staff)
    result = await run_stalled_command(simulator.admin, "markov stats", where=staff.mention)
    assert not result.ephemeral
    assert "layoffs" in simulator.get_bot_text()
    assert [message.is_ephemeral for message in simulator.get_bot_messages()] == [True]


async def test_error_after_public_deferral_is_ephemeral(simulator, run_stalled_command):
    await run_stalled_command(simulator.member, "markov say")
    assert simulator.take_error_codes() == ["empty_model"]
    assert [message.is_ephemeral for message in simulator.get_bot_messages()] == [True]


@pytest.mark.parametrize(
    ("name", "options", "attachment_count"),
    [("markov about", {"words": "cat"}, 0), ("markov graph", {"word": "cat"}, 1)],
)
async def test_public_reply_edits_the_placeholder(
    simulator, run_stalled_command, name, options, attachment_count
):
    await simulator.post_messages(*SAMPLE_MESSAGES)
    await run_stalled_command(simulator.member, name, **options)
    [message] = simulator.get_bot_messages()
    assert "cat" in message.content and not message.is_ephemeral
    assert len(message.attachments) == attachment_count
    webhook_requests = [
        request for request in simulator.env.http_requests if "/webhooks/" in request.path
    ]
    assert [request.method for request in webhook_requests] == ["PATCH"]


async def test_deferred_sentence_is_recorded_under_its_message_id(simulator, run_stalled_command):
    await simulator.post_messages(*SAMPLE_MESSAGES)
    await run_stalled_command(simulator.member, "markov say")
    with simulator.env.time_context():
        sentence = await simulator.services.sentence_log.get_sentence(
            simulator.get_bot_messages()[-1].id
        )
    assert sentence.requester_id == simulator.member.id


async def test_deferred_prompt_has_working_buttons(simulator, run_stalled_command):
    await simulator.post_messages("one message")
    await run_stalled_command(simulator.admin, "markov-admin reset")
    await simulator.press_button("Erase")
    assert await simulator.get_learned_texts() == []


async def test_deferred_reply_with_a_url_suppresses_embeds(
    simulator, run_stalled_command, monkeypatch
):
    async def reply_with_url(context):
        await context.responder.send_reply("https://example.org/")

    monkeypatch.setattr(
        "bot.commands.router.dispatch_command", lambda context, _: reply_with_url(context)
    )
    await run_stalled_command(simulator.member, "markov say")
    [message] = simulator.get_bot_messages()
    assert message.content == "https://example.org/" and not message.is_ephemeral
    assert discord.MessageFlags._from_value(message.flags).suppress_embeds
