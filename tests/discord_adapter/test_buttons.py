"""Button presses: permissions at the time of the press, concurrent presses and stale components."""

import asyncio

import pytest
from discord import InteractionResponse
from simcord.results import ResponseMessage

from tests.simulator import SAMPLE_MESSAGES


def remove_roles(simulator, member):
    for role_id in list(simulator.backend.guilds[simulator.guild.id].members[member.id].role_ids):
        simulator.backend.remove_member_role(simulator.guild.id, member.id, role_id)


def get_prompt(simulator, channel=None):
    prompts = [message for message in simulator.get_bot_messages(channel) if message.components]
    return ResponseMessage(simulator.env, prompts[-1])


async def press_concurrently(simulator, monkeypatch, member, *labels):
    """Press each label while Discord's response to the first press is still outstanding."""
    edit_message = InteractionResponse.edit_message

    async def edit_after_delay(response, **arguments):
        await asyncio.sleep(60)  # Simulated time: `advance_time` ends it.
        return await edit_message(response, **arguments)

    prompt = get_prompt(simulator)
    with monkeypatch.context() as patch:
        patch.setattr(InteractionResponse, "edit_message", edit_after_delay)
        results = [await member.click(prompt, label=label) for label in labels]
        for result in results:
            result._interaction.initial_response_deadline = None
        await simulator.env.advance_time(60)
    return results


@pytest.mark.parametrize("is_demoted", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("reset", {"all": True}),
        ("forget", {"what": "cat", "all": True}),
        ("block", {"phrase": "cat"}),
    ],
)
async def test_guild_wide_press_needs_manage_server(form_simulator, name, options, is_demoted):
    form_simulator.set_overwrite(form_simulator.general, form_simulator.admin, manage_channels=True)
    await form_simulator.post_messages("the cat stays")
    await form_simulator.run_command(name, **options)
    if is_demoted:
        remove_roles(form_simulator, form_simulator.admin)
    reply = await form_simulator.press_button("Erase")
    assert await form_simulator.get_learned_texts() == ["the cat stays"] * is_demoted
    assert ("no longer have" in reply) == is_demoted
    assert ("Confirmed" in reply) != is_demoted


async def test_press_succeeds_with_a_remaining_sufficient_permission(form_simulator):
    form_simulator.set_overwrite(form_simulator.general, form_simulator.admin, manage_channels=True)
    await form_simulator.post_messages("the cat goes")
    await form_simulator.run_command("reset")
    remove_roles(form_simulator, form_simulator.admin)
    await form_simulator.press_button("Erase")
    assert await form_simulator.get_learned_texts() == []


@pytest.mark.parametrize("is_revoked", [False, True])
async def test_press_needs_permission_in_every_target(form_simulator, is_revoked):
    form_simulator.show_admin_commands_to_everyone()
    lounge = form_simulator.create_channel()
    for channel in (form_simulator.general, lounge):
        form_simulator.set_overwrite(channel, form_simulator.other_member, manage_channels=True)
    await form_simulator.post_messages("the cat stays")
    await form_simulator.run_command(
        "reset",
        author=form_simulator.other_member,
        where=f"{form_simulator.general.mention} {lounge.mention}",
    )
    form_simulator.set_overwrite(
        lounge, form_simulator.other_member, manage_channels=not is_revoked
    )
    await form_simulator.press_button("Erase", form_simulator.other_member)
    assert await form_simulator.get_learned_texts() == ["the cat stays"] * is_revoked


@pytest.mark.parametrize("is_blocked", [False, True])
async def test_press_is_refused_after_the_caller_is_blocked(simulator, is_blocked):
    simulator.set_overwrite(simulator.general, simulator.other_member, manage_channels=True)
    await simulator.post_messages("the cat stays")
    await simulator.run_command("reset", author=simulator.other_member)
    if is_blocked:
        await simulator.run_command("block", phrase=simulator.other_member.mention, confirm=True)
    await simulator.press_button("Erase", simulator.other_member)
    assert await simulator.get_learned_texts() == ["the cat stays"] * is_blocked


@pytest.mark.parametrize("name", ["reset", "optout"])
@pytest.mark.parametrize("labels", [("Cancel", "Erase"), ("Erase", "Cancel")], ids="-".join)
async def test_concurrent_presses_apply_only_the_first(simulator, monkeypatch, name, labels):
    await simulator.post_messages("one message", author=simulator.admin)
    await simulator.run_command(name, author=simulator.admin)
    _, second_result = await press_concurrently(simulator, monkeypatch, simulator.admin, *labels)
    is_cancelled = labels[0] == "Cancel"
    assert await simulator.get_learned_texts() == ["one message"] * is_cancelled
    assert ("Nothing was changed" in simulator.get_public_text()) == is_cancelled
    assert second_result.ephemeral and "already" in second_result.response.content


async def test_optout_button_works_after_restart_for_its_owner_only(form_simulator):
    await form_simulator.post_messages("my message")
    await form_simulator.post_messages("their message", author=form_simulator.other_member)
    await form_simulator.run_command("optout")
    await form_simulator.restart()
    if form_simulator.command_form == "text":  # Only the owner sees an ephemeral prompt.
        for label in ("Erase", "Cancel"):
            assert "Only the member who" in await form_simulator.press_button(
                label, form_simulator.other_member
            )
    assert await form_simulator.get_learned_texts() == ["my message", "their message"]
    assert "Erased 1 message" in await form_simulator.press_button("Erase", form_simulator.member)
    assert await form_simulator.get_learned_texts() == ["their message"]
    assert not any(message.components for message in form_simulator.get_bot_messages())


async def test_optout_button_in_a_dm_works_after_restart(simulator):
    user = simulator.member.user
    await simulator.post_messages("my message")
    await user.send_dm("!markov optout")
    await simulator.restart()
    await user.click(get_prompt(simulator, user.dm_channel), label="Erase")
    assert await simulator.get_learned_texts() == []


@pytest.mark.parametrize(("name", "label"), [("reset", "Erase"), ("guess", "Bot")])
async def test_stale_button_reports_expiry(simulator, name, label):
    await simulator.post_messages(*SAMPLE_MESSAGES)
    await simulator.run_command(name, author=simulator.admin)
    await simulator.restart()
    result = await simulator.admin.click(get_prompt(simulator), label=label)
    assert result.ephemeral and "expired" in result.response.content
    assert await simulator.get_learned_texts() == sorted(SAMPLE_MESSAGES)
