"""Command parsing, permission checks, rate limits and error responses."""

import asyncio
import re
from datetime import timedelta

import discord
import pytest

from bot.commands import router
from bot.commands.registry import COMMANDS, HelpGroup
from bot.discord_adapter import responders, sending
from bot.services.blocklist import Blocklist
from bot.services.queries import statistics
from tests.simulator import SAMPLE_MESSAGES

RESTRICTED_COMMAND_OPTIONS = {
    "reset": {"confirm": True},
    "seed": {"text": "smuggled words"},
    "on": {},
    "off": {},
    "settings": {},
    "set": {"name": "chance", "value": "100"},
    "mute": {},
    "unmute": {},
    "block": {"phrase": "cat", "confirm": True},
    "unblock": {"phrase": "cat"},
    "blocked": {},
    "forget": {"what": "cat", "confirm": True},
    "unseed": {"confirm": True},
    "export": {},
    "why": {},
}


async def test_restricted_commands_reject_member(form_simulator):
    assert {command.name for command in COMMANDS.values() if command.is_restricted} == {
        *RESTRICTED_COMMAND_OPTIONS
    }
    form_simulator.show_admin_commands_to_everyone()
    await form_simulator.post_messages("the cat stays")
    for name, options in RESTRICTED_COMMAND_OPTIONS.items():
        expected_code = (
            "missing_manage_server" if name in ("block", "unblock") else "missing_permission"
        )
        assert (
            await form_simulator.run_failing_command(name, author=form_simulator.member, **options)
            == expected_code
        ), name
        assert form_simulator.get_bot_messages()[-1].is_ephemeral == (
            form_simulator.command_form == "slash"
        )
    assert "the cat stays" in await form_simulator.run_command()
    assert await form_simulator.get_learned_texts() == ["the cat stays"]


async def test_restricted_slash_groups_are_hidden_from_members(simulator):
    def get_group_names(member):
        return {name.split()[0] for name in member.available_commands(simulator.general)}

    assert get_group_names(simulator.member) == {"markov"}
    assert get_group_names(simulator.admin) == {"markov", "markov-admin"}
    moderator = simulator.add_member(
        "moderator", simulator.create_role("mods", manage_messages=True)
    )
    assert get_group_names(moderator) == {"markov", "markov-mod"}


async def test_manage_channel_permission_applies_only_to_its_channel(form_simulator):
    form_simulator.show_admin_commands_to_everyone()
    manager, other_channel = form_simulator.other_member, form_simulator.create_channel()
    form_simulator.set_overwrite(form_simulator.general, manager, manage_channels=True)
    assert "Learning is off" in await form_simulator.run_command("off", author=manager)
    assert "Learning is on" in await form_simulator.run_command(
        "on", author=manager, channel=form_simulator.create_thread()
    )
    assert (
        await form_simulator.run_failing_command("off", author=manager, channel=other_channel)
        == "missing_permission"
    )
    assert (
        await form_simulator.run_failing_command("seed", author=manager, source=other_channel)
        == "missing_permission"
    )
    for name in ("reset", "seed", "on", "off", "settings", "set", "mute", "unmute", "forget"):
        options = {
            key: value
            for key, value in RESTRICTED_COMMAND_OPTIONS[name].items()
            if key not in ("confirm", "text")
        }
        assert (
            await form_simulator.run_failing_command(name, author=manager, **options, all=True)
            == "missing_manage_server"
        ), name
    for name in ("block", "unblock"):
        assert (
            await form_simulator.run_failing_command(name, author=manager, phrase="cat")
            == "missing_manage_server"
        )


async def test_invalid_arguments_of_restricted_or_privacy_command_return_usage(simulator):
    await simulator.post_messages("the clock ticks")
    simulator.add_history("only in the history")
    for text in ("reset the clock", "seed of doubt", "off we go", "optout of it", "mimic", "set"):
        response = await simulator.send_message(f"!markov {text}", simulator.admin)
        assert simulator.take_error_codes() == ["invalid_usage"]
        assert f"`!markov {text.split()[0]}" in response
        assert "!markov about" in response
    assert await simulator.get_learned_texts() == ["the clock ticks"]


@pytest.mark.parametrize("text", ["like a boss", "stats are fun", "from here on", "help is near"])
async def test_invalid_arguments_of_public_command_are_parsed_as_prompt(simulator, text):
    await simulator.post_messages(*SAMPLE_MESSAGES, f"well {text}")
    assert text in await simulator.send_message(f"!markov {text}")


async def test_parser_treats_quotes_and_apostrophes_as_text(simulator):
    await simulator.post_messages(*SAMPLE_MESSAGES, "it’s a fine day", "we don't mind")
    assert "it’s" in await simulator.send_message("!markov it’s")
    assert "don't" in await simulator.send_message("!markov about \"don't")
    assert "mind" in await simulator.send_message("!markov next don't")
    assert "Erased 1 message" in await simulator.send_message(
        '!markov forget "fine day confirm', simulator.admin
    )


async def test_command_prefix_matches_whole_word_case_insensitively(simulator):
    await simulator.post_messages("one message")
    assert "Erased 1 message" in await simulator.send_message(
        "!MARKOV Reset ALL Confirm", simulator.admin
    )
    assert await simulator.send_message("!markovian") == ""


async def test_bot_and_webhook_commands_are_ignored(simulator):
    bot_member = simulator.guild.add_member(simulator.env.create_user("robot", bot=True))
    await simulator.post_messages(
        "!markov help", f"<@{simulator.bot.user.id}> hi", author=bot_member
    )
    await simulator.guild.create_webhook(simulator.general).send("!markov help")
    assert simulator.get_bot_text() == ""
    assert await simulator.send_message("!markov help")


async def test_help_lists_only_permitted_commands(form_simulator):
    for member in (form_simulator.member, form_simulator.admin):
        response = await form_simulator.run_command("help", author=member)
        listed_names = {
            name for line in re.findall(r":\*\* (.*)", response) for name in line.split(", ")
        }
        permitted_names = {
            command.name
            for command in COMMANDS.values()
            if member is form_simulator.admin or not command.is_restricted
        }
        assert listed_names == permitted_names - {"help"}
        assert response.count("\n") < 18
        assert len(response) < 800
        assert form_simulator.get_bot_messages()[-1].is_ephemeral == (
            form_simulator.command_form == "slash"
        )


async def test_help_describes_command_or_setting(form_simulator):
    response = await form_simulator.run_command("help", topic="seed")
    assert "`!markov seed text <text>`" in response
    assert "`unseed` takes" in response
    assert "/markov-admin seed" in response
    assert "optout" not in response
    assert "unasked" in await form_simulator.run_command("help", topic="chance")


async def test_help_examples_parse_as_commands_of_their_group():
    for group in HelpGroup:
        parsed_command = router.parse_command(group.value[1])
        assert parsed_command.command.group is group
        assert parsed_command.arguments is not None


@pytest.mark.parametrize(
    ("input_text", "expected_suggestion"),
    [
        ("settigns", "settings"),
        ("stast", "stats"),
        ("of <#5>", "off …"),
        ("blok dingus", "block …"),
        ("chance 5", "set chance 5"),
    ],
)
async def test_misspelled_command_gets_suggestion(simulator, input_text, expected_suggestion):
    await simulator.post_messages(*SAMPLE_MESSAGES)
    assert f"`!markov {expected_suggestion}`" in await simulator.send_message(
        f"!markov {input_text}", simulator.admin
    )
    assert simulator.take_error_codes() == ["command_suggested"]


async def test_unknown_command_and_bare_channel_name_are_rejected(simulator):
    await simulator.post_messages(*SAMPLE_MESSAGES)
    input_text = f"!markov ignore {simulator.general.mention}"
    assert await simulator.send_failing_message(input_text, simulator.admin) == "unknown_command"
    assert "`#`" in await simulator.send_message("!markov set chance 5 general", simulator.admin)
    assert simulator.take_error_codes() == ["invalid_setting_value"]


async def test_learned_word_gets_no_command_suggestion(simulator):
    await simulator.post_messages("my settigns are odd", "a chance meeting")
    assert "settigns are" in await simulator.send_message("!markov settigns")
    assert "chance meeting" in await simulator.send_message("!markov chance 5")
    assert "chance meeting" in await simulator.send_message(
        "!markov chance meeting", simulator.admin
    )


async def test_dm_accepts_only_privacy_commands_and_help(form_simulator):
    user = form_simulator.member.user

    async def run_in_dm(name):
        if form_simulator.command_form == "slash":
            return (await user.slash(f"markov {name}")).response.content
        await user.send_dm(f"!markov {name}")
        return user.dm_channel.last_message.content

    for name in ("say", "stats"):
        assert await run_in_dm(name)
        assert form_simulator.take_error_codes() == ["requires_guild"]
    assert "optout" in (help_text := await run_in_dm("help"))
    assert "stats" not in help_text
    assert "I store" in await run_in_dm("privacy")
    assert "no longer learn" in await run_in_dm("optout")
    assert "from now on" in await run_in_dm("optin")
    assert "0 messages" in await run_in_dm("mydata")
    assert form_simulator.take_error_codes() == []


async def test_generated_mentions_do_not_notify(form_simulator):
    role = form_simulator.create_role("pinged")
    mentions = f"@everyone {form_simulator.other_member.mention} {role.mention}"
    await form_simulator.post_messages(f"look {mentions}")
    assert mentions in await form_simulator.run_command("about", words=mentions)
    assert mentions in await form_simulator.send_message(
        f"<@{form_simulator.bot.user.id}> {mentions}"
    )
    assert len(form_simulator.get_bot_messages()) == 2
    for message in form_simulator.get_bot_messages():
        allowed_mentions = message.allowed_mentions
        assert not (message.mention_everyone)
        assert not (allowed_mentions.replied_user)
        assert not (allowed_mentions.allows_user(form_simulator.other_member.id))
        assert not (allowed_mentions.allows_role(role.id))
        assert discord.MessageFlags._from_value(message.flags).suppress_embeds


@pytest.mark.parametrize("text", ["", " \n", "x" * 5000, "a line\n" * 1000], ids=len)
async def test_send_message_enforces_length_limits(simulator, text):
    with simulator.env.time_context():
        sent_message = await sending.send_message(
            simulator.bot.get_channel(simulator.general.id), text
        )
    assert 0 < len(sent_message.content) <= 2000
    assert sent_message.content.endswith("…")


async def test_missing_bot_permission_is_named_in_error(simulator):
    thread, bot_user = simulator.create_thread(), simulator.backend.bot_user
    simulator.set_overwrite(
        simulator.general, bot_user, send_messages=False, send_messages_in_threads=False
    )
    for channel, permission_suffix in ((simulator.general, ""), (thread, " in Threads")):
        assert await simulator.send_message("!markov stats", channel=channel) == ""
        dm_text = simulator.member.user.dm_channel.last_message.content
        assert f"Send Messages{permission_suffix}" in dm_text
        assert channel.mention in dm_text
        assert ("Threads" in dm_text) == (channel is thread)
    assert not [
        request
        for request in simulator.env.http_requests
        if str(simulator.general.id) in request.path and request.method == "POST"
    ]
    simulator.set_overwrite(simulator.general, bot_user, read_message_history=False)
    assert "Read Message History" in await simulator.run_command("seed")


async def test_member_rate_limit_sends_one_notice(form_simulator):
    await form_simulator.restart(burst_commands=5)
    await form_simulator.post_messages("hello there")
    responses = [await form_simulator.run_command(author=form_simulator.admin) for _ in range(8)]
    assert ["hello" in response for response in responses] == [True] * 5 + [False] * 3
    assert responses[5]
    assert form_simulator.take_error_codes() == ["rate_limited"] * 3
    assert "hello" not in await form_simulator.send_message(
        f"<@{form_simulator.bot.user.id}>", form_simulator.admin
    )
    public_messages = [
        message for message in form_simulator.get_bot_messages() if not message.is_ephemeral
    ]
    assert sum("hello" not in message.content for message in public_messages) == 1
    if form_simulator.command_form == "text":
        assert responses[6:] == ["", ""]
    assert "hello" in await form_simulator.run_command(author=form_simulator.other_member)
    assert "Settings" in await form_simulator.run_command("settings")
    assert "I store" in await form_simulator.run_command("privacy", author=form_simulator.admin)
    await form_simulator.env.advance_time(11)
    assert "hello" in await form_simulator.run_command(author=form_simulator.admin)


async def test_confirmation_accepts_only_requester(form_simulator):
    await form_simulator.post_messages("one thing", "another thing")
    assert "erases 2 messages" in await form_simulator.run_command("reset")
    await form_simulator.press_button("Erase", form_simulator.member)
    assert form_simulator.get_bot_messages()[-1].is_ephemeral
    assert len(await form_simulator.get_learned_texts()) == 2
    assert "Erased 2 messages" in await form_simulator.press_button("Erase")
    assert await form_simulator.get_learned_texts() == []
    assert not any(message.components for message in form_simulator.get_bot_messages())


async def test_confirmation_timeout_erases_nothing(form_simulator):
    await form_simulator.post_messages("one thing")
    await form_simulator.run_command("reset")
    await form_simulator.env.advance_time(121)
    assert "No answer" in form_simulator.get_bot_text()
    assert not form_simulator.get_bot_messages()[-1].components
    assert await form_simulator.get_learned_texts() == ["one thing"]


async def test_erasing_commands_report_count_and_support_cancel(form_simulator):
    await form_simulator.post_messages("the cat stays", author=form_simulator.admin)
    await form_simulator.run_command("seed", text="a seeded line")
    form_simulator.clock_offset += timedelta(days=3)
    for name, expected_count_text, options in (
        ("reset", "2 messages", {"all": True}),
        ("optout", "1 message", {}),
        ("forget", "1 message", {"what": "cat"}),
        ("block", "1 message", {"phrase": "cat"}),
        ("unseed", "1 message", {}),
        ("set", "2 messages", {"name": "keep-days", "value": "1"}),
    ):
        assert f"erases {expected_count_text} " in await form_simulator.run_command(
            name, author=form_simulator.admin, **options
        )
        assert "Nothing was changed" in await form_simulator.press_button("Cancel"), name
    await form_simulator.post_messages("the cat returns", author=form_simulator.admin)
    assert len(await form_simulator.get_learned_texts()) == 3


async def test_slow_slash_command_is_deferred(simulator, monkeypatch):
    async def get_blocklist_slowly(*_):
        await asyncio.sleep(60)  # Virtual time, which `advance_time` controls.
        return Blocklist.from_texts(["rude"])

    monkeypatch.setattr(responders, "DEFERRAL_DELAY_SECONDS", 0)
    monkeypatch.setattr(simulator.services.rules, "get_blocklist", get_blocklist_slowly)
    result = await simulator.admin.slash(simulator.general, "markov-admin blocked")
    assert result.deferred
    assert result.ephemeral
    await simulator.env.advance_time(60)
    assert [
        message.is_ephemeral
        for message in simulator.get_bot_messages()
        if "rude" in message.content
    ] == [True]


async def test_unexpected_exception_is_logged_and_reported(simulator, monkeypatch):
    monkeypatch.setattr(statistics, "get_model_statistics", None)
    response = await simulator.run_command("stats")
    assert response
    assert "TypeError" not in response
    assert simulator.take_error_codes() == []
    assert "TypeError" in simulator.take_errors()[0]


async def test_slash_commands_sync_only_after_change(simulator):
    def count_sync_requests():
        return sum(
            request.method == "PUT" and "commands" in request.path
            for request in simulator.env.http_requests
        )

    await simulator.restart()
    assert count_sync_requests() == 1
    await simulator.application.set_slash_commands_hash(simulator.bot.user_id, "an older release")
    simulator.env.inject_error("PUT", "*/commands")
    await simulator.restart()
    assert len(simulator.take_errors()) == 1
    await simulator.restart()
    await simulator.restart()
    assert count_sync_requests() == 3


async def test_privacy_commands_have_separate_rate_limits(simulator):
    responses = [await simulator.run_command("mydata") for _ in range(8)]
    assert responses[5] == responses[0]
    assert responses[6]
    assert not responses[7]
    assert simulator.take_error_codes() == ["rate_limited"] * 2
    assert "3600" in responses[6]
    await simulator.env.advance_time(61)  # Notices are limited to one per minute per channel.
    responses = [await simulator.run_command("privacy") for _ in range(12)]
    assert "I store" in responses[9]
    assert responses[10]
    assert not responses[11]
    assert simulator.take_error_codes() == ["rate_limited"] * 2
    assert "no longer learn" in await simulator.run_command("optout")


async def test_slash_command_defers_before_sending_file(simulator):
    await simulator.post_messages("some words", author=simulator.admin)
    for name in ("markov mydata", "markov-admin export"):
        await simulator.admin.slash(simulator.general, name)
        initial_response = [
            request for request in simulator.env.http_requests if request.path.endswith("/callback")
        ][-1]
        assert (
            initial_response.json["type"]
            == discord.InteractionResponseType.deferred_channel_message.value
        )
        assert simulator.get_bot_messages()[-1].is_ephemeral
        assert simulator.get_bot_messages()[-1].attachments


async def test_optout_reports_its_scope_with_partial_shards(simulator):
    assert "several hosts" not in await simulator.run_command("optout")
    await simulator.restart(shard_count=2, shard_ids=((simulator.guild.id >> 22) % 2,))
    assert "in each server where you chat" in await simulator.run_command("optout")


@pytest.mark.parametrize(
    "template",
    [
        "stats #{}",
        "export #{}",
        "off #{}",
        "mute 1h #{}",
        "help {}",
        "next {}",
        "reset {}",
        "settigns {}",
        "blok {}",
        "chance {}",
        "set {} 5",
        "set chance {}",
        "why {}",
    ],
)
async def test_public_response_does_not_echo_input_text(simulator, template):
    await simulator.post_messages(*SAMPLE_MESSAGES)
    for member in (simulator.member, simulator.admin):
        response = await simulator.send_message(f"!markov {template.format('zebrafish')}", member)
        assert response
        assert "zebrafish" not in response


async def test_ambiguous_channel_name_is_not_echoed(simulator):
    for _ in range(2):
        simulator.create_channel("lounge")
    response = await simulator.send_message("!markov stats #L O U N G E")
    assert simulator.take_error_codes() == ["ambiguous_channel"]
    assert response
    assert "L O U" not in response


async def test_slash_commands_declare_contexts_and_guild_install(simulator):
    [request] = [request for request in simulator.env.http_requests if request.method == "PUT"]
    declarations = {
        command["name"]: (command["contexts"], command["integration_types"])
        for command in request.json
    }
    assert declarations == {
        "markov": ([0, 1], [0]),
        "markov-mod": ([0], [0]),
        "markov-admin": ([0], [0]),
        "Where is this from?": ([0], [0]),
    }
