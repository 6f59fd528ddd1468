"""The `seed`, `unseed` and `export` commands."""

import gzip
import json
from random import Random

import pytest

from bot.discord_adapter import progress, uploads
from tests.simulator import SAMPLE_MESSAGES

LINES = [f"line number {index}" for index in range(250)]
HISTORY_ROUTE = "/channels/*/messages"


def create_jsonl_file(*records):
    return "chat.jsonl", "\n".join(map(json.dumps, records)).encode()


async def start_stalled_import(simulator):
    """Start a history import in which every request after the first page fails."""
    fetch_page = simulator.bot.history.fetch_page
    simulator.env.inject_error("GET", HISTORY_ROUTE, times=None)
    fault = simulator.backend.faults.pop()

    async def fetch_page_then_fail(*request):
        page = await fetch_page(*request)
        simulator.backend.faults.append(fault)
        return page

    simulator.bot.history.fetch_page = fetch_page_then_fail
    simulator.add_history(*LINES)
    await simulator.run_command("seed")
    del simulator.bot.history.fetch_page
    assert 0 < len(await simulator.get_learned_texts()) <= 100


async def test_history_import_is_idempotent(form_simulator):
    form_simulator.add_history(*LINES, "?play song")
    await form_simulator.post_messages("learned live")
    assert "Seed done." in (response := await form_simulator.run_command("seed"))
    assert "learned 250." in response
    expected_statistics = await form_simulator.run_command("stats")
    assert "learned 0." in (response := await form_simulator.run_command("seed"))
    assert "251 already learned" in response
    assert await form_simulator.run_command("stats") == expected_statistics
    assert await form_simulator.get_learned_texts() == sorted([*LINES, "learned live"])


async def test_history_import_with_count_reads_only_latest_messages(form_simulator):
    await form_simulator.post_messages("learned live")
    form_simulator.add_history(*LINES)
    await form_simulator.run_command("seed", count=120)
    assert await form_simulator.get_learned_texts() == sorted([*LINES[-120:], "learned live"])


async def test_history_import_includes_active_and_archived_public_threads(form_simulator):
    active_thread, archived_thread, private_thread = (
        form_simulator.create_thread(),
        form_simulator.create_thread(),
        form_simulator.create_thread(private=True),
    )
    for name, channel in (
        ("active", active_thread),
        ("archived", archived_thread),
        ("private", private_thread),
    ):
        form_simulator.add_history(f"{name} thread", channel=channel)
    form_simulator.archive_thread(archived_thread)
    await form_simulator.run_command("seed")
    assert await form_simulator.get_learned_texts() == ["active thread", "archived thread"]
    assert await form_simulator.get_learned_texts(private_thread) == []
    await form_simulator.run_command("seed", channel=private_thread)
    assert await form_simulator.get_learned_texts(private_thread) == ["private thread"]


async def test_forum_import_uses_forum_model(form_simulator):
    forum = form_simulator.guild.create_forum_channel("forum")
    form_simulator.add_history("active post", channel=form_simulator.create_thread(forum))
    form_simulator.add_history(
        "archived post", channel=(archived_thread := form_simulator.create_thread(forum))
    )
    form_simulator.archive_thread(archived_thread)
    await form_simulator.run_command("seed", source=forum)
    assert await form_simulator.get_learned_texts(forum) == ["active post", "archived post"]
    assert await form_simulator.get_learned_texts() == []


async def test_import_rejects_channel_of_other_guild(simulator):
    _, second_guild_channel, _ = simulator.create_second_guild()
    assert (
        await simulator.run_failing_command("seed", source=second_guild_channel)
        == "unknown_channel"
    )


async def test_history_import_reconciles_edits_and_deletes(simulator):
    await simulator.post_messages("in a thread", channel=(thread := simulator.create_thread()))
    deleted_message, edited_message, _ = await simulator.post_messages(
        "to be deleted", "to be edited", "to be kept"
    )
    simulator.archive_thread(thread)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(simulator.backend, "subscribers", [])
        simulator.backend.delete_message(simulator.general.id, deleted_message.id)
        simulator.backend.edit_message(
            simulator.general.id, edited_message.id, {"content": "was edited"}
        )
        simulator.backend.delete_channel(thread.id)
    await simulator.run_command("seed")
    assert await simulator.get_learned_texts() == ["to be kept", "was edited"]


async def test_seed_all_lists_eligible_channels_before_import(form_simulator):
    other_channel, disabled_channel, unreadable_channel = (
        form_simulator.create_channel(),
        form_simulator.create_channel("quiet"),
        form_simulator.create_channel("hidden"),
    )
    for channel in (form_simulator.general, other_channel, disabled_channel, unreadable_channel):
        form_simulator.add_history(f"said in {channel.name}", channel=channel)
    await form_simulator.run_command("off", channel=disabled_channel)
    form_simulator.set_overwrite(
        unreadable_channel, form_simulator.backend.bot_user, read_message_history=False
    )
    prompt = await form_simulator.run_command("seed", all=True)
    assert prompt.splitlines()[0].split() == [form_simulator.general.mention, other_channel.mention]
    assert await form_simulator.get_learned_texts() == []
    assert "learned 2." in await form_simulator.press_button("Seed")
    learned_texts = [
        await form_simulator.get_learned_texts(channel)
        for channel in (form_simulator.general, other_channel, disabled_channel, unreadable_channel)
    ]
    assert learned_texts == [["said in general"], ["said in lounge"], [], []]


async def test_seed_all_splits_long_channel_list(simulator):
    channels = [simulator.create_channel(f"room-{index}") for index in range(120)]
    prompt = await simulator.run_command("seed", all=True)
    assert all(channel.mention in prompt for channel in channels)


@pytest.mark.parametrize("resume_method", ["advance_to_next_tick", "restart"])
async def test_history_import_resumes_after_transient_error(simulator, resume_method):
    await start_stalled_import(simulator)
    assert simulator.get_log_lines()
    simulator.backend.faults.clear()
    await getattr(simulator, resume_method)()
    assert await simulator.get_learned_texts() == sorted(LINES)
    [summary] = simulator.get_bot_messages()
    assert summary.content.startswith("Seed done.")
    assert "already" not in summary.content


async def test_import_progress_edits_one_message(simulator, monkeypatch):
    monkeypatch.setattr(progress, "MIN_UPDATE_INTERVAL_SECONDS", 0)
    simulator.add_history(*LINES * 2)
    await simulator.run_command("seed", count=500)
    *progress_texts, summary = [
        request.json["content"]
        for request in simulator.env.http_requests
        if request.method == "PATCH"
    ]
    assert any(
        "00 read" in text and "a second" in text and "s left" in text for text in progress_texts
    )
    assert summary.startswith("Seed done. Read 500 from history")
    assert len(simulator.get_bot_messages()) == 1


async def test_import_summary_is_reposted_after_progress_message_deletion(simulator):
    await start_stalled_import(simulator)
    simulator.backend.delete_message(simulator.general.id, simulator.get_bot_messages()[0].id)
    simulator.backend.faults.clear()
    await simulator.advance_to_next_tick()
    assert simulator.get_bot_text().startswith("Seed done.")


async def test_running_import_rejects_second_import_and_supports_cancel(form_simulator):
    await start_stalled_import(form_simulator)
    for options in ({}, {"text": "more"}, {"file": ("a.txt", b"more")}):
        assert await form_simulator.run_failing_command("seed", **options) == "import_running"
    await form_simulator.post_messages("chat goes on")
    assert "goes on" in await form_simulator.run_command(words="goes")
    assert "Stopped" in await form_simulator.run_command("seed", cancel=True)
    expected_texts = await form_simulator.get_learned_texts()
    form_simulator.backend.faults.clear()
    await form_simulator.advance_to_next_tick()
    assert await form_simulator.get_learned_texts() == expected_texts
    assert "Seed stopped." in form_simulator.get_bot_text()
    assert "No seed is running" in await form_simulator.run_command("seed", cancel=True)


async def test_concurrent_import_requests_start_one_job(simulator):
    simulator.env.inject_error("GET", HISTORY_ROUTE, times=None)
    await simulator.post_messages("!markov seed", "!markov seed", author=simulator.admin)
    assert simulator.get_bot_text().count("Seeding") == 1
    assert simulator.take_error_codes() == ["import_running"]


@pytest.mark.parametrize("argument_template", ["all confirm", "{}"])
async def test_import_is_cancellable_from_requesting_channel(simulator, argument_template):
    simulator.add_history("history message", channel=(other_channel := simulator.create_channel()))
    simulator.env.inject_error("GET", HISTORY_ROUTE, times=None)
    await simulator.send_message(
        f"!markov seed {argument_template.format(other_channel.mention)}", simulator.admin
    )
    assert "Stopped" in await simulator.run_command("seed", cancel=True)
    simulator.backend.faults.clear()
    await simulator.advance_to_next_tick()
    assert await simulator.get_learned_texts(other_channel) == []
    await simulator.run_command("seed", source=other_channel)
    assert await simulator.get_learned_texts(other_channel) == ["history message"]


async def test_reset_cancels_running_import(simulator):
    await start_stalled_import(simulator)
    await simulator.run_command("reset", confirm=True)
    simulator.backend.faults.clear()
    await simulator.restart()
    assert await simulator.get_learned_texts() == []
    assert "Seed stopped." in simulator.get_bot_text()


async def test_unseed_reverts_latest_import_and_keeps_live_messages(form_simulator):
    form_simulator.add_history("from the history")
    await form_simulator.post_messages("learned live")
    await form_simulator.run_command("seed")
    assert "learned 2" in await form_simulator.run_command("seed", text='it’s "typed\nin two lines')
    await form_simulator.post_messages("live again")
    assert "Erased 2 messages" in await form_simulator.run_command("unseed", confirm=True)
    assert "Erased 1 message " in await form_simulator.run_command("unseed", confirm=True)
    assert await form_simulator.get_learned_texts() == ["learned live", "live again"]
    assert await form_simulator.run_failing_command("unseed") == "no_import_to_revert"


async def test_file_import_accepts_multiple_files_and_skips_duplicates(simulator):
    files = [("a.txt", b"one line\none line\n"), create_jsonl_file({"content": "from json"})]
    response = await simulator.send_message("!markov seed", simulator.admin, attachments=files)
    assert "Read 3 from plain text (UTF-8), JSON Lines (UTF-8), learned 3." in response
    compressed_file = "b.gz", gzip.compress(b"one line\r\none line\r\n")
    assert "learned 0. Skipped: 2 already learned" in await simulator.run_command(
        "seed", file=compressed_file
    )
    assert await simulator.get_learned_texts() == ["from json", "one line", "one line"]


async def test_invalid_file_aborts_whole_import(simulator):
    files = [("good.txt", b"one line"), ("bad.jsonl", b'{"content": "a"}\n{"content": "b"}\n{"co')]
    response = await simulator.send_message("!markov seed", simulator.admin, attachments=files)
    assert "bad.jsonl" in response
    assert "line 3" in response
    assert await simulator.get_learned_texts() == []
    await simulator.run_command("seed", file=files[0])
    assert await simulator.get_learned_texts() == ["one line"]


async def test_file_size_limit_is_checked_before_download(simulator, monkeypatch):
    [file] = simulator.backend.store_attachments(simulator.general.id, [("big.txt", b"one line")])
    monkeypatch.setattr(simulator.bot.http, "get_from_cdn", None)
    oversized_attachments = [file | {"size": 100_000_001}]
    simulator.backend.create_message(
        simulator.general.id, simulator.admin.id, "!markov seed", attachments=oversized_attachments
    )
    assert await simulator.get_learned_texts() == []
    assert "100 MB" in simulator.get_bot_text()
    assert "big.txt" in simulator.get_bot_text()


async def test_export_round_trip_preserves_counts(form_simulator):
    await form_simulator.post_messages(
        *SAMPLE_MESSAGES, "**Bold** `code` :) e.g. 3.14\nそれは猫です", SAMPLE_MESSAGES[0]
    )
    await form_simulator.run_command("seed", text="typed\ntyped")
    await form_simulator.run_command("export")
    [file] = form_simulator.get_attachments(
        form_simulator.get_private_replies(form_simulator.admin)
    )
    await form_simulator.run_command(
        "seed", channel=(other_channel := form_simulator.create_channel()), file=file
    )
    assert (
        await form_simulator.get_learned_texts(other_channel)
        == await form_simulator.get_learned_texts()
    )
    assert await form_simulator.run_command(
        "stats", channel=other_channel
    ) == await form_simulator.run_command("stats")
    assert "nothing to export" in await form_simulator.run_command(
        "export", channel=form_simulator.create_channel("empty")
    )


@pytest.mark.parametrize(("max_upload_bytes", "is_split"), [(40_000, False), (6000, True)])
async def test_large_export_is_compressed_and_split(
    simulator, monkeypatch, max_upload_bytes, is_split
):
    monkeypatch.setattr(uploads, "MAX_UPLOAD_BYTES", max_upload_bytes)
    rng = Random(1)
    await simulator.post_messages(*(f"number {rng.getrandbits(50)} again" for _ in range(600)))
    await simulator.run_command("export")
    files = simulator.get_attachments(simulator.get_private_replies(simulator.admin))
    assert (len(files) > 1) == is_split
    assert all(
        name.endswith(".jsonl.gz") and len(content) <= max_upload_bytes for name, content in files
    )
    await simulator.send_message(
        "!markov seed",
        simulator.admin,
        other_channel := simulator.create_channel(),
        attachments=files,
    )
    assert await simulator.get_learned_texts(other_channel) == await simulator.get_learned_texts()


async def test_file_message_ids_are_not_trusted(simulator):
    unread_message, deleted_message = simulator.add_history("the real one", "to be deleted")
    [live_message] = await simulator.post_messages("learned live")
    [other_channel_message] = await simulator.post_messages(
        "another model", channel=(other_channel := simulator.create_channel())
    )
    records = [
        {
            "id": str(message.id),
            "author": str(simulator.other_member.id),
            "content": f"claim {index}",
        }
        for index, message in enumerate(
            (unread_message, deleted_message, live_message, other_channel_message)
        )
    ]
    await simulator.run_command("seed", file=create_jsonl_file(*records))
    assert await simulator.get_learned_texts() == ["claim 0", "claim 1", "claim 3", "learned live"]
    assert (
        await simulator.run_failing_command("me", author=simulator.other_member)
        == "no_messages_by_member"
    )
    simulator.backend.delete_message(simulator.general.id, deleted_message.id)
    await simulator.run_command("seed")
    assert await simulator.get_learned_texts() == ["claim 3", "learned live", "the real one"]
    await simulator.run_command("optout", author=simulator.other_member, confirm=True)
    assert await simulator.get_learned_texts() == ["learned live", "the real one"]
    assert await simulator.get_learned_texts(other_channel) == ["another model"]


async def test_progress_message_is_not_edited_after_one_hour(simulator, monkeypatch):
    await start_stalled_import(simulator)
    monkeypatch.setattr(progress, "MIN_UPDATE_INTERVAL_SECONDS", 0)
    async with simulator.simulate_downtime(3600):
        simulator.backend.faults.clear()
    await simulator.env.settle()
    assert not [request for request in simulator.env.http_requests if request.method == "PATCH"]
    assert simulator.get_bot_messages()[-1].content.startswith("Seed done.")


async def test_long_messages_count_against_quota_by_size(form_simulator):
    await form_simulator.restart(max_messages_per_server=5)
    long_texts = [f"message{index} " + " ".join(LINES[:30]) for index in range(3)]
    file = create_jsonl_file(*({"content": text} for text in long_texts))
    response = await form_simulator.run_command("seed", file=file)
    assert await form_simulator.get_learned_texts() == long_texts[:2]
    assert "max_messages_per_server" in response


async def test_file_over_message_quota_is_rejected(form_simulator):
    await form_simulator.restart(max_messages_per_server=3)
    response = await form_simulator.run_command(
        "seed", file=("chat.txt", "\n".join(LINES[:4]).encode())
    )
    assert "max_messages_per_server" in response
    assert " 3 " in response
    assert await form_simulator.get_learned_texts() == []
    await form_simulator.run_command("seed", file=("chat.txt", "\n".join(LINES[:3]).encode()))
    assert await form_simulator.get_learned_texts() == LINES[:3]


async def test_edit_that_exceeds_quota_only_erases(simulator):
    await simulator.restart(max_messages_per_server=3)
    messages = await simulator.post_messages("first", "second")
    long_text = " ".join(LINES[:30])
    for message in messages:
        simulator.backend.edit_message(simulator.general.id, message.id, {"content": long_text})
        await simulator.env.settle()
    assert await simulator.get_learned_texts() == [long_text]


@pytest.mark.parametrize("all_channels", [False, True])
async def test_unseed_cancels_import_without_ingested_messages(form_simulator, all_channels):
    await form_simulator.run_command("seed", text="from an earlier seed")
    form_simulator.env.inject_error("GET", HISTORY_ROUTE, times=None)
    await form_simulator.run_command("seed")
    assert await form_simulator.application.imports.get_busy_channel_ids() == {
        form_simulator.general.id
    }
    await form_simulator.run_command(
        "unseed", **({"all": True} if all_channels else {}), confirm=True
    )
    assert await form_simulator.application.imports.get_busy_channel_ids() == set()
    assert await form_simulator.get_learned_texts() == ["from an earlier seed"]
