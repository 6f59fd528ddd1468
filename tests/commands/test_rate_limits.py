"""The rate limit of each channel, and the limit on public notices."""

import pytest


@pytest.fixture
async def members(simulator):
    """Return 20 members of a guild with the default limits and one learned message."""
    await simulator.restart(burst_commands=5, channel_burst_commands=10)
    await simulator.post_messages("hello there")
    return [simulator.add_member(f"member{index}") for index in range(20)]


def count_public_messages(simulator):
    """Return the number of public bot messages with, and without, the learned word "hello"."""
    messages = [message for message in simulator.get_bot_messages() if not message.is_ephemeral]
    sentence_count = sum("hello" in message.content for message in messages)
    return sentence_count, len(messages) - sentence_count


async def test_channel_limit_caps_commands_of_many_members(form_simulator, members):
    for member in members:
        await form_simulator.run_command(author=member)
    assert form_simulator.take_error_codes() == ["rate_limited"] * 10
    expected_notice_count = 1 if form_simulator.command_form == "text" else 0
    assert count_public_messages(form_simulator) == (10, expected_notice_count)
    await form_simulator.env.advance_time(11)
    assert "hello" in await form_simulator.run_command()


async def test_channel_limit_is_shared_by_commands_mentions_and_unsolicited_replies(
    simulator, members
):
    await simulator.run_command("set", name="cooldown", value="0")
    await simulator.run_command("set", name="chance", value="100")
    await simulator.run_command("off")
    texts = ["!markov", f"<@{simulator.bot.user.id}> anything new", "plain chat"]
    responses = [
        await simulator.send_message(texts[index % 3], member)
        for index, member in enumerate(members)
    ]
    assert ["hello" in response for response in responses] == [True] * 10 + [False] * 10
    assert sum(map(bool, responses[10:])) == 1
    assert set(simulator.take_error_codes()) == {"rate_limited"}


async def test_channel_limit_exempts_other_channels_admins_and_privacy(simulator, members):
    await simulator.post_messages(
        "hello again", channel=(other_channel := simulator.create_channel())
    )
    for member in members[:10]:
        await simulator.run_command(author=member)
    assert await simulator.run_failing_command(author=members[10]) == "rate_limited"
    assert "hello" in await simulator.run_command(channel=other_channel)
    assert await simulator.run_command("settings")
    assert await simulator.run_command("privacy")
    assert (await simulator.member.slash(simulator.general, "markov help")).response.content
    assert simulator.take_error_codes() == []


async def test_rate_limited_member_does_not_consume_channel_limit(simulator, members):
    for _ in range(15):
        await simulator.run_command()
    assert simulator.take_error_codes() == ["rate_limited"] * 10
    assert "hello" in await simulator.run_command(author=simulator.other_member)


async def test_muted_notice_is_posted_once_per_minute_per_channel(simulator, members):
    other_channel = simulator.create_channel()
    await simulator.run_command("mute", all=True)
    for member in members:
        await simulator.run_command(author=member)
    assert len(simulator.get_bot_messages()) == 2
    assert set(simulator.take_error_codes()) == {"muted", "rate_limited"}
    assert await simulator.run_failing_command("guess", channel=other_channel) == "muted"
    await simulator.env.advance_time(50)
    assert await simulator.run_command("about", words="hello") == ""
    assert (await simulator.member.slash(simulator.general, "markov say")).response.content
    assert simulator.take_error_codes() == ["muted", "muted"]
    await simulator.env.advance_time(11)
    assert await simulator.run_failing_command() == "muted"
