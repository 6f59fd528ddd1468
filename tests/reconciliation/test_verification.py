"""After a gap, text is verified with Discord before it is posted."""

import json
from datetime import timedelta

import pytest
from simcord.backend import serializers

from bot.discord_adapter.channel_details import SPOILER_FLAG
from bot.reconciliation.reconciler import Reconciler
from tests.reconciliation.test_gaps import HISTORY_ROUTE, LINES, post_old_messages, suppress_events
from tests.simulator import DAY, SAMPLE_MESSAGES

MESSAGE_ROUTE = "/channels/*/messages/*"
THREAD_LIST_ROUTE = "/channels/*/threads/archived/*"
TARGET_TEXT = "the quokka waits near the gate today"


@pytest.fixture
def paused_recheck(monkeypatch):
    async def skip_recheck(_):
        return

    monkeypatch.setattr(Reconciler, "_run_recheck", skip_recheck)


@pytest.fixture
def spoiler_thread_ids(monkeypatch):
    """Simulate what simcord lacks: thread flags, and a guild payload without archived threads."""
    thread_ids = set()
    serialize_thread, serialize_guild = serializers.thread_payload, serializers.guild_create_payload

    def serialize_with_flags(backend, thread):
        return serialize_thread(backend, thread) | {
            "flags": SPOILER_FLAG * (thread.id in thread_ids)
        }

    def serialize_without_archived(*arguments):
        payload = serialize_guild(*arguments)
        threads = [row for row in payload["threads"] if not row["thread_metadata"]["archived"]]
        return payload | {"threads": threads}

    monkeypatch.setattr(serializers, "thread_payload", serialize_with_flags)
    monkeypatch.setattr(serializers, "guild_create_payload", serialize_without_archived)
    return thread_ids


def get_request_paths(simulator, start_index, substring=""):
    requests = simulator.env.http_requests[start_index:]
    return [
        request.path
        for request in requests
        if request.method == "GET" and substring in request.path
    ]


@pytest.mark.usefixtures("paused_recheck")
@pytest.mark.parametrize("change", ["none", "delete", "edit"])
@pytest.mark.parametrize("command", ["about", "start", "me", "mention"])
async def test_sentence_omits_text_changed_during_gap(simulator, change, command):
    source, *_ = await post_old_messages(simulator, TARGET_TEXT, *SAMPLE_MESSAGES)
    async with simulator.simulate_downtime():
        if change == "delete":
            simulator.backend.delete_message(source.channel_id, source.id)
        elif change == "edit":
            simulator.backend.edit_message(source.channel_id, source.id, {"content": "edited text"})
    assert TARGET_TEXT in await simulator.get_learned_texts()

    if command == "mention":
        response = await simulator.send_message(f"<@{simulator.bot.user.id}> quokka")
    else:
        response = await simulator.run_command(command, words="quokka")

    assert ("quokka" in response) == (change == "none")
    learned = await simulator.get_learned_texts()
    assert (TARGET_TEXT in learned, "edited text" in learned) == (
        change == "none",
        change == "edit",
    )


@pytest.mark.usefixtures("paused_recheck")
@pytest.mark.parametrize("order", ["auto", "1", "2"])
async def test_sentences_use_only_surviving_messages(simulator, order):
    deleted_texts = [text.replace("the ", "the quokka ") for text in SAMPLE_MESSAGES[:8]]
    messages = await post_old_messages(simulator, *deleted_texts, *SAMPLE_MESSAGES)
    await simulator.send_message(f"!markov set order {order}", simulator.admin)
    async with simulator.simulate_downtime():
        for message in messages[: len(deleted_texts)]:
            simulator.backend.delete_message(message.channel_id, message.id)

    responses = [await simulator.run_command() for _ in range(15)]

    assert all(text.startswith("the ") and "quokka" not in text for text in responses)


@pytest.mark.usefixtures("paused_recheck")
async def test_guess_omits_messages_deleted_during_gap(simulator):
    messages = await post_old_messages(simulator, *SAMPLE_MESSAGES)
    assert " near the " in await simulator.run_command("guess")
    async with simulator.simulate_downtime():
        for message in messages:
            simulator.backend.delete_message(message.channel_id, message.id)
    assert " near the " not in await simulator.run_command("guess")
    assert len(await simulator.get_learned_texts()) < len(SAMPLE_MESSAGES)


@pytest.mark.usefixtures("paused_recheck")
async def test_source_message_is_fetched_once_per_gap(simulator):
    await post_old_messages(simulator, TARGET_TEXT)
    request_counts = []
    for has_gap in (False, True, False, True):
        if has_gap:
            await simulator.restart()
        start_index = len(simulator.env.http_requests)
        assert "quokka" in await simulator.run_command()
        request_counts.append(len(get_request_paths(simulator, start_index, "/messages/")))
    assert request_counts == [0, 1, 0, 1]


async def test_generation_makes_no_request_after_completed_recheck(simulator):
    await post_old_messages(simulator, TARGET_TEXT)
    await simulator.restart()
    await simulator.env.settle()
    start_index = len(simulator.env.http_requests)
    assert "quokka" in await simulator.run_command()
    assert get_request_paths(simulator, start_index) == []


@pytest.mark.usefixtures("paused_recheck")
@pytest.mark.parametrize("status", [403, 404, 500])
async def test_unverifiable_sources_are_replaced_or_reported(simulator, status):
    await post_old_messages(simulator, TARGET_TEXT, *SAMPLE_MESSAGES)
    await simulator.restart()
    simulator.env.inject_error("GET", MESSAGE_ROUTE, status=status, times=None)
    await simulator.run_command()
    assert simulator.take_error_codes() == ["unverified_sources"]

    await simulator.post_messages("posted after the gap")
    assert (await simulator.run_command()).startswith("posted after the gap")
    await simulator.run_command("about", words="quokka")
    assert simulator.take_error_codes() == ["unverified_sources"]

    simulator.backend.faults.clear()
    assert "quokka" in await simulator.run_command("about", words="quokka")


@pytest.mark.usefixtures("paused_recheck")
async def test_queries_hide_word_of_single_unverified_message(simulator):
    await post_old_messages(simulator, "the quokka sleeps", "the quail sings", "the quail hides")

    async def get_query_responses():
        choices = await simulator.member.autocomplete(
            simulator.general, "markov next", "word", "qu"
        )
        responses = [
            await simulator.run_command("next", word="the"),
            await simulator.run_command("stats"),
        ]
        return [str(choices), *responses]

    assert all("quokka" in text for text in await get_query_responses())
    await simulator.restart()
    assert all("quail" in text and "quokka" not in text for text in await get_query_responses())
    await simulator.run_command("graph", word="quokka")
    assert simulator.take_error_codes() == ["unknown_word"]
    assert "quokka" not in await simulator.run_command("explain", sentence="the quokka sleeps")


async def test_unexpected_404_keeps_messages_unverified_until_retry(simulator):
    deleted, *_ = await post_old_messages(simulator, TARGET_TEXT, *SAMPLE_MESSAGES)
    async with simulator.simulate_downtime():
        simulator.backend.delete_message(deleted.channel_id, deleted.id)
        simulator.env.inject_error("GET", HISTORY_ROUTE, status=404, code=0, times=None)
    assert TARGET_TEXT in await simulator.get_learned_texts()
    assert "quokka" not in await simulator.run_command("next", word="the")
    assert any("retried" in line for line in simulator.get_log_lines())

    simulator.backend.faults.clear()
    await simulator.advance_to_next_tick()
    await simulator.advance_to_next_tick()
    assert await simulator.get_learned_texts() == sorted(SAMPLE_MESSAGES)


async def test_forbidden_recheck_is_retried_with_backoff(simulator):
    deleted, *_ = await post_old_messages(simulator, TARGET_TEXT, *SAMPLE_MESSAGES)
    async with simulator.simulate_downtime():
        simulator.backend.delete_message(deleted.channel_id, deleted.id)
        simulator.env.inject_error("GET", HISTORY_ROUTE, status=403, code=50001, times=None)
    await simulator.env.settle()
    start_index = len(simulator.env.http_requests)
    for _ in range(30):
        await simulator.advance_to_next_tick()
    assert 0 < len(get_request_paths(simulator, start_index, str(simulator.general.id))) <= 5

    simulator.backend.faults.clear()
    simulator.clock_offset += timedelta(hours=1)
    await simulator.advance_to_next_tick()
    assert await simulator.get_learned_texts() == sorted(SAMPLE_MESSAGES)


@pytest.mark.parametrize("mechanism", ["overwrite", "role"])
async def test_access_lost_and_regained_in_one_tick_starts_recheck(simulator, mechanism):
    deleted, _ = await simulator.post_messages(TARGET_TEXT, "surviving message")
    roles = simulator.backend.guilds[simulator.guild.id].roles
    permissions = {role_id: role.permissions for role_id, role in roles.items()}

    def set_access(is_allowed):
        if mechanism == "overwrite":
            simulator.set_overwrite(
                simulator.general, simulator.backend.bot_user, view_channel=is_allowed
            )
            return
        for role_id, value in permissions.items():
            simulator.backend.edit_role(
                simulator.guild.id, role_id, {"permissions": value * is_allowed}
            )

    set_access(False)
    with suppress_events(simulator):
        simulator.backend.delete_message(deleted.channel_id, deleted.id)
    set_access(True)

    assert await simulator.get_learned_texts() == ["surviving message"]


async def test_recheck_with_blocked_role_fetches_only_authors_of_edits(simulator):
    role = simulator.create_role("muted")
    for index in range(10):
        [message] = await simulator.post_messages(
            f"message {index}", author=simulator.add_member(f"author-{index}")
        )
    await post_old_messages(simulator)
    await simulator.run_command("block", phrase=role.mention, confirm=True)
    async with simulator.simulate_downtime():
        simulator.backend.edit_message(message.channel_id, message.id, {"content": "edited text"})
        start_index = len(simulator.env.http_requests)
    assert "edited text" in await simulator.get_learned_texts()
    assert len(get_request_paths(simulator, start_index, "/members/")) == 1


async def test_restart_makes_no_request_for_unused_channels(simulator):
    unused_ids = [simulator.create_channel(f"unused-{index}").id for index in range(10)]
    await simulator.post_messages("learned live")
    async with simulator.simulate_downtime():
        start_index = len(simulator.env.http_requests)
    await simulator.env.settle()
    paths = " ".join(get_request_paths(simulator, start_index))
    assert f"{simulator.general.id}/threads" in paths
    assert not any(str(channel_id) in paths for channel_id in unused_ids)


@pytest.mark.usefixtures("spoiler_thread_ids")
async def test_optout_in_archived_thread_is_replayed_before_catch_up(simulator):
    await post_old_messages(simulator, "another member wrote this", channel=simulator.general)
    async with simulator.simulate_downtime():
        simulator.add_history(
            "!markov optout",
            author=simulator.other_member,
            channel=(thread := simulator.create_thread()),
        )
        simulator.archive_thread(thread)
        simulator.add_history("quokka during the gap", author=simulator.other_member)
        simulator.env.inject_error("GET", THREAD_LIST_ROUTE, times=None)
    await simulator.post_messages("quokka after the gap", author=simulator.other_member)

    assert "quokka during the gap" not in await simulator.get_learned_texts()
    assert "quokka" not in await simulator.run_command("about", words="quokka")
    assert "another member" in await simulator.run_command()

    simulator.backend.faults.clear()
    await simulator.advance_to_next_tick()
    assert await simulator.get_learned_texts() == ["another member wrote this"]


@pytest.mark.usefixtures("spoiler_thread_ids")
async def test_optout_in_archived_thread_of_idle_channel_is_replayed(simulator):
    idle_channel = simulator.create_channel()
    simulator.add_history("never learned", channel=idle_channel)
    simulator.backend.advance_clock(60)
    await post_old_messages(simulator, TARGET_TEXT)
    assert TARGET_TEXT in await simulator.get_learned_texts()
    async with simulator.simulate_downtime():
        simulator.add_history(
            "!markov optout", channel=(thread := simulator.create_thread(idle_channel))
        )
        simulator.archive_thread(thread)
    assert await simulator.get_learned_texts() == []


@pytest.mark.parametrize("scenario", ["online", "offline", "offline and archived"])
@pytest.mark.parametrize("is_recheck_paused", [False, True])
async def test_spoiler_thread_is_excluded_from_generation(
    simulator, request, spoiler_thread_ids, scenario, is_recheck_paused
):
    if is_recheck_paused:
        request.getfixturevalue("paused_recheck")
    await post_old_messages(simulator, TARGET_TEXT, channel=(thread := simulator.create_thread()))
    await simulator.post_messages("posted in the parent")
    assert "quokka" in await simulator.run_command("about", words="quokka")

    spoiler_thread_ids.add(thread.id)
    if scenario == "online":
        simulator.backend.announce_channel_update(thread.id)
    else:
        async with simulator.simulate_downtime():
            if "archived" in scenario:
                simulator.archive_thread(thread)

    assert "quokka" not in await simulator.run_command("about", words="quokka")
    assert await simulator.get_learned_texts() == ["posted in the parent"]


def create_export(rows):
    lines = (json.dumps({"id": str(message_id), "content": text}) for message_id, text in rows)
    return "export.jsonl", "\n".join(lines).encode()


@pytest.mark.parametrize("location", ["channel", "thread"])
async def test_recheck_erases_deleted_imported_message(simulator, location):
    channel = simulator.create_thread() if location == "thread" else simulator.general
    deleted, *surviving = simulator.add_history(TARGET_TEXT, *LINES[:150], channel=channel)
    simulator.add_history("never imported")
    foreign_rows = [(message.id + 1_000_003, f"foreign {message.content}") for message in surviving]
    own_rows = [(message.id, message.content) for message in (deleted, *surviving)]
    simulator.backend.advance_clock(60)
    await simulator.run_command("seed", file=create_export(own_rows + foreign_rows))
    await simulator.advance_to_next_tick()
    await post_old_messages(simulator)
    assert TARGET_TEXT in await simulator.get_learned_texts()

    async with simulator.simulate_downtime():
        simulator.backend.delete_message(deleted.channel_id, deleted.id)

    assert await simulator.get_learned_texts() == sorted(
        text for _, text in own_rows[1:] + foreign_rows
    )
    await simulator.run_command("unseed", confirm=True)
    assert await simulator.get_learned_texts() == []


async def test_import_match_replaces_forged_text(simulator):
    [message] = simulator.add_history("the real text")
    await simulator.run_command("seed", file=create_export([(message.id, "the forged text")]))
    await simulator.advance_to_next_tick()
    assert await simulator.get_learned_texts() == ["the real text"]


@pytest.mark.parametrize("change", ["delete", "edit"])
async def test_old_export_does_not_restore_erased_message(simulator, change):
    erased, control = await simulator.post_messages(TARGET_TEXT, "control message")
    export = create_export([(erased.id, TARGET_TEXT), (control.id, "control message")])
    if change == "delete":
        simulator.backend.delete_message(erased.channel_id, erased.id)
    else:
        simulator.backend.edit_message(erased.channel_id, erased.id, {"content": "||hidden||"})
    await simulator.run_command("reset", confirm=True)
    await simulator.restart(30 * DAY)
    await simulator.services.maintenance.enforce_retention(lambda _: True)

    await simulator.run_command("seed", file=export)

    assert await simulator.get_learned_texts() == ["control message"]
