"""Commands whose `where` option targets channels other than the current one."""

import pytest
from simcord.results import ResponseMessage

from bot.types import ChannelLocation


def get_channel_settings(simulator, channel):
    return simulator.services.settings.get_settings(ChannelLocation(channel.id, simulator.guild.id))


async def test_settings_commands_apply_to_target_channels(form_simulator):
    disabled_channel, other_channel = (
        form_simulator.create_channel("vent"),
        form_simulator.create_channel(),
    )
    target_mentions = f"{disabled_channel.mention} {other_channel.mention}"
    assert (
        f"off in {disabled_channel.mention}, {other_channel.mention}"
        in await form_simulator.run_command("off", where=target_mentions)
    )
    await form_simulator.run_command("on", where=other_channel.mention)
    await form_simulator.run_command("set", name="chance", value="5", where=other_channel.mention)
    await form_simulator.run_command("mute", duration="1h", where=disabled_channel.mention)
    channel_settings = [
        get_channel_settings(form_simulator, channel)
        for channel in (form_simulator.general, disabled_channel, other_channel)
    ]
    assert [(settings.learning, settings.chance) for settings in channel_settings] == [
        (True, 0),
        (False, 0),
        (True, 5),
    ]
    assert await form_simulator.run_failing_command(channel=disabled_channel) == "muted"
    assert await form_simulator.run_failing_command() == "empty_model"
    await form_simulator.run_command("unmute", where=disabled_channel.mention)
    assert await form_simulator.run_failing_command(channel=disabled_channel) == "empty_model"
    assert (
        await form_simulator.run_failing_command("off", where=disabled_channel.mention, all=True)
        == "conflicting_scopes"
    )


@pytest.mark.parametrize("name", ["<#{}>", "#game night", "#GAME-NIGHT", "{}"])
async def test_category_target_expands_to_its_channels(form_simulator, name):
    category = form_simulator.guild.create_category("🎲 Game Night")
    category_channels = [
        form_simulator.create_channel(channel_name, category=category)
        for channel_name in ("dice", "cards")
    ]
    assert "Learning is off" in await form_simulator.run_command(
        "off", where=name.format(category.id)
    )
    assert [
        get_channel_settings(form_simulator, channel).learning
        for channel in (*category_channels, form_simulator.general)
    ] == [0, 0, 1]


async def test_set_source_parses_channels_as_value_until_in_keyword(simulator):
    first_channel, second_channel = (
        simulator.create_channel("first"),
        simulator.create_channel("second"),
    )
    await simulator.send_message(
        f"!markov set source {first_channel.mention} {second_channel.mention}", simulator.admin
    )
    assert get_channel_settings(simulator, simulator.general).source == [
        first_channel.id,
        second_channel.id,
    ]
    await simulator.send_message(
        f"!markov set source {first_channel.mention} in {second_channel.mention}", simulator.admin
    )
    assert get_channel_settings(simulator, second_channel).source == [first_channel.id]


async def test_reset_and_unseed_affect_only_target_channels(form_simulator):
    reset_channel, other_channel = (
        form_simulator.create_channel("old"),
        form_simulator.create_channel(),
    )
    for channel in (form_simulator.general, reset_channel, other_channel):
        await form_simulator.post_messages("said live", channel=channel)
        await form_simulator.run_command("seed", channel=channel, text="a seeded line")
    assert "erases 2 messages" in await form_simulator.run_command(
        "reset", where=reset_channel.mention
    )
    await form_simulator.press_button("Erase")
    assert "Erased 1 " in await form_simulator.run_command(
        "unseed", where=other_channel.mention, confirm=True
    )
    message_counts = [
        len(await form_simulator.get_learned_texts(channel))
        for channel in (form_simulator.general, reset_channel, other_channel)
    ]
    assert message_counts == [2, 0, 1]
    await form_simulator.run_command("seed", channel=other_channel, text="seeded again")
    assert "Erased 2 " in await form_simulator.run_command("unseed", all=True, confirm=True)
    assert (
        await form_simulator.get_learned_texts()
        == await form_simulator.get_learned_texts(other_channel)
        == ["said live"]
    )


async def test_permissions_are_checked_in_each_target(form_simulator):
    form_simulator.show_admin_commands_to_everyone()
    managed_channel, other_channel = (
        form_simulator.create_channel("own"),
        form_simulator.create_channel(),
    )
    form_simulator.set_overwrite(managed_channel, form_simulator.other_member, manage_channels=True)
    target_mentions = f"{managed_channel.mention} {other_channel.mention}"
    for name in ("off", "mute", "settings", "reset", "unseed", "export"):
        assert (
            await form_simulator.run_failing_command(
                name, author=form_simulator.other_member, where=target_mentions
            )
            == "missing_permission"
        )
    assert get_channel_settings(form_simulator, managed_channel).learning
    assert "Learning is off" in await form_simulator.run_command(
        "off", author=form_simulator.other_member, where=managed_channel.mention
    )


async def test_inaccessible_target_is_reported_as_unknown(form_simulator):
    hidden_channel = form_simulator.create_hidden_channel("secret")
    form_simulator.set_overwrite(hidden_channel, form_simulator.admin, view_channel=False)
    await form_simulator.post_messages("hidden words", channel=hidden_channel)
    await form_simulator.post_messages("public words")
    _, second_guild_channel, _ = form_simulator.create_second_guild()
    for name in ("off", "settings", "stats", "export", "reset"):
        for where in (hidden_channel.mention, "#secret", second_guild_channel.mention, "#nowhere"):
            assert (
                await form_simulator.run_failing_command(
                    name, author=form_simulator.admin, where=where
                )
                == "unknown_channel"
            )
    await form_simulator.run_command("settings", all=True)
    listing = form_simulator.get_private_replies(form_simulator.admin)[-1].content
    assert form_simulator.general.mention in listing
    assert str(hidden_channel.id) not in listing


async def test_hidden_target_details_are_sent_privately(form_simulator):
    hidden_channel = form_simulator.create_hidden_channel()
    await form_simulator.post_messages(
        *["quokkazine secrets"] * 137, channel=hidden_channel, author=form_simulator.admin
    )
    await form_simulator.run_command("set", name="chance", value="73", channel=hidden_channel)
    for name in ("stats", "settings", "export", "off", "unseed", "reset"):
        await form_simulator.run_command(
            name, author=form_simulator.admin, where=hidden_channel.mention
        )
    await form_simulator.press_button("Erase")
    assert await form_simulator.get_learned_texts(hidden_channel) == []
    assert not any(
        secret in form_simulator.get_public_text() for secret in ("quokkazine", "137 ", "73%")
    )
    private_text = "".join(
        reply.content for reply in form_simulator.get_private_replies(form_simulator.admin)
    )
    assert all(secret in private_text for secret in ("quokkazine", "137 ", "73%"))


async def test_stats_of_public_target_are_public_and_name_source(form_simulator):
    await form_simulator.post_messages(
        "one thing", "another thing", channel=(other_channel := form_simulator.create_channel())
    )
    await form_simulator.run_command("stats", where=other_channel.mention)
    assert f"{other_channel.mention}: 2 messages" in form_simulator.get_public_text()
    await form_simulator.run_command("set", name="source", value=other_channel.mention)
    assert f"which is {other_channel.mention}: 2 messages" in await form_simulator.run_command(
        "stats"
    )


async def test_settings_show_channels_without_model_and_value_origins(form_simulator):
    empty_channel = form_simulator.create_channel("quiet")
    await form_simulator.run_command(
        "set", name="learning", value="off", where=empty_channel.mention
    )
    await form_simulator.run_command("set", name="cooldown", value="5s", all=True)
    await form_simulator.run_command("settings", all=True)
    assert (
        f"{empty_channel.mention} 0 messages, learning off"
        in form_simulator.get_private_replies(form_simulator.admin)[-1].content
    )
    response = await form_simulator.run_command("settings", where=empty_channel.mention)
    assert "`learning` off (channel)" in response
    assert "`cooldown` 5 seconds (server)" in response


async def test_seed_all_excludes_deselected_channels(form_simulator):
    deselected_channel, excluded_channel, hidden_channel = (
        form_simulator.create_channel("picked"),
        form_simulator.create_channel("typed"),
        form_simulator.create_hidden_channel(),
    )
    for channel in (form_simulator.general, deselected_channel, excluded_channel, hidden_channel):
        form_simulator.add_history("from the history", channel=channel)
    await form_simulator.run_command("seed", all=True, without=excluded_channel.mention)
    assert deselected_channel.mention in form_simulator.get_public_text()
    assert (
        hidden_channel.mention
        in form_simulator.get_private_replies(form_simulator.admin)[-1].content
        + form_simulator.get_bot_text()
    )
    assert not any(
        channel.mention in form_simulator.get_public_text()
        for channel in (hidden_channel, excluded_channel)
    )
    prompt = ResponseMessage(form_simulator.env, form_simulator.get_bot_messages()[-1])
    await form_simulator.admin.select(prompt, [deselected_channel])
    await form_simulator.press_button("Seed")
    message_counts = [
        len(await form_simulator.get_learned_texts(channel))
        for channel in (
            form_simulator.general,
            deselected_channel,
            excluded_channel,
            hidden_channel,
        )
    ]
    assert message_counts == [1, 0, 0, 1]


async def test_source_all_reports_visibility_rule_violation(form_simulator):
    await form_simulator.post_messages(
        "hidden words", channel=form_simulator.create_hidden_channel("staff", form_simulator.member)
    )
    await form_simulator.run_command("set", name="source", value="all")
    assert await form_simulator.run_failing_command() == "no_allowed_source"


async def test_unjoined_private_thread_reports_bot_not_in_thread(simulator):
    simulator.command_form, thread = "slash", simulator.create_thread(private=True)
    await simulator.env.settle()
    simulator.env.inject_error("POST", f"/channels/{thread.id}/messages", status=403, code=50001)
    assert await simulator.run_failing_command("seed", channel=thread) == "bot_not_in_thread"
    guild = simulator.bot.get_guild(simulator.guild.id)
    guild._remove_thread(guild.get_thread(thread.id))
    assert await simulator.run_failing_command(channel=thread) == "bot_not_in_thread"
