"""Which messages are ingested, and into which model."""

import re

import pytest
from simcord.backend import serializers
from simcord.enums import MessageType

from tests.simulator import SAMPLE_MESSAGES


async def test_command_sees_immediately_preceding_message(simulator):
    simulator.add_history("pelicans fly south", "!markov", broadcast=True)
    await simulator.env.settle()
    assert simulator.get_bot_text().startswith("pelicans fly south\n-# Still learning")


async def test_models_are_isolated_between_channels_and_guilds(form_simulator):
    lounge, (_, lobby, second_guild_member) = (
        form_simulator.create_channel(),
        form_simulator.create_second_guild(),
    )
    locations_by_word = {
        "apples": (form_simulator.general, None),
        "boats": (lounge, None),
        "cows": (lobby, second_guild_member),
    }
    for word, (channel, author) in locations_by_word.items():
        await form_simulator.post_messages(f"{word} are here", author=author, channel=channel)
    for word, (channel, author) in locations_by_word.items():
        assert (await form_simulator.run_command(author=author, channel=channel)).startswith(
            f"{word} are here"
        )
        for other_word in locations_by_word.keys() - {word}:
            await form_simulator.run_command(
                "about", author=author, channel=channel, words=other_word
            )
            assert form_simulator.take_error_codes() == ["unknown_word"]


async def test_only_public_thread_shares_parent_model(form_simulator):
    public_thread, private_thread = (
        form_simulator.create_thread(),
        form_simulator.create_thread(private=True),
    )
    await form_simulator.post_messages("said in the open", channel=public_thread)
    await form_simulator.post_messages("told as a secret", channel=private_thread)
    assert await form_simulator.get_learned_texts() == ["said in the open"]
    assert await form_simulator.get_learned_texts(private_thread) == ["told as a secret"]
    assert "said in the open" in await form_simulator.run_command(channel=public_thread)
    assert "told as a secret" in await form_simulator.run_command(channel=private_thread)


async def test_forum_posts_share_forum_model(form_simulator):
    forum = form_simulator.guild.create_forum_channel("forum")
    await form_simulator.post_messages(
        "asked in one post", channel=form_simulator.create_thread(forum)
    )
    assert "asked in one post" in await form_simulator.run_command(
        channel=form_simulator.create_thread(forum)
    )
    assert await form_simulator.get_learned_texts(forum) == ["asked in one post"]


async def test_voice_channel_has_own_model(form_simulator):
    voice = form_simulator.guild.create_voice_channel("voice")
    await form_simulator.post_messages("can you hear me", channel=voice)
    assert "can you hear me" in await form_simulator.run_command(channel=voice)
    assert await form_simulator.get_learned_texts() == []


@pytest.mark.parametrize("is_private", [False, True])
async def test_thread_inherits_parent_settings(simulator, is_private):
    thread = simulator.create_thread(private=is_private)
    await simulator.run_command("off")
    await simulator.post_messages("not for learning", channel=thread)
    assert await simulator.get_learned_texts() == await simulator.get_learned_texts(thread) == []
    assert simulator.general.mention in await simulator.run_command("on", channel=thread)
    await simulator.post_messages("back again")
    assert await simulator.get_learned_texts() == ["back again"]


async def test_only_member_chat_is_ingested(simulator):
    bot_member = simulator.guild.add_member(simulator.env.create_user("robot", bot=True))
    await simulator.post_messages("to be forwarded", channel=simulator.create_channel())
    await simulator.post_messages("beep boop", author=bot_member)
    await simulator.guild.create_webhook(simulator.general).send("through a hook")
    simulator.create_thread()
    await simulator.member.forward(
        simulator.guild.channels["lounge"].last_message, simulator.general
    )
    await simulator.post_messages(
        "?play song", "!markov stats", f"<@{simulator.bot.user.id}> hello"
    )
    await simulator.member.send(
        simulator.general, "a reply", reply_to=simulator.general.last_message
    )
    await simulator.member.send_dm("quokkazine")
    await simulator.post_messages("!!! wow", "...ok", "$5 each")
    assert await simulator.get_learned_texts() == ["!!!\nwow", "$5 each", "...ok"]
    assert not simulator.is_on_disk("quokkazine")


async def test_system_message_is_not_parsed_as_command(simulator):
    [message] = simulator.add_history("!markov help")
    payload = serializers.message_payload(simulator.backend, message)
    simulator.backend.emit("MESSAGE_CREATE", payload | {"type": MessageType.THREAD_CREATED})
    await simulator.env.settle()
    assert simulator.get_bot_text() == ""
    simulator.backend.emit("MESSAGE_CREATE", payload)
    await simulator.env.settle()
    assert simulator.get_bot_text()


async def test_command_prefixes_are_configurable(simulator):
    await simulator.restart(prefix="m!", other_prefixes=("%",))
    await simulator.post_messages("%skip this", "?play song")
    assert await simulator.get_learned_texts() == ["?play song"]
    assert "1 message" in await simulator.send_message("M!Markov stats")


async def test_line_break_ends_sentence(simulator):
    await simulator.post_messages("first line\nsecond line")
    assert "(2) [end of sentence]" in await simulator.run_command("next", word="line")


async def test_edit_replaces_text_and_pin_is_ignored(simulator):
    message = await simulator.member.send(simulator.general, "the old text")
    await simulator.member.edit(message, "the new text")
    await simulator.guild.add_member(
        simulator.env.create_user("pinner"),
        roles=[simulator.create_role("all", administrator=True)],
    ).set_pinned(message, True)
    assert await simulator.get_learned_texts() == ["the new text"]
    await simulator.env.advance_time(1)
    await simulator.member.edit(message, "?play song")
    assert await simulator.get_learned_texts() == []


async def test_edit_of_unknown_message_is_not_ingested(simulator):
    simulator.add_history("from before")
    await simulator.member.edit(simulator.general.last_message, "edited later")
    known_message = await simulator.member.send(simulator.general, "the old text")
    await simulator.member.edit(known_message, "the new text")
    assert await simulator.get_learned_texts() == ["the new text"]


async def test_edit_only_erases_when_learning_is_off(simulator):
    message = await simulator.member.send(simulator.general, "the old text")
    assert await simulator.get_learned_texts() == ["the old text"]
    await simulator.run_command("off")
    await simulator.member.edit(message, "the new text")
    assert await simulator.get_learned_texts() == []


async def test_single_and_bulk_deletes_erase_messages(simulator):
    messages = await simulator.post_messages(*SAMPLE_MESSAGES[:5])
    simulator.backend.delete_message(simulator.general.id, messages[0].id)
    simulator.backend.bulk_delete_messages(
        simulator.general.id, [message.id for message in messages[1:4]]
    )
    assert await simulator.get_learned_texts() == [SAMPLE_MESSAGES[4]]


async def test_only_enabled_channels_ingest_without_learn_by_default(simulator):
    await simulator.restart(learn_by_default=False)
    await simulator.post_messages("too early")
    await simulator.run_command("on")
    await simulator.post_messages("in time")
    await simulator.post_messages("elsewhere", channel=(lounge := simulator.create_channel()))
    assert (await simulator.get_learned_texts(), await simulator.get_learned_texts(lounge)) == (
        ["in time"],
        [],
    )


async def test_pii_is_not_ingested(simulator):
    await simulator.post_messages(
        "my card is 4111 1111 1111 1111 okay", "join discord.**gg**/abcdef today", "control message"
    )
    assert "control message" in await simulator.get_learned_texts()
    assert simulator.is_on_disk("control")
    assert not re.search("4111|abcdef", str(await simulator.get_learned_texts()))
    assert not (simulator.is_on_disk("4111") or simulator.is_on_disk("abcdef"))
