"""Obfuscated channels, spoiler channels, and channels that are muted or not learning."""

import discord
import pytest
from simcord.backend import serializers

from bot.discord_adapter.channel_details import OBFUSCATED_FLAG, SPOILER_FLAG
from tests.discord_adapter.test_visibility import SECRET_TEXT, restrict_channel


def emit_channel_update(simulator, channel, **changes):
    """Emit CHANNEL_UPDATE with `changes`, for fields that simcord does not model."""
    payload = serializers.channel_payload(simulator.backend, simulator.backend.channels[channel.id])
    simulator.backend.emit("CHANNEL_UPDATE", payload | changes)


def obfuscate_channel(simulator, channel):
    view_bit = str(discord.Permissions(view_channel=True).value)
    placeholder_overwrite = {
        "id": str(simulator.guild.id),
        "type": 0,
        "allow": "0",
        "deny": view_bit,
    }
    emit_channel_update(
        simulator,
        channel,
        flags=OBFUSCATED_FLAG,
        name="___hidden___",
        permission_overwrites=[placeholder_overwrite],
    )


async def test_channel_details_records_flags_from_gateway_events(simulator):
    """`ChannelDetails` uses private API, which a new discord.py may change."""
    emit_channel_update(simulator, simulator.general, flags=SPOILER_FLAG)
    assert simulator.bot.channel_details.has_flag(
        simulator.bot.get_channel(simulator.general.id), SPOILER_FLAG
    )
    emit_channel_update(simulator, simulator.general, flags=0)
    assert not simulator.bot.channel_details.has_flag(
        simulator.bot.get_channel(simulator.general.id), SPOILER_FLAG
    )


async def test_command_is_rejected_in_obfuscated_channel(simulator):
    simulator.command_form, staff = "slash", simulator.create_channel("staff")
    owner = simulator.guild.add_member(
        simulator.env.create_user("boss"), roles=[simulator.create_role("all", administrator=True)]
    )
    restrict_channel(simulator, staff, owner)
    await simulator.post_messages(SECRET_TEXT, channel=staff, author=owner)
    obfuscate_channel(simulator, simulator.general)
    for channels in (staff.mention, "all"):
        assert "lacks View Channel" in await simulator.run_command(
            "from", author=owner, channels=channels
        )


async def test_obfuscated_channel_uses_interaction_permissions(simulator):
    simulator.command_form = "slash"
    simulator.show_admin_commands_to_everyone()
    await simulator.post_messages("to be erased")
    simulator.set_overwrite(simulator.general, simulator.other_member, manage_channels=True)
    obfuscate_channel(simulator, simulator.general)
    await simulator.run_command("reset", author=simulator.member, confirm=True)
    assert simulator.take_error_codes() == ["missing_permission"]
    assert await simulator.get_learned_texts() == ["to be erased"]
    await simulator.run_command("reset", author=simulator.other_member, confirm=True)
    assert await simulator.get_learned_texts() == []


@pytest.mark.parametrize("is_target_spoiler", [False, True])
async def test_spoiler_source_requires_spoiler_target(form_simulator, is_target_spoiler):
    await form_simulator.post_messages(
        SECRET_TEXT, channel=(source := form_simulator.create_channel())
    )
    emit_channel_update(form_simulator, source, flags=SPOILER_FLAG)
    emit_channel_update(
        form_simulator, form_simulator.general, flags=SPOILER_FLAG * is_target_spoiler
    )
    reply = await form_simulator.run_command("from", channels=source.mention)
    assert (SECRET_TEXT if is_target_spoiler else "it is a spoiler channel") in reply
    assert (
        SECRET_TEXT in await form_simulator.run_command("from", channels="all")
    ) == is_target_spoiler


@pytest.mark.parametrize(
    ("state", "reason"), [("off", "disabled"), ("mute", "muted"), ("closed", "closed to me")]
)
async def test_disabled_muted_or_hidden_channel_is_excluded_as_source(
    form_simulator, state, reason
):
    await form_simulator.post_messages(
        SECRET_TEXT, channel=(source := form_simulator.create_channel("vent"))
    )
    await form_simulator.post_messages("said in the open")
    if state == "closed":
        form_simulator.set_overwrite(source, form_simulator.backend.bot_user, view_channel=False)
    else:
        await form_simulator.run_command(state, channel=source)
    assert reason in await form_simulator.run_command("from", channels=source.mention)
    assert form_simulator.take_error_codes() == ["source_not_allowed"]
    await form_simulator.run_command("set", name="source", value="all")
    await form_simulator.run_command("about", words="quokkazine")
    assert form_simulator.take_error_codes() == ["unknown_word"]
    await form_simulator.run_command("next", word="quokkazine")
    assert form_simulator.take_error_codes() == ["unknown_word"]
    await form_simulator.run_command("set", name="source", value=source.mention)
    assert (SECRET_TEXT in await form_simulator.run_command()) == (state != "closed")
