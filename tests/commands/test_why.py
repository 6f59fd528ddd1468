"""The `why` command, which traces a sentence to its requester and sources."""

from datetime import timedelta

import pytest
from simcord.results import ResponseMessage

from bot.services.snapshot import ModelSet
from bot.storage import messages, models
from bot.types import ChannelLocation
from tests.discord_adapter.test_buttons import remove_roles
from tests.simulator import SAMPLE_MESSAGES

SOURCE_TEXTS = (
    "you are a total dingus and nobody likes soup",
    "my aunt is a total dingus when it rains",
)


@pytest.fixture
def moderator(simulator):
    simulator.show_admin_commands_to_everyone()
    simulator.set_overwrite(simulator.general, simulator.other_member, manage_messages=True)
    return simulator.other_member


async def post_sentence(simulator):
    """Return a sentence that `simulator.admin` requested, and its two source messages."""
    sources = await simulator.post_messages(*SOURCE_TEXTS)
    await simulator.post_messages(*SAMPLE_MESSAGES)
    assert "dingus" in await simulator.run_command("about", author=simulator.admin, words="dingus")
    return simulator.get_bot_messages()[-1], sources


async def open_trace(simulator, moderator, **options):
    await simulator.run_command("why", author=moderator, **options)
    return get_trace(simulator, moderator)


def get_trace(simulator, moderator):
    return ResponseMessage(simulator.env, simulator.get_private_replies(moderator)[-1])


def get_menu_options(trace):
    components = [component for row in trace.components for component in row["components"]]
    return [option for component in components for option in component.get("options", ())]


def get_actor(moderator, trace):
    return moderator if trace.ephemeral else moderator.user  # A non-ephemeral trace is a DM.


async def select_sources(moderator, trace, text=""):
    """Select the sources on the current page whose label contains `text`."""
    values = [option["value"] for option in get_menu_options(trace) if text in option["label"]]
    await get_actor(moderator, trace).select(trace, values)


async def press_button(moderator, trace, label):
    await get_actor(moderator, trace).click(trace, label=label)


def is_posted(simulator, sentence):
    return sentence.id in simulator.backend.messages[sentence.channel_id]


@pytest.mark.parametrize("lookup", ["last", "last after restart", "reply", "menu", "link"])
async def test_why_traces_forgets_and_deletes(form_simulator, moderator, lookup):
    simulator = form_simulator
    sentence, sources = await post_sentence(simulator)
    await simulator.run_command("stats")
    if "last" not in lookup:
        await simulator.run_command("about", words="river")
    if "restart" in lookup:
        await simulator.restart()
    sentence_handle = ResponseMessage(simulator.env, sentence)
    if lookup == "reply":
        simulator.command_form = "text"
        await simulator.send_message("!markov why", moderator, reply_to=sentence_handle)
    elif lookup == "menu":
        simulator.command_form = "slash"
        await moderator.context_menu(simulator.general, "Where is this from?", sentence_handle)
    else:
        link = f"https://discord.com/channels/{simulator.guild.id}/{simulator.general.id}/{sentence.id}"
        await simulator.run_command(
            "why", author=moderator, **({"message": link} if lookup == "link" else {})
        )
    trace = get_trace(simulator, moderator)
    assert trace.content.startswith(f"{simulator.admin.mention} asked")
    for source in sources:
        assert f"/{source.id} by {simulator.member.mention}\n> {source.content}" in trace.content
    assert "discord.com" not in simulator.get_public_text()
    await select_sources(moderator, trace)
    await press_button(moderator, trace, "Forget and delete")
    assert not is_posted(simulator, sentence)
    await simulator.run_command("seed")
    await simulator.restart()
    assert await simulator.get_learned_texts() == sorted(SAMPLE_MESSAGES)


@pytest.mark.parametrize("label", ["Forget selected", "Delete sentence", "Cancel"])
async def test_why_applies_only_pressed_action_to_selection(form_simulator, moderator, label):
    sentence, _ = await post_sentence(form_simulator)
    trace = await open_trace(form_simulator, moderator)
    await select_sources(moderator, trace)
    await select_sources(moderator, trace, "soup")
    await press_button(moderator, trace, label)
    expected_texts = SOURCE_TEXTS[1:] if label == "Forget selected" else SOURCE_TEXTS
    assert await form_simulator.get_learned_texts() == sorted([*SAMPLE_MESSAGES, *expected_texts])
    assert is_posted(form_simulator, sentence) == (label != "Delete sentence")


async def test_why_forgets_nothing_without_a_selection(simulator, moderator):
    await post_sentence(simulator)
    await press_button(moderator, await open_trace(simulator, moderator), "Forget selected")
    assert await simulator.get_learned_texts() == sorted([*SAMPLE_MESSAGES, *SOURCE_TEXTS])
    assert "selected no message" in get_trace(simulator, moderator).content


@pytest.mark.parametrize("is_by_id", [False, True])
async def test_why_traces_a_deleted_sentence(simulator, moderator, is_by_id):
    sentence, _ = await post_sentence(simulator)
    await moderator.delete(ResponseMessage(simulator.env, sentence))
    trace = await open_trace(simulator, moderator, **({"message": sentence.id} if is_by_id else {}))
    await select_sources(moderator, trace)
    await press_button(moderator, trace, "Forget and delete")
    assert await simulator.get_learned_texts() == sorted(SAMPLE_MESSAGES)
    assert "forgot 2 messages" in get_trace(simulator, moderator).content


async def test_why_omits_messages_that_only_share_the_text(simulator, moderator):
    sentence, sources = await post_sentence(simulator)
    [repetition] = await simulator.post_messages(
        sentence.content, author=simulator.add_member("bystander")
    )
    trace = await open_trace(simulator, moderator)
    assert str(sources[0].id) in trace.content
    assert str(repetition.id) not in trace.content


async def test_why_only_counts_erased_sources(simulator, moderator):
    _, (retained_source, erased_source) = await post_sentence(simulator)
    await simulator.run_command("forget", what="aunt", confirm=True)
    trace = await open_trace(simulator, moderator)
    assert "Erased since: 1" in trace.content
    assert str(retained_source.id) in trace.content
    assert str(erased_source.id) not in trace.content
    assert "aunt" not in trace.content


async def test_why_names_no_requester_for_unsolicited_reply(simulator, moderator):
    await simulator.post_messages(*SAMPLE_MESSAGES)
    await simulator.run_command("set", name="chance", value="100")
    assert await simulator.send_message("where is the cat", simulator.admin)
    trace = await open_trace(simulator, moderator)
    assert "unasked" in trace.content
    assert simulator.admin.mention not in trace.content


async def test_why_identifies_imported_source(simulator, moderator):
    await simulator.run_command("seed", text="a rare line")
    await simulator.run_command()
    trace = await open_trace(simulator, moderator)
    assert "a seeded file" in trace.content
    await select_sources(moderator, trace)
    await press_button(moderator, trace, "Forget selected")
    assert await simulator.get_learned_texts() == []


async def test_why_offers_no_source_outside_the_moderated_channels(simulator, moderator):
    await simulator.post_messages(
        *SOURCE_TEXTS, channel=(other_channel := simulator.create_channel())
    )
    await simulator.run_command("from", channels=other_channel.mention)
    sentence = simulator.get_bot_messages()[-1]
    trace = await open_trace(simulator, moderator)
    assert "you cannot erase there" in trace.content
    assert not get_menu_options(trace)
    await press_button(moderator, trace, "Delete sentence")
    assert len(await simulator.get_learned_texts(other_channel)) == 2
    assert not is_posted(simulator, sentence)


@pytest.mark.parametrize("permission", ["view_channel", "read_message_history"])
async def test_why_only_counts_sources_in_an_unreadable_channel(simulator, moderator, permission):
    [source] = await simulator.post_messages(
        SOURCE_TEXTS[0], channel=(other_channel := simulator.create_channel())
    )
    await simulator.run_command("from", channels=other_channel.mention)
    assert "soup" in (await open_trace(simulator, moderator)).content
    simulator.set_overwrite(other_channel, moderator, **{permission: False})
    content = (await open_trace(simulator, moderator)).content
    assert "cannot read: 1" in content
    assert not any(str(detail) in content for detail in ("soup", source.id, other_channel.id))


@pytest.mark.parametrize(
    ("permissions", "is_traceable"),
    [
        ({"manage_messages": True}, True),
        ({}, False),
        ({"manage_messages": True, "read_message_history": False}, False),
        ({"manage_messages": True, "view_channel": False}, False),
    ],
)
async def test_why_in_other_channel_requires_its_permissions(
    simulator, moderator, permissions, is_traceable
):
    await simulator.post_messages(
        *SOURCE_TEXTS, channel=(other_channel := simulator.create_channel())
    )
    await simulator.run_command(channel=other_channel)
    sentence = simulator.get_bot_messages(other_channel)[-1]
    simulator.set_overwrite(other_channel, moderator, **permissions)
    response = await simulator.run_command("why", author=moderator, message=sentence.id)
    if is_traceable:
        await press_button(moderator, get_trace(simulator, moderator), "Delete sentence")
        assert not is_posted(simulator, sentence)
    else:
        assert response == await simulator.run_command("why", author=moderator, message=1)
        assert response
        assert simulator.take_error_codes() == ["sentence_not_found"] * 2


async def test_why_rejects_sentence_of_other_guild(simulator):
    _, second_guild_channel, second_guild_member = simulator.create_second_guild()
    await simulator.post_messages(
        *SOURCE_TEXTS, author=second_guild_member, channel=second_guild_channel
    )
    assert "dingus" in await simulator.run_command(
        author=second_guild_member, channel=second_guild_channel
    )
    assert (
        await simulator.run_failing_command(
            "why", message=simulator.get_bot_messages(second_guild_channel)[-1].id
        )
        == "sentence_not_found"
    )


@pytest.mark.parametrize("is_private", [False, True])
async def test_why_traces_sentence_in_thread(simulator, moderator, is_private):
    thread = simulator.create_thread(private=is_private)
    await simulator.post_messages(SOURCE_TEXTS[0], channel=thread)
    await simulator.run_command(channel=thread)
    sentence = simulator.get_bot_messages(thread)[-1]
    trace = await open_trace(simulator, moderator, channel=thread)
    await select_sources(moderator, trace)
    await press_button(moderator, trace, "Forget and delete")
    assert await simulator.get_learned_texts(thread if is_private else None) == []
    assert not is_posted(simulator, sentence)


async def test_why_requires_sentence_within_retention_period(simulator, moderator):
    assert await simulator.run_failing_command("why", author=moderator) == "sentence_not_found"
    await post_sentence(simulator)
    member_message = await simulator.member.send(simulator.general, "not the bot")
    assert (
        await simulator.send_failing_message("!markov why", moderator, reply_to=member_message)
        == "sentence_not_found"
    )
    simulator.clock_offset += timedelta(days=29)
    assert "dingus" in (await open_trace(simulator, moderator)).content
    simulator.clock_offset += timedelta(days=2)
    assert await simulator.run_failing_command("why", author=moderator) == "sentence_not_found"


@pytest.mark.parametrize("change", ["demoted", "left", "blocked"])
async def test_dm_button_rechecks_member_permissions(simulator, change):
    moderator = simulator.add_member(
        "moderator", simulator.create_role("moderators", manage_messages=True)
    )
    sentence, _ = await post_sentence(simulator)
    trace = await open_trace(simulator, moderator)
    await select_sources(moderator, trace)
    if change == "demoted":
        remove_roles(simulator, moderator)
    elif change == "left":
        simulator.guild.remove_member(moderator)
    else:
        await simulator.run_command("block", phrase=moderator.mention, confirm=True)
    await press_button(moderator, trace, "Forget and delete")
    assert "no longer have" in trace.content
    assert is_posted(simulator, sentence)
    assert await simulator.get_learned_texts() == sorted([*SAMPLE_MESSAGES, *SOURCE_TEXTS])


async def test_why_paginates_sources_and_keeps_the_selection(form_simulator, moderator):
    texts = [f"source {'x' * length} {'a_b ' * (length % 3 * 30)}end" for length in range(1, 41)]
    await form_simulator.post_messages(*texts)
    channel = ChannelLocation(form_simulator.general.id, form_simulator.guild.id)

    def get_origins(snapshot):
        chunks = messages.iter_document_id_ranges(
            snapshot.connection, models.get_model_ids(snapshot.connection, channel)
        )
        return messages.get_origins(
            snapshot.connection, [document_id for chunk in chunks for document_id in chunk]
        )

    origins = await form_simulator.services.snapshots.query_snapshot(
        ModelSet(channel.guild_id, [channel.id]), get_origins
    )
    form_simulator.services.sentence_log.record_sentence(
        channel, form_simulator.backend.snowflake(), 1, origins
    )
    trace = await open_trace(form_simulator, moderator)
    listed_values, page_count = [], 0
    while not (page_count and "Page 1 of" in trace.content):
        assert f"Page {page_count + 1} of" in trace.content
        assert len(trace.content) <= 2000
        values = [option["value"] for option in get_menu_options(trace)]
        await get_actor(moderator, trace).select(trace, values[1:])
        await press_button(moderator, trace, "Next")
        listed_values += values
        page_count += 1
    assert len(set(listed_values)) == len(texts)
    assert [option["default"] for option in get_menu_options(trace)][:2] == [False, True]
    await press_button(moderator, trace, "Forget selected")
    assert len(await form_simulator.get_learned_texts()) == page_count


async def test_manage_messages_permits_forget_and_mute_only_in_its_channel(
    form_simulator, moderator
):
    await form_simulator.post_messages("a rude word")
    assert "Erased 1 " in await form_simulator.run_command(
        "forget", author=moderator, what="rude", confirm=True
    )
    assert "Muted here" in await form_simulator.run_command("mute", author=moderator)
    assert "Unmuted here" in await form_simulator.run_command("unmute", author=moderator)
    assert (
        await form_simulator.run_failing_command("forget", author=moderator, what="rude", all=True)
        == "missing_manage_server"
    )
    assert (
        await form_simulator.run_failing_command(
            "mute", author=moderator, channel=form_simulator.create_channel()
        )
        == "missing_permission"
    )
    assert (
        await form_simulator.run_failing_command("reset", author=moderator) == "missing_permission"
    )
    await form_simulator.run_command("mute", all=True)
    assert await form_simulator.run_failing_command("unmute", author=moderator) == "guild_muted"
