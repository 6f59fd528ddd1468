"""The `set`, `settings`, `on`, `off`, `mute` and `unmute` commands."""

import asyncio
from datetime import timedelta

from bot.types import ChannelLocation
from tests.simulator import SAMPLE_MESSAGES

NOTICE_INTERVAL_SECONDS = 61
"""Delay after which the rate limit allows another public notice in a channel."""
DEFAULT_VALUES = {
    "chance": "0%",
    "cooldown": "30 seconds",
    "replies": "on",
    "source": "here",
    "webhooks": "off",
    "max-words": "30 words",
    "order": "auto",
    "keep-days": "0 days",
}


async def test_settings_lists_default_values(form_simulator):
    lines = (await form_simulator.run_command("settings")).splitlines()
    expected_lines = [
        f"`{name}` {value} (default)"
        for name, value in {"learning": "on", **DEFAULT_VALUES}.items()
    ]
    assert [line.partition(":")[0] for line in lines[1:] if line[0] == "`"] == expected_lines
    assert "unasked" in lines[2]


async def test_set_parses_persists_and_resets_value(form_simulator):
    for input_text, expected_text in (("5", "5%"), ("5%", "5%"), ("0.1", "0.1%"), ("0,1", "0.1%")):
        assert f"is {expected_text} here" in await form_simulator.run_command(
            "set", name="chance", value=input_text
        )
    await form_simulator.restart()
    assert "`chance` 0.1%" in await form_simulator.run_command("settings")
    assert "is 0% here" in await form_simulator.run_command("set", name="chance", value="default")


async def test_concurrent_setting_changes_apply_in_order(simulator):
    set_value, scope = (
        simulator.services.settings.set_value,
        ChannelLocation(simulator.general.id, simulator.guild.id),
    )
    await set_value(scope, "order", 1)
    await asyncio.gather(set_value(scope, "order", 2), set_value(scope, "order", 1))
    assert "`order` 1" in await simulator.run_command("settings")


async def test_unknown_setting_error_lists_valid_names(simulator):
    response = await simulator.send_message("!markov set chanse 5", simulator.admin)
    assert simulator.take_error_codes() == ["unknown_setting"]
    assert all(name in response for name in DEFAULT_VALUES)


async def test_set_rejects_invalid_value(form_simulator):
    initial_settings = await form_simulator.run_command("settings")
    for name in DEFAULT_VALUES:
        for value in ("-1", "nan", "999999"):
            assert name in await form_simulator.run_command("set", name=name, value=value)
            assert form_simulator.take_error_codes() == ["invalid_setting_value"]
    assert await form_simulator.run_command("settings") == initial_settings


async def test_channel_setting_overrides_guild_default(form_simulator):
    await form_simulator.run_command("set", name="order", value="1")
    assert "except 1 " in await form_simulator.run_command("set", name="order", value="2", all=True)
    assert "`order` 1" in await form_simulator.run_command("settings")
    assert "`order` 2" in await form_simulator.run_command(
        "settings", channel=form_simulator.create_channel()
    )


async def test_settings_all_privately_lists_each_model(form_simulator):
    await form_simulator.post_messages(
        "one", "two", channel=(other_channel := form_simulator.create_channel())
    )
    await form_simulator.run_command("off", channel=other_channel)
    await form_simulator.run_command("settings", all=True)
    assert (
        f"{other_channel.mention} 2 messages, learning off"
        in form_simulator.get_private_replies(form_simulator.admin)[-1].content
    )
    assert not any(
        other_channel.mention in message.content
        for message in form_simulator.get_bot_messages()
        if not message.is_ephemeral
    )


async def test_off_disables_ingestion_but_not_generation(form_simulator):
    await form_simulator.post_messages("from before")
    await form_simulator.post_messages(
        "in a thread of its own", channel=form_simulator.create_thread(private=True)
    )
    assert "still store 1 message " in await form_simulator.run_command("off")
    await form_simulator.post_messages("while off")
    assert "from before" in await form_simulator.run_command()
    await form_simulator.run_command("on")
    assert "still store 1 message " in await form_simulator.run_command(
        "off", all=True
    )  # The count excludes the private thread.
    await form_simulator.post_messages("own setting wins")
    await form_simulator.post_messages(
        "never learned", channel=(other_channel := form_simulator.create_channel())
    )
    assert await form_simulator.get_learned_texts() == ["from before", "own setting wins"]
    assert await form_simulator.get_learned_texts(other_channel) == []


async def test_reset_keeps_settings_and_other_channels(form_simulator):
    other_channel, (_, second_guild_channel, second_guild_member) = (
        form_simulator.create_channel(),
        form_simulator.create_second_guild(),
    )
    for channel, member in (
        (form_simulator.general, None),
        (other_channel, None),
        (second_guild_channel, second_guild_member),
    ):
        await form_simulator.post_messages("some words", author=member, channel=channel)
    await form_simulator.run_command("set", name="order", value="1")
    await form_simulator.run_command("reset", confirm=True)
    assert (
        await form_simulator.get_learned_texts(),
        await form_simulator.get_learned_texts(other_channel),
    ) == ([], ["some words"])
    await form_simulator.run_command("reset", all=True, confirm=True)
    assert (
        await form_simulator.get_learned_texts(other_channel),
        await form_simulator.get_learned_texts(second_guild_channel),
    ) == ([], ["some words"])
    assert "`order` 1" in await form_simulator.run_command("settings")


async def test_max_words_limits_sentence_length(simulator):
    await simulator.post_messages(*SAMPLE_MESSAGES, "the cat sleeps", "a dog sleeps well")

    async def get_max_word_count():
        responses = [await simulator.run_command() for _ in range(10)]
        return max(len(response.splitlines()[0].split()) for response in responses)

    assert await get_max_word_count() > 4
    await simulator.run_command("set", name="max-words", value="4")
    assert await get_max_word_count() <= 4
    assert simulator.take_error_codes() == []


async def test_order_sets_minimum_crossover_overlap(simulator):
    await simulator.post_messages("red fox jumps over walls", "old dog jumps into lakes")
    for order, has_crossover in (("1", True), ("2", False), ("3", False)):
        await simulator.run_command("set", name="order", value=order)
        responses = " ".join([await simulator.run_command() for _ in range(6)])
        assert ("fox jumps into" in responses or "dog jumps over" in responses) == has_crossover


async def test_replies_off_disables_mention_replies(simulator):
    await simulator.post_messages("hello there")
    assert "hello there" in await simulator.send_message(f"<@{simulator.bot.user.id}> hi")
    await simulator.run_command("set", name="replies", value="off")
    assert await simulator.send_message(f"<@{simulator.bot.user.id}> hi") == ""
    assert await simulator.get_learned_texts() == ["hello there"]


async def test_webhooks_on_enables_webhook_ingestion(form_simulator):
    webhook = form_simulator.guild.create_webhook(form_simulator.general)
    await webhook.send("ignored by default")
    assert "cannot opt out" in await form_simulator.run_command("set", name="webhooks", value="on")
    await webhook.send("over the bridge")
    assert await form_simulator.get_learned_texts() == ["over the bridge"]


async def test_unsolicited_reply_requires_chat_message_and_elapsed_cooldown(simulator):
    await simulator.post_messages(*SAMPLE_MESSAGES)
    assert simulator.get_bot_text() == ""
    await simulator.run_command("set", name="chance", value="100")
    assert await simulator.send_message("the fox") != ""
    await simulator.env.advance_time(29)
    assert await simulator.send_message("the fox") == ""
    await simulator.env.advance_time(31)
    assert len(simulator.get_bot_messages()) == 2
    assert await simulator.send_message("?play song") == ""
    assert await simulator.send_message("the fox") != ""


async def test_chance_sets_unsolicited_reply_percentage(simulator):
    await simulator.run_command("set", name="cooldown", value="0")
    await simulator.run_command("set", name="chance", value="10")
    await simulator.post_messages(*SAMPLE_MESSAGES * 10)
    assert 8 <= len(simulator.get_bot_messages()) - 2 <= 35


async def test_mute_disables_only_generation(form_simulator):
    await form_simulator.run_command("set", name="chance", value="100")
    await form_simulator.run_command("mute")
    assert (
        await form_simulator.send_message("hello there")
        == await form_simulator.send_message(f"<@{form_simulator.bot.user.id}>")
        == ""
    )
    for name, options in (("say", {}), ("me", {}), ("from", {"channels": "all"})):
        await form_simulator.env.advance_time(NOTICE_INTERVAL_SECONDS)
        assert await form_simulator.run_failing_command(name, **options) == "muted"
    assert (
        await form_simulator.run_failing_command(channel=form_simulator.create_thread()) == "muted"
    )
    assert "I store" in await form_simulator.run_command("privacy")
    assert "Muted" in await form_simulator.run_command("settings")
    await form_simulator.run_command("unmute")
    assert "hello there" in await form_simulator.run_command()


async def test_mute_expires_after_duration(form_simulator):
    await form_simulator.post_messages("hello there")
    await form_simulator.run_command("mute", duration="1h 30m")
    form_simulator.clock_offset = timedelta(minutes=89)
    assert await form_simulator.run_failing_command() == "muted"
    form_simulator.clock_offset = timedelta(minutes=91)
    assert "hello there" in await form_simulator.run_command()
    assert await form_simulator.run_failing_command("mute", duration="0m") == "invalid_duration"


async def test_channel_and_guild_mutes_combine_by_precedence(form_simulator):
    other_channel = form_simulator.create_channel()

    async def get_mute_states():
        await form_simulator.env.advance_time(NOTICE_INTERVAL_SECONDS)
        states = []
        for channel in (form_simulator.general, other_channel):
            assert await form_simulator.run_command(channel=channel)
            states.append(form_simulator.take_error_codes() == ["muted"])
        return states

    assert "`!markov unmute all`" in await form_simulator.run_command("mute", all=True)
    assert await get_mute_states() == [True, True]
    await form_simulator.run_command("unmute")
    assert await get_mute_states() == [False, True]
    await form_simulator.run_command("mute", all=True)
    assert await get_mute_states() == [True, True]
    await form_simulator.run_command("mute", duration="1m")
    form_simulator.clock_offset = timedelta(minutes=2)
    assert await get_mute_states() == [True, True]
    await form_simulator.run_command("mute")
    assert "own mute" in await form_simulator.run_command("unmute", all=True)
    assert await get_mute_states() == [True, False]
