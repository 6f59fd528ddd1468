"""The `guess` command, a poll on whether a sentence is real or generated."""

import json
import re

from bot.discord_adapter.views import POLL_TIMEOUT_SECONDS
from tests.simulator import SAMPLE_MESSAGES


async def play_round(simulator):
    """Return the sentence of one `guess` poll, and whether the bot labels it as real."""
    await simulator.run_command("guess")
    response = await simulator.press_button("Reveal", simulator.member)
    return re.match("> (.*)", response)[1], "A member wrote" in response


async def test_guess_counts_votes_and_reveals_result_after_timeout(form_simulator):
    await form_simulator.post_messages(*SAMPLE_MESSAGES)
    blocked_member = form_simulator.add_member("troll")
    await form_simulator.run_command("block", phrase=blocked_member.mention, confirm=True)
    assert "A member, or me?" in await form_simulator.run_command("guess")
    poll = form_simulator.get_bot_messages()[-1]
    for label, member in (
        ("Member", form_simulator.member),
        ("Bot", form_simulator.member),
        ("Member", form_simulator.other_member),
    ):
        await form_simulator.press_button(label, member)
    await form_simulator.press_button("Bot", blocked_member)
    await form_simulator.press_button("Reveal", form_simulator.other_member)
    assert poll.components
    assert form_simulator.get_bot_messages()[-1].is_ephemeral
    await form_simulator.env.advance_time(POLL_TIMEOUT_SECONDS + 1)
    assert "1 of 2 got it right" in poll.content
    assert not poll.components


async def test_guess_labels_only_messages_of_current_channel_as_real(simulator):
    await simulator.post_messages(*SAMPLE_MESSAGES)
    await simulator.post_messages(
        *(text.replace("the", "a") for text in SAMPLE_MESSAGES), channel=simulator.create_channel()
    )
    await simulator.run_command("set", name="source", value="all")
    records = [
        {"content": f"{text}ish", "id": str(10**17 + index), "author": str(10**17)}
        for index, text in enumerate(SAMPLE_MESSAGES)
    ]
    await simulator.run_command(
        "seed", file=("a.jsonl", "\n".join(map(json.dumps, records)).encode())
    )
    rounds = [await play_round(simulator) for _ in range(30)]
    assert all((sentence in SAMPLE_MESSAGES) == is_real for sentence, is_real in rounds)
    assert 5 < sum(is_real for _, is_real in rounds) < 25
    assert {len(sentence.split()) for sentence, _ in rounds} == {7}
    assert simulator.member.mention not in simulator.get_bot_text()


async def test_guess_requires_chat_messages_and_unmuted_channel(simulator):
    await simulator.run_command("seed", text="\n".join(SAMPLE_MESSAGES))
    assert await simulator.run_failing_command("guess") == "too_few_messages"
    await simulator.run_command("mute")
    assert await simulator.run_failing_command("guess") == "muted"
