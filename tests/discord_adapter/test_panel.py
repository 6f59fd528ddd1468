"""The settings panel, which the `settings` slash command opens."""

from datetime import timedelta

import pytest
from simcord.results import ResponseMessage

from bot.types import ChannelLocation
from tests.discord_adapter.test_buttons import remove_roles


def get_settings(simulator, channel):
    return simulator.services.settings.get_settings(ChannelLocation(channel.id, simulator.guild.id))


@pytest.fixture
async def get_panel(simulator):
    """Open the panel, and return a function that returns its current message."""
    simulator.command_form = "slash"
    await simulator.run_command("settings")
    message_id = simulator.get_bot_messages()[-1].id
    return lambda: ResponseMessage(
        simulator.env, simulator.backend.messages[simulator.general.id][message_id]
    )


async def enter_setting_value(simulator, get_panel, name, value):
    await submit_value(simulator, await simulator.admin.click(get_panel(), label=name), value)


async def submit_value(simulator, modal_result, value):
    text_input = modal_result.modal["components"][0]["component"]
    return await simulator.admin.submit_modal(modal_result, {text_input["custom_id"]: value})


async def test_panel_controls_change_selected_scope(simulator, get_panel):
    lounge = simulator.create_channel()
    await simulator.env.settle()
    await simulator.admin.select(get_panel(), [lounge])
    assert f"Settings of {lounge.mention}" in get_panel().content
    await simulator.admin.click(get_panel(), label="learning")
    await enter_setting_value(simulator, get_panel, "chance", "5")
    await simulator.admin.click(get_panel(), label="mute")
    assert "`chance` 5% (channel)" in get_panel().content and "Muted." in get_panel().content
    settings = get_settings(simulator, lounge)
    assert (settings.learning, settings.chance) == (False, 5)
    assert get_settings(simulator, simulator.general).learning
    await simulator.admin.click(get_panel(), label="Server defaults")
    await enter_setting_value(simulator, get_panel, "max-words", "12")
    assert get_settings(simulator, simulator.general).max_words == 12
    assert simulator.get_public_text() == "" and len(simulator.get_bot_messages()) == 1


async def test_panel_shows_error_for_invalid_value(simulator, get_panel):
    await enter_setting_value(simulator, get_panel, "chance", "lots")
    assert simulator.take_error_codes() == ["invalid_setting_value"]
    assert "percentage" in get_panel().content and "`chance` 0%" in get_panel().content


async def test_keep_days_change_requires_confirmation(simulator, get_panel):
    await simulator.post_messages("old news")
    simulator.clock_offset += timedelta(days=3)
    await enter_setting_value(simulator, get_panel, "keep-days", "1")
    assert await simulator.get_learned_texts() == ["old news"]
    await simulator.press_button("Erase")
    assert await simulator.get_learned_texts() == [] and "`keep-days` 1 day " in get_panel().content


async def test_panel_checks_permissions_on_each_interaction(simulator, get_panel):
    remove_roles(simulator, simulator.admin)
    await simulator.admin.click(get_panel(), label="learning")
    assert (
        "requires the Manage Server" in get_panel().content
        and get_settings(simulator, simulator.general).learning
    )


async def test_panel_closes_without_showing_settings_after_demotion(simulator, get_panel):
    remove_roles(simulator, simulator.admin)
    result = await simulator.admin.click(get_panel(), label="chance")
    assert result.modal is None
    assert "`chance`" not in get_panel().content and not get_panel().components


async def test_modal_submission_is_rejected_after_demotion(simulator, get_panel):
    modal_result = await simulator.admin.click(get_panel(), label="chance")
    remove_roles(simulator, simulator.admin)
    await submit_value(simulator, modal_result, "5")
    assert get_settings(simulator, simulator.general).chance == 0
    assert "`chance`" not in get_panel().content


async def test_panel_closes_for_a_blocked_channel_admin(simulator):
    simulator.show_admin_commands_to_everyone()
    simulator.set_overwrite(simulator.general, simulator.other_member, manage_channels=True)
    panel_message = (
        await simulator.other_member.slash(simulator.general, "markov-admin settings")
    ).response
    await simulator.other_member.click(panel_message, label="replies")
    await simulator.run_command("block", phrase=simulator.other_member.mention, confirm=True)
    await simulator.other_member.click(panel_message, label="learning")
    settings = get_settings(simulator, simulator.general)
    assert settings.learning and not settings.replies and not panel_message.components


async def test_stale_panel_and_modal_report_expiry(simulator, get_panel):
    modal_result = await simulator.admin.click(get_panel(), label="chance")
    await simulator.restart()
    for result in (
        await submit_value(simulator, modal_result, "5"),
        await simulator.admin.click(get_panel(), label="learning"),
        await simulator.admin.select(get_panel(), [simulator.general]),
    ):
        assert result.ephemeral and "expired" in result.response.content
    assert get_settings(simulator, simulator.general).chance == 0
