"""Each erasure method removes all copies of a message, and prevents its re-ingestion."""

import json
from datetime import timedelta

import pytest

from bot.services.generation.pipeline import GenerationRequest
from bot.services.queries import statistics
from bot.services.snapshot import ModelSet
from bot.types import ChannelLocation
from tests.simulator import DAY, SAMPLE_MESSAGES

SECRET_WORD = "quokkazine"
SECRET_TEXT = f"the {SECRET_WORD} and {SECRET_WORD} sleeps near the {SECRET_WORD}"


async def erase_message(simulator, method, message):
    channel_id, backend = message.channel_id, simulator.backend
    match method:
        case "delete":
            backend.delete_message(channel_id, message.id)
        case "bulk delete":
            backend.bulk_delete_messages(channel_id, [message.id])
        case "edit":
            backend.edit_message(channel_id, message.id, {"content": "the cat waits"})
        case "optout":
            await simulator.run_command("optout", author=simulator.other_member, confirm=True)
        case "forget member":
            await simulator.run_command("forget", what=simulator.other_member.mention, confirm=True)
        case "forget id":
            await simulator.run_command(
                "forget", what=str(simulator.other_member.id), all=True, confirm=True
            )
        case "forget phrase":
            await simulator.run_command(
                "forget", what=f"{SECRET_WORD.upper()} sleeps", confirm=True
            )
        case "block":
            await simulator.run_command("block", phrase=SECRET_WORD, confirm=True)
            await simulator.run_command("unblock", phrase=SECRET_WORD)
        case "keep-days":
            simulator.clock_offset = timedelta(days=2)
            await simulator.run_command("set", name="keep-days", value="1", confirm=True)
            await simulator.run_command("set", name="keep-days", value="0")
        case "unseed" | "reset":
            await simulator.run_command(method, confirm=True)
        case "reset all":
            await simulator.run_command("reset", all=True, confirm=True)
        case "thread deletion":
            backend.delete_channel(channel_id)
    await simulator.env.settle()


async def ingest_secret_message(simulator, method):
    if method == "unseed":
        [message] = simulator.add_history(SECRET_TEXT, author=simulator.other_member)
        await simulator.run_command("seed")
    else:
        channel = simulator.create_thread() if method == "thread deletion" else None
        [message] = await simulator.post_messages(
            SECRET_TEXT, author=simulator.other_member, channel=channel
        )
    return message


async def generate_text(simulator, sentence_count):
    request = GenerationRequest(ModelSet(simulator.guild.id, [simulator.general.id]))
    return " ".join(
        [
            (
                await simulator.services.generation.generate_sentence(ChannelLocation(0), request)
            ).text
            for _ in range(sentence_count)
        ]
    )


async def find_secret_locations(simulator):
    """Return the names of the outputs and files that contain `SECRET_WORD`."""
    completions = await simulator.member.autocomplete(
        simulator.general, "markov next", "word", SECRET_WORD[:3]
    )
    is_present_by_location = {
        "disk": simulator.is_on_disk(SECRET_WORD),
        "autocomplete": bool(completions),
        "next": SECRET_WORD in await simulator.run_command("next", word="the"),
        "stats": SECRET_WORD in await simulator.run_command("stats"),
        "explain": f"the → {SECRET_WORD}"
        in await simulator.run_command("explain", sentence=f"the {SECRET_WORD}"),
        "log": SECRET_WORD in "".join(simulator.get_log_lines(0)),
    }
    return {location for location, is_present in is_present_by_location.items() if is_present}


ERASURE_METHODS = [
    "delete",
    "bulk delete",
    "edit",
    "optout",
    "forget member",
    "forget id",
    "forget phrase",
    "block",
    "keep-days",
    "unseed",
    "reset",
    "reset all",
    "thread deletion",
]


@pytest.mark.parametrize("method", ERASURE_METHODS)
async def test_erased_word_is_absent_from_all_outputs(simulator, method):
    await simulator.post_messages(*SAMPLE_MESSAGES[:3])
    message = await ingest_secret_message(simulator, method)
    assert await find_secret_locations(simulator) == {
        "disk",
        "autocomplete",
        "next",
        "stats",
        "explain",
    }
    assert SECRET_WORD in await generate_text(simulator, 20)
    await erase_message(simulator, method, message)
    await simulator.post_messages(*SAMPLE_MESSAGES)
    assert SECRET_WORD not in await generate_text(simulator, 500)
    await simulator.advance_to_next_tick()
    assert await find_secret_locations(simulator) == set()


@pytest.mark.parametrize("method", ERASURE_METHODS)
async def test_catch_up_does_not_restore_erased_message(form_simulator, method):
    message = await ingest_secret_message(form_simulator, method)
    assert SECRET_TEXT in await form_simulator.get_learned_texts()
    await erase_message(form_simulator, method, message)
    assert SECRET_TEXT not in await form_simulator.get_learned_texts()
    await form_simulator.post_messages("before downtime")
    await form_simulator.stop()
    assert not form_simulator.is_on_disk(SECRET_WORD)
    async with form_simulator.simulate_downtime():
        form_simulator.add_history("control")
    learned_texts = await form_simulator.get_learned_texts()
    assert "control" in learned_texts
    assert SECRET_TEXT not in learned_texts


@pytest.mark.parametrize("is_private", [False, True])
async def test_channel_deletion_erases_archived_threads(simulator, is_private):
    thread = simulator.create_thread(
        other_channel := simulator.create_channel(), private=is_private
    )
    await simulator.post_messages(SECRET_TEXT, channel=thread)
    await simulator.post_messages("kept here")
    simulator.archive_thread(thread)
    assert simulator.is_on_disk(SECRET_WORD)
    simulator.backend.delete_channel(other_channel.id)
    await simulator.advance_to_next_tick()
    assert not simulator.is_on_disk(SECRET_WORD)
    assert await simulator.get_learned_texts() == ["kept here"]


@pytest.mark.parametrize("is_private", [False, True])
async def test_archived_thread_deletion_erases_messages(simulator, is_private):
    await simulator.post_messages(
        SECRET_TEXT, channel=(thread := simulator.create_thread(private=is_private))
    )
    simulator.archive_thread(thread)
    assert simulator.is_on_disk(SECRET_WORD)
    simulator.backend.delete_channel(thread.id)
    await simulator.advance_to_next_tick()
    assert not simulator.is_on_disk(SECRET_WORD)


@pytest.mark.parametrize("method", ["optout", "forget member", "forget phrase"])
async def test_import_applies_exclusion_rules_and_reset_clears_all_but_optout(simulator, method):
    await erase_message(simulator, method, await ingest_secret_message(simulator, method))
    simulator.add_history("control")
    await simulator.run_command("seed")
    assert await simulator.get_learned_texts() == ["control"]
    await simulator.run_command("reset", confirm=True)
    await simulator.run_command("seed")
    assert await simulator.get_learned_texts() == (
        ["control"] if method == "optout" else ["control", SECRET_TEXT]
    )


async def test_keep_days_expires_messages_and_filters_imports(simulator):
    await simulator.post_messages("old news")
    await simulator.run_command("seed", text="an old file")
    await simulator.run_command("set", name="keep-days", value="2", all=True, confirm=True)
    await simulator.restart(seconds=DAY)
    await simulator.post_messages("newer news")
    assert len(await simulator.get_learned_texts()) == 3
    await simulator.restart(seconds=1.5 * DAY)
    assert await simulator.get_learned_texts() == ["newer news"]
    await simulator.run_command("seed")
    assert await simulator.get_learned_texts() == ["newer news"]


async def test_delete_event_before_create_event_prevents_ingestion(simulator):
    [message] = simulator.add_history(SECRET_TEXT)
    payload = {"id": message.id, "channel_id": simulator.general.id, "guild_id": simulator.guild.id}
    simulator.backend.emit("MESSAGE_DELETE", payload)
    await simulator.env.settle()
    simulator.backend.announce_message_create(message)
    simulator.add_history("control")
    await simulator.run_command("seed")
    assert await simulator.get_learned_texts() == ["control"]


async def test_delete_during_history_import_prevents_ingestion(simulator, monkeypatch):
    deleted_message, _ = simulator.add_history(SECRET_TEXT, "to be kept")
    fetch_page = simulator.bot.history.fetch_page

    async def fetch_page_then_delete(*request):
        page = await fetch_page(*request)
        if deleted_message.id in simulator.backend.messages[simulator.general.id]:
            simulator.backend.delete_message(simulator.general.id, deleted_message.id)
        return page

    monkeypatch.setattr(simulator.bot.history, "fetch_page", fetch_page_then_delete)
    await simulator.run_command("seed")
    assert await simulator.get_learned_texts() == ["to be kept"]


async def test_optout_applies_to_all_guilds_and_optin_resumes_ingestion(form_simulator):
    _, second_guild_channel, second_guild_member = form_simulator.create_second_guild()
    await form_simulator.post_messages("said at home")
    await form_simulator.post_messages(
        "said abroad", author=second_guild_member, channel=second_guild_channel
    )
    await form_simulator.post_messages(
        f"{form_simulator.member.mention} is nice", author=form_simulator.other_member
    )
    assert "erases 2 messages" in await form_simulator.run_command("optout")
    response = await form_simulator.press_button("Erase", form_simulator.member)
    assert "Erased 2 messages" in response
    assert "backups" in response
    assert "no authors" in response
    await form_simulator.post_messages("said while out")
    assert await form_simulator.get_learned_texts(second_guild_channel) == []
    assert form_simulator.member.mention not in await form_simulator.run_command()
    assert form_simulator.member.mention not in await form_simulator.run_command("stats")
    await form_simulator.run_command("optin")
    await form_simulator.post_messages("said on return")
    await form_simulator.run_command("seed")
    assert await form_simulator.get_learned_texts() == [
        f"{form_simulator.member.mention} is nice",
        "said on return",
    ]


async def test_forget_is_limited_to_channel_without_all(form_simulator):
    await form_simulator.post_messages("bad thing", "good thing")
    await form_simulator.post_messages(
        "bad thing", channel=(other_channel := form_simulator.create_channel())
    )
    await form_simulator.run_command("forget", what="bad", confirm=True)
    assert (
        await form_simulator.get_learned_texts(),
        await form_simulator.get_learned_texts(other_channel),
    ) == (["good thing"], ["bad thing"])
    await form_simulator.run_command("forget", what="bad", all=True, confirm=True)
    assert await form_simulator.get_learned_texts(other_channel) == []
    assert await form_simulator.run_failing_command("forget", what="all") == "invalid_usage"


async def test_block_matches_normalized_whole_words(form_simulator):
    _, second_guild_channel, second_guild_member = form_simulator.create_second_guild()
    obfuscated_texts = ["a RUDE word", "so rüdé", "ru\u200bde indeed"]
    await form_simulator.post_messages(*obfuscated_texts, "crude oil")
    assert "Erased 3 messages" in await form_simulator.run_command(
        "block", phrase="rude", confirm=True
    )
    await form_simulator.post_messages(*obfuscated_texts)
    await form_simulator.run_command("seed")
    await form_simulator.run_command("seed", text="rude again")
    await form_simulator.post_messages(
        "rude abroad", author=second_guild_member, channel=second_guild_channel
    )
    assert (
        await form_simulator.get_learned_texts(),
        await form_simulator.get_learned_texts(second_guild_channel),
    ) == (["crude oil"], ["rude abroad"])
    await form_simulator.run_command("blocked")
    assert "- “rude”" in form_simulator.get_private_replies(form_simulator.admin)[-1].content
    public_text = form_simulator.get_public_text()
    assert "rude" not in public_text.replace("||rude||", "")
    assert "Unblocked" in await form_simulator.run_command("unblock", phrase="RUDE")
    assert await form_simulator.run_failing_command("unblock", phrase="rude") == "not_blocked"
    await form_simulator.post_messages("rude once more")
    assert "rude once more" in await form_simulator.get_learned_texts()


async def test_generation_never_forms_blocked_phrase(simulator):
    await simulator.post_messages("red fox jumps over walls", "old dog jumps into lakes")
    assert "fox jumps into" in await generate_text(simulator, 20)
    await simulator.run_command("block", phrase="fox jumps into", confirm=True)
    assert "fox jumps into" not in await generate_text(simulator, 50)


async def test_mydata_privately_exports_only_caller_messages(form_simulator):
    _, second_guild_channel, second_guild_member = form_simulator.create_second_guild()
    await form_simulator.post_messages("said at home")
    await form_simulator.post_messages(
        "said abroad", author=second_guild_member, channel=second_guild_channel
    )
    await form_simulator.post_messages("not mine", author=form_simulator.other_member)
    await form_simulator.run_command("mydata")
    [(_, file_content)] = form_simulator.get_attachments(
        form_simulator.get_private_replies(form_simulator.member)
    )
    assert [json.loads(line)["content"] for line in file_content.splitlines()] == [
        "said at home",
        "said abroad",
    ]


async def test_private_reply_is_not_posted_when_dms_are_closed(simulator):
    await simulator.post_messages(SECRET_TEXT, author=simulator.admin)
    await simulator.run_command("block", phrase="rude", confirm=True)
    dm_path = f"/channels/{simulator.admin.user.dm_channel.id}/messages"
    simulator.env.inject_error("POST", dm_path, status=403, code=50007, times=None)
    for command in ("mydata", "blocked", "export", "settings all"):
        assert (
            await simulator.send_failing_message(f"!markov {command}", simulator.admin)
            == "dm_closed"
        )
    assert simulator.get_attachments(simulator.get_bot_messages()) == []


async def test_privacy_includes_configured_policy_url(form_simulator):
    await form_simulator.restart(privacy_url="https://example.org/privacy")
    response = await form_simulator.run_command("privacy")
    assert "https://example.org/privacy" in response
    assert "`!markov optout`" in response


async def test_channel_deletion_erases_private_thread_that_was_reset_while_empty(simulator):
    thread = simulator.create_thread(other_channel := simulator.create_channel(), private=True)
    await simulator.run_command("reset", channel=thread)
    await simulator.post_messages(SECRET_TEXT, channel=thread)
    assert simulator.is_on_disk(SECRET_WORD)
    simulator.archive_thread(thread)
    simulator.backend.delete_channel(other_channel.id)
    await simulator.advance_to_next_tick()
    assert not simulator.is_on_disk(SECRET_WORD)


@pytest.mark.parametrize("is_private", [False, True])
async def test_thread_deleted_during_downtime_is_erased(simulator, is_private):
    deleted_thread, archived_thread = (
        simulator.create_thread(private=is_private),
        simulator.create_thread(private=is_private),
    )
    await simulator.post_messages(SECRET_TEXT, channel=deleted_thread)
    await simulator.post_messages("this archived thread stays", channel=archived_thread)
    simulator.archive_thread(archived_thread)
    assert simulator.is_on_disk(SECRET_WORD)
    async with simulator.simulate_downtime(40 * DAY):
        simulator.backend.delete_channel(deleted_thread.id)
    await simulator.advance_to_next_tick()
    assert not simulator.is_on_disk(SECRET_WORD)
    assert await simulator.get_learned_texts(archived_thread if is_private else None) == [
        "this archived thread stays"
    ]


@pytest.mark.parametrize("method", ["channel deletion", "guild removal"])
async def test_channel_or_guild_removal_erases_word_from_all_queries(simulator, method):
    guild, second_guild_channel, member = simulator.create_second_guild()
    await simulator.post_messages(SECRET_TEXT, author=member, channel=second_guild_channel)
    await simulator.post_messages(*SAMPLE_MESSAGES)
    model_set, query_snapshot = (
        ModelSet(guild.id, [second_guild_channel.id, simulator.general.id]),
        simulator.services.snapshots.query_snapshot,
    )

    async def probe_outputs():
        explanation = await query_snapshot(
            model_set, statistics.explain_sentence, f"the {SECRET_WORD}"
        )
        sentences = [
            await simulator.services.generation.generate_sentence(
                ChannelLocation(0), GenerationRequest(model_set)
            )
            for _ in range(500)
        ]
        return {
            "disk": simulator.is_on_disk(SECRET_WORD),
            "autocomplete": bool(
                await query_snapshot(model_set, statistics.complete_prefix, SECRET_WORD[:3], 25)
            ),
            "next": SECRET_WORD
            in str(await query_snapshot(model_set, statistics.get_successors, "the")),
            "stats": SECRET_WORD
            in str(
                await query_snapshot(
                    ModelSet(guild.id, [second_guild_channel.id]), statistics.get_model_statistics
                )
            ),
            "explain": explanation.probability > 0,
            "sentences": SECRET_WORD in str(sentences),
        }

    assert all((await probe_outputs()).values())
    if method == "channel deletion":
        simulator.backend.delete_channel(second_guild_channel.id)
    else:
        simulator.backend.remove_guild(guild.id)
        await simulator.env.settle()
        simulator.clock_offset = timedelta(days=7, minutes=1)
        await simulator.advance_to_next_tick()
    await simulator.advance_to_next_tick()
    assert not any((await probe_outputs()).values())


async def test_forget_rejects_unresolved_or_multiple_mentions(form_simulator):
    for argument in (
        f"{form_simulator.member.mention} {form_simulator.other_member.mention}",
        "@member",
    ):
        assert (
            await form_simulator.run_failing_command("forget", what=argument)
            == "unresolved_mention"
        )
