"""Reconciliation of the deletes, edits, messages and commands that were missed during a gap."""

from contextlib import contextmanager

import discord
import pytest
from simcord.backend import serializers

from bot.services import event_queue
from tests.simulator import DAY

LINES = [f"line number {index}" for index in range(350)]
HISTORY_ROUTE = "/channels/*/messages"


@contextmanager
def suppress_events(simulator):
    """Drop all gateway events in the enclosed block."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(simulator.backend, "subscribers", [])
        yield


async def post_old_messages(simulator, *texts, channel=None):
    """Post `texts` before the `GAP_OVERLAP` interval, so that catch-up cannot mask the recheck."""
    messages = await simulator.post_messages(*texts, channel=channel)
    simulator.backend.advance_clock(60)
    await simulator.post_messages("said later", channel=simulator.create_channel("elsewhere"))
    return messages


def delete_and_edit(simulator, deleted, edited):
    simulator.backend.delete_message(deleted.channel_id, deleted.id)
    simulator.backend.edit_message(edited.channel_id, edited.id, {"content": "was edited"})


def get_history_requests(simulator, start_index):
    return [
        request
        for request in simulator.env.http_requests[start_index:]
        if request.method == "GET" and request.path.endswith("/messages")
    ]


@pytest.mark.parametrize("location_kind", ["channel", "archived thread", "private thread"])
async def test_recheck_applies_changes_to_oldest_messages(simulator, location_kind):
    channel = (
        simulator.general
        if location_kind == "channel"
        else simulator.create_thread(private="private" in location_kind)
    )
    deleted, edited, *_ = await post_old_messages(simulator, *LINES, channel=channel)
    async with simulator.simulate_downtime(90 * DAY):
        delete_and_edit(simulator, deleted, edited)
        if "archived" in location_kind:
            simulator.archive_thread(channel)
    model_channel = channel if "private" in location_kind else None
    assert await simulator.get_learned_texts(model_channel) == sorted(["was edited", *LINES[2:]])


async def test_recheck_resumes_after_restart_in_descending_id_order(simulator):
    deleted, edited, *_, newest = await post_old_messages(simulator, *LINES)
    async with simulator.simulate_downtime():
        delete_and_edit(simulator, deleted, edited)
        simulator.backend.delete_message(simulator.general.id, newest.id)
        simulator.env.inject_error("GET", HISTORY_ROUTE, times=None)
    assert len(await simulator.get_learned_texts()) == len(LINES)
    async with simulator.simulate_downtime():
        simulator.backend.faults.clear()
        start_index = len(simulator.env.http_requests)
    assert await simulator.get_learned_texts() == sorted(["was edited", *LINES[2:-1]])
    cursors = [
        int(request.params["before"]) for request in get_history_requests(simulator, start_index)
    ]
    assert len(set(cursors)) >= 4
    assert cursors[-4:] == sorted(cursors[-4:], reverse=True)


@pytest.mark.parametrize("mechanism", ["overwrite", "role"])
async def test_recheck_runs_when_channel_access_is_restored(simulator, mechanism):
    deleted, edited, _ = await simulator.post_messages(
        "to be deleted", "to be edited", "to be kept"
    )
    everyone_role = simulator.backend.guilds[simulator.guild.id].roles[simulator.guild.id]

    async def set_view_permission(is_allowed):
        if mechanism == "overwrite":
            simulator.set_overwrite(
                simulator.general, simulator.backend.bot_user, view_channel=is_allowed
            )
        else:
            permissions = discord.Permissions(everyone_role.permissions)
            permissions.view_channel = is_allowed
            for role in simulator.backend.guilds[simulator.guild.id].roles:
                simulator.backend.edit_role(
                    simulator.guild.id, role, {"permissions": permissions.value}
                )
        await simulator.env.settle()

    await set_view_permission(False)
    with suppress_events(simulator):
        delete_and_edit(simulator, deleted, edited)
        simulator.add_history("said while hidden")
    simulator.backend.advance_clock(1)
    await set_view_permission(True)
    assert await simulator.get_learned_texts() == ["to be kept", "was edited"]
    await simulator.restart()
    assert await simulator.get_learned_texts() == ["to be kept", "was edited"]


async def test_failed_event_batch_is_recovered_by_reconciliation(simulator, monkeypatch):
    deleted, edited, *_ = await post_old_messages(simulator, *LINES)
    with monkeypatch.context() as patch:
        patch.setattr(event_queue, "FAILURE_RETRY_DELAY_SECONDS", 0)
        patch.setattr("bot.storage.index_writer.remove_messages", None)
        delete_and_edit(simulator, deleted, edited)
        await simulator.post_messages("said meanwhile")
    assert simulator.take_errors()
    await simulator.advance_to_next_tick()
    assert await simulator.get_learned_texts() == sorted(
        ["was edited", "said meanwhile", *LINES[2:]]
    )


async def test_restart_fetches_no_history_of_empty_channels(simulator):
    for index in range(10):
        simulator.create_channel(f"empty-{index}")
    await simulator.post_messages("learned live")
    async with simulator.simulate_downtime():
        start_index = len(simulator.env.http_requests)
    await simulator.env.settle()
    assert [request.path for request in get_history_requests(simulator, start_index)] == [
        f"/channels/{simulator.general.id}/messages"
    ]


async def test_catch_up_ingests_thread_archived_during_gap(simulator, monkeypatch):
    serialize_guild = serializers.guild_create_payload

    def serialize_without_archived(*arguments):
        """Omit archived threads, as Discord does and simcord does not."""
        payload = serialize_guild(*arguments)
        threads = [row for row in payload["threads"] if not row["thread_metadata"]["archived"]]
        return payload | {"threads": threads}

    monkeypatch.setattr(serializers, "guild_create_payload", serialize_without_archived)
    await simulator.post_messages("learned live")
    async with simulator.simulate_downtime():
        simulator.add_history("missed in a thread", channel=(thread := simulator.create_thread()))
        simulator.archive_thread(thread)
    assert await simulator.get_learned_texts() == ["learned live", "missed in a thread"]


@pytest.mark.parametrize(
    "command_text", ["!markov optout", "!markov delete my data", "<@{}> opt out"]
)
async def test_missed_optout_is_replayed_before_ingestion(simulator, command_text):
    _, other_channel, other_guild_member = simulator.create_second_guild()
    await simulator.post_messages("said before")
    async with simulator.simulate_downtime():
        simulator.add_history(
            command_text.format(simulator.backend.bot_user.id),
            author=other_guild_member,
            channel=other_channel,
        )
        simulator.add_history(*(f"quokkazine {line}" for line in LINES))
        simulator.add_history("said by another", author=simulator.other_member)
    assert await simulator.get_learned_texts() == ["said by another"]
    assert "Erased 1 message of yours" in simulator.get_bot_text(other_channel)
    assert other_guild_member.mention in simulator.get_bot_text(other_channel)
    assert "offline" in simulator.member.user.dm_channel.last_message.content
    await simulator.restart()
    assert simulator.get_bot_text(other_channel).count("offline") == 1


async def test_missed_commands_are_replayed_in_chronological_order(simulator):
    async with simulator.simulate_downtime():
        simulator.add_history("!markov optout", "!markov optin", "said after")
        simulator.add_history(
            "!markov optin", "!markov optout", "kept out", author=simulator.other_member
        )
    assert await simulator.get_learned_texts() == ["said after"]


async def test_cancelled_optout_is_not_replayed_after_gap(simulator):
    await simulator.post_messages("to be kept")
    await simulator.run_command("optout")
    await simulator.press_button("Cancel", simulator.member)
    async with simulator.simulate_downtime(1):
        simulator.add_history("missed it")
    assert await simulator.get_learned_texts() == ["missed it", "to be kept"]


@pytest.mark.parametrize("command_text", ["!markov off", "!markov off all"])
async def test_missed_off_command_requires_admin(simulator, command_text):
    await simulator.post_messages("said before")
    async with simulator.simulate_downtime():
        simulator.add_history(command_text, "not stopped")
    async with simulator.simulate_downtime():
        simulator.add_history(command_text, author=simulator.admin)
        simulator.add_history("said after off")
    await simulator.post_messages("said later")
    assert await simulator.get_learned_texts() == ["not stopped", "said before"]
    assert simulator.get_bot_text().count("Learning is off") == 1


@pytest.mark.parametrize("page_size", [99, 1])
async def test_history_import_continues_after_short_page(simulator, monkeypatch, page_size):
    deleted, *_ = await post_old_messages(simulator, *LINES)
    with suppress_events(simulator):
        simulator.backend.delete_message(simulator.general.id, deleted.id)
    fetch_page, page_sizes = simulator.bot.http.logs_from, iter([page_size])

    async def fetch_truncated_page(*request, **options):
        return (await fetch_page(*request, **options))[: next(page_sizes, 100)]

    monkeypatch.setattr(simulator.bot.http, "logs_from", fetch_truncated_page)
    assert "Erased 1 that Discord no longer has" in await simulator.run_command("seed")
    assert await simulator.get_learned_texts() == sorted(LINES[1:])


async def test_history_import_keeps_message_missing_from_short_page(simulator, monkeypatch):
    await post_old_messages(simulator, *LINES)
    fetch_page = simulator.bot.http.logs_from

    async def fetch_incomplete_page(*request, **options):
        page = await fetch_page(*request, **options)
        return [message for message in page if message["content"] != LINES[300]]

    monkeypatch.setattr(simulator.bot.http, "logs_from", fetch_incomplete_page)
    response = await simulator.run_command("seed")
    assert "Seed done" in response and "Erased" not in response
    assert await simulator.get_learned_texts() == sorted(LINES)
