"""Guild joins and removals, and catch-up after downtime."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest
from simcord.backend import serializers

from bot.reconciliation import job_runner
from bot.storage.sql import fetch_value
from bot.types import ChannelLocation
from tests.simulator import DAY, SAMPLE_MESSAGES


def emit_guild_create(simulator):
    stored_guild = simulator.backend.guilds[simulator.guild.id]
    simulator.backend.emit(
        "GUILD_CREATE", serializers.guild_create_payload(simulator.backend, stored_guild)
    )


async def advance_days(simulator, days):
    simulator.clock_offset += timedelta(days=days)
    await simulator.advance_to_next_tick()
    await simulator.advance_to_next_tick()


async def test_introduction_is_posted_once_in_public_channel(simulator):
    async with simulator.simulate_downtime():
        guild = simulator.env.create_guild("New")
        staff, lobby = guild.create_text_channel("staff"), guild.create_text_channel("lobby")
        simulator.set_overwrite(staff, guild.default_role, view_channel=False)
        simulator.set_overwrite(staff, simulator.backend.bot_user, view_channel=True)
    await simulator.restart()
    [introduction] = simulator.get_bot_messages(lobby)
    assert all(
        f"`!markov {command}`" in introduction.content for command in ("seed", "off all", "optout")
    )
    assert simulator.get_bot_text(staff) == simulator.get_bot_text() == ""
    assert simulator.bot.activity.name == "!markov help"


async def test_catch_up_skips_history_before_join(simulator):
    async with simulator.simulate_downtime():
        guild, lobby, second_guild_member = simulator.create_second_guild()
        simulator.add_history("long ago", author=second_guild_member, channel=lobby)
        simulator.backend.advance_clock(1)
        guild_members = simulator.backend.guilds[guild.id].members
        guild_members[simulator.backend.bot_user.id].joined_at = simulator.backend.now_iso()
        simulator.backend.advance_clock(1)
        simulator.add_history("after the join", author=second_guild_member, channel=lobby)
    await simulator.restart()
    assert await simulator.get_learned_texts(lobby) == ["after the join"]


async def test_restart_catches_up_messages_edits_and_deletes(simulator):
    thread, private_thread, lounge = (
        simulator.create_thread(),
        simulator.create_thread(private=True),
        simulator.create_channel(),
    )
    deleted_message, edited_message, _ = await simulator.post_messages(
        "to be deleted", "to be edited", "to be kept"
    )
    async with simulator.simulate_downtime():
        simulator.backend.delete_message(simulator.general.id, deleted_message.id)
        simulator.backend.edit_message(
            simulator.general.id, edited_message.id, {"content": "was edited"}
        )
        missed_texts = [f"missed number {number}" for number in range(150)]
        simulator.add_history(*missed_texts, "!markov stats")
        for channel in (thread, private_thread, lounge):
            simulator.add_history("missed elsewhere", channel=channel)
    expected = sorted([*missed_texts, "missed elsewhere", "to be kept", "was edited"])
    assert await simulator.get_learned_texts() == expected
    assert (
        await simulator.get_learned_texts(private_thread)
        == await simulator.get_learned_texts(lounge)
        == ["missed elsewhere"]
    )
    await simulator.restart()
    assert await simulator.get_learned_texts() == expected and simulator.get_bot_text() == ""


async def test_new_gateway_session_triggers_catch_up(simulator):
    [deleted_message] = await simulator.post_messages("to be deleted")
    await (shard := simulator.bot.get_shard(0)).disconnect()
    simulator.backend.advance_clock(10)
    simulator.backend.delete_message(simulator.general.id, deleted_message.id)
    simulator.add_history("missed it", broadcast=True)
    with simulator.env._bot_scope():
        await shard.connect()
    assert await simulator.get_learned_texts() == ["missed it"]


async def test_catch_up_is_limited_to_max_missed_messages(simulator, monkeypatch):
    monkeypatch.setattr(job_runner, "MAX_MISSED_MESSAGES", 3)
    async with simulator.simulate_downtime():
        simulator.add_history(*SAMPLE_MESSAGES)
    assert await simulator.get_learned_texts() == sorted(SAMPLE_MESSAGES[-3:])


async def test_catch_up_skips_messages_posted_while_learning_was_off(simulator):
    await simulator.run_command("off", channel=(lounge := simulator.create_channel()))
    await simulator.run_command("off")
    await simulator.post_messages("said while off")
    await simulator.run_command("on")
    async with simulator.simulate_downtime():
        simulator.add_history("said while away")
        simulator.add_history("still off", channel=lounge)
    assert (await simulator.get_learned_texts(), await simulator.get_learned_texts(lounge)) == (
        ["said while away"],
        [],
    )


async def test_gap_persists_across_newer_messages_and_restart(simulator):
    async with simulator.simulate_downtime():
        simulator.add_history("missed it")
        simulator.env.inject_error("GET", "/channels/*/messages", times=None)
        simulator.backend.advance_clock(60)
    await simulator.post_messages("newer one")
    assert await simulator.get_learned_texts() == ["newer one"]
    async with simulator.simulate_downtime():
        simulator.backend.faults.clear()
    assert await simulator.get_learned_texts() == ["missed it", "newer one"]


@pytest.mark.parametrize("permission", ["read_message_history", "view_channel"])
async def test_unreadable_history_erases_nothing(simulator, permission):
    await simulator.post_messages("to be kept")
    async with simulator.simulate_downtime():
        simulator.set_overwrite(
            simulator.general, simulator.backend.bot_user, **{permission: False}
        )
    assert await simulator.get_learned_texts() == ["to be kept"]


async def test_empty_history_erases_nothing_with_stale_permission_cache(simulator):
    await simulator.post_messages("to be kept")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(simulator.backend, "subscribers", [])
        simulator.set_overwrite(
            simulator.general, simulator.backend.bot_user, read_message_history=False
        )
    assert "lack Read Message History" in await simulator.run_command("seed")
    assert await simulator.get_learned_texts() == ["to be kept"]


@pytest.mark.parametrize("seconds", [60, 90 * DAY])
async def test_channel_deleted_offline_is_erased(simulator, seconds):
    await simulator.post_messages("quokkazine here", channel=(lounge := simulator.create_channel()))
    assert simulator.is_on_disk("quokkazine")
    async with simulator.simulate_downtime(seconds):
        simulator.backend.delete_channel(lounge.id)
    await simulator.advance_to_next_tick()
    assert not simulator.is_on_disk("quokkazine")


@pytest.mark.parametrize("is_private", [False, True])
async def test_thread_deleted_offline_is_erased(simulator, is_private):
    await simulator.post_messages(
        "quokkazine here", channel=(thread := simulator.create_thread(private=is_private))
    )
    assert simulator.is_on_disk("quokkazine")
    async with simulator.simulate_downtime():
        simulator.backend.delete_channel(thread.id)
    await simulator.advance_to_next_tick()
    assert not simulator.is_on_disk("quokkazine")


@pytest.mark.parametrize("is_offline", [False, True])
async def test_removed_guild_is_erased_after_seven_days(simulator, is_offline):
    _, lobby, second_guild_member = simulator.create_second_guild()
    await simulator.post_messages("kept abroad", author=second_guild_member, channel=lobby)
    await simulator.post_messages("quokkazine here")
    await simulator.run_command("block", phrase="wombatine", confirm=True)
    if is_offline:
        async with simulator.simulate_downtime():
            simulator.backend.remove_guild(simulator.guild.id)
    else:
        simulator.backend.remove_guild(simulator.guild.id)
        await simulator.env.settle()
    await advance_days(simulator, 6.9)
    assert await simulator.get_learned_texts() == ["quokkazine here"]
    await advance_days(simulator, 0.2)
    assert not (simulator.is_on_disk("quokkazine") or simulator.is_on_disk("wombatine"))
    assert await simulator.get_learned_texts(lobby) == ["kept abroad"]


@pytest.mark.parametrize("is_offline", [False, True])
async def test_rejoined_guild_keeps_models(simulator, is_offline):
    await simulator.post_messages("to be kept")
    simulator.backend.emit("GUILD_DELETE", {"id": str(simulator.guild.id)})
    if is_offline:
        await simulator.restart(seconds=8 * DAY)
    else:
        await advance_days(simulator, 6)
        emit_guild_create(simulator)
    await advance_days(simulator, 8)
    assert await simulator.get_learned_texts() == ["to be kept"]


async def test_guild_outage_erases_nothing_and_triggers_catch_up(simulator):
    await simulator.post_messages("to be kept")
    simulator.backend.emit("GUILD_DELETE", {"id": str(simulator.guild.id), "unavailable": True})
    simulator.bot.dispatch("shard_ready", 0)
    await advance_days(simulator, 8)
    simulator.add_history("missed it")
    emit_guild_create(simulator)
    assert await simulator.get_learned_texts() == ["missed it", "to be kept"]


async def test_guild_of_other_shard_is_not_erased(simulator):
    await simulator.post_messages("to be kept")
    await simulator.restart(shard_count=2, shard_ids=(1 - (simulator.guild.id >> 22) % 2,))
    assert not simulator.bot.guilds
    await advance_days(simulator, 8)
    assert await simulator.get_learned_texts() == ["to be kept"]


async def test_different_bot_user_erases_nothing(simulator):
    await simulator.post_messages("to be kept")
    async with simulator.simulate_downtime():
        simulator.backend.remove_guild(simulator.guild.id)
        simulator.backend.bot_user = simulator.backend.make_user("another", bot=True)
    await advance_days(simulator, 8)
    assert await simulator.get_learned_texts() == ["to be kept"]


async def test_cli_import_for_unknown_channel_is_not_erased(simulator):
    unknown_channel = simulator.env.create_user("any id")
    await simulator.import_as_operator(unknown_channel, "to be kept")
    await simulator.restart()
    await advance_days(simulator, 8)
    assert await simulator.get_learned_texts(unknown_channel) == ["to be kept"]


@pytest.mark.parametrize("trigger_method", ["restart", "advance_to_next_tick", "run_command"])
async def test_cli_import_is_filtered_by_guild_blocklist(simulator, trigger_method):
    await simulator.run_command("block", phrase="rude", confirm=True)
    await simulator.import_as_operator(simulator.general, "a rude line", "a kind line")
    await getattr(simulator, trigger_method)()
    assert await simulator.get_learned_texts() == ["a kind line"]


async def test_delete_event_applies_to_model_created_by_cli_import(simulator):
    await simulator.import_as_operator(simulator.general, "a kind line")
    [message] = await simulator.post_messages("to be deleted")
    simulator.backend.delete_message(simulator.general.id, message.id)
    await simulator.run_command("stats")
    assert await simulator.get_learned_texts() == ["a kind line"]


@pytest.mark.parametrize("is_archived", [False, True])
async def test_cli_import_of_public_thread_merges_into_parent_model(simulator, is_archived):
    thread = simulator.create_thread()
    await simulator.post_messages("said in the channel")
    await simulator.run_command("block", phrase="rude", confirm=True)
    if is_archived:
        simulator.archive_thread(thread)
    await simulator.import_as_operator(thread, "a rude line", "a gentle line")
    assert "a gentle line" in await simulator.run_command("about", words="gentle")
    assert await simulator.get_learned_texts() == ["a gentle line", "said in the channel"]
    assert await simulator.services.maintenance.check_integrity() == []
    assert simulator.is_on_disk("gentle")
    await simulator.run_command("reset", all=True, confirm=True)
    await simulator.advance_to_next_tick()
    assert not simulator.is_on_disk("gentle")


async def test_channel_delete_removes_rules_settings_and_model(simulator):
    def get_row_counts():
        with closing(sqlite3.connect(simulator.config.database)) as connection:
            return [
                fetch_value(
                    connection, f"SELECT count(*) FROM {table} WHERE channel_id = ?", lounge.id
                )
                for table in ("exclusion_rules", "settings", "models")
            ]

    lounge = simulator.create_channel()
    await simulator.post_messages("the zanzibar plan", channel=lounge)
    await simulator.run_command("forget", channel=lounge, what="zanzibar", confirm=True)
    await simulator.run_command("set", channel=lounge, name="chance", value="5")
    assert all(get_row_counts())
    simulator.backend.delete_channel(lounge.id)
    await simulator.env.settle()
    assert get_row_counts() == [0, 0, 0]
    location = ChannelLocation(lounge.id, simulator.guild.id)
    assert simulator.services.settings.get_settings(location).chance == 0
