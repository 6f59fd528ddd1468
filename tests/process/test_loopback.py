"""The loopback server and the launcher."""

import asyncio
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as UnrelatedServer

from loopback import ADMIN_ID, MEMBER_ID, BotProcess, LoopbackDiscord


async def test_loopback_supports_commands_autocomplete_files_and_dms(tmp_path):
    async with (
        LoopbackDiscord(guild_count=2, shard_count=2) as discord,
        BotProcess(discord, tmp_path) as bot,
    ):
        source, destination = discord.channels
        discord.post_message(source, "the cat sat on the mat")
        assert "cat" in (await discord.send_command(source, "!markov cat")).content
        reply = await discord.send_slash_command(source, "markov next", word="cat")
        assert "sat" in reply.content
        completions = await discord.send_slash_command(
            source, "markov next", focused_option="word", word="ca"
        )
        assert [choice["value"] for choice in completions.payload["choices"]] == ["cat"]
        export = await discord.send_slash_command(source, "markov-admin export")

        await discord.send_command(destination, "!markov seed", files=export.files)
        await discord.wait_for_reply(destination.id, containing="Seed done")
        assert bot.count_messages() == 2
        await discord.send_command(destination, "!markov export")
        assert b"the cat sat" in b"".join((await discord.wait_for_reply(ADMIN_ID)).files.values())
    assert not discord.unknown_routes
    assert not bot.get_log_lines("ERROR")


@pytest.mark.parametrize("deferral_delay_seconds", [0, 60], ids=["deferred", "immediate"])
async def test_why_finds_sentence_of_slash_command(discord, tmp_path, deferral_delay_seconds):
    channel = discord.channels[0]
    constants = {"bot.discord_adapter.responders.DEFERRAL_DELAY_SECONDS": deferral_delay_seconds}
    async with BotProcess(discord, tmp_path, constants=constants) as bot:
        discord.post_message(channel, "the cat sat on the mat")
        await discord.send_slash_command(channel, "markov-mod why")
        await discord.send_slash_command(channel, "markov say", MEMBER_ID)
        # The bot records the sentence after the HTTP response; this round trip orders the two.
        await discord.send_command(channel, "!markov stats")
        await discord.send_command(channel, "!markov why")
    assert bot.get_error_codes() == ["sentence_not_found"]
    assert "the cat sat on the mat" in (await discord.wait_for_reply(ADMIN_ID)).content


async def test_idle_client_replies_only_to_ping(tmp_path):
    async with LoopbackDiscord() as discord, BotProcess(discord, tmp_path, is_idle_client=True):
        [channel] = discord.channels
        commands = discord.encode_messages([(channel, "!markov", ADMIN_ID)] * 1000)
        discord.post_encoded_messages(commands)
        assert (await discord.send_command(channel, "ping")).content == "pong"
    assert len(discord.responses) == 1


async def test_launcher_exits_without_loopback_server(pytestconfig):
    async with UnrelatedServer(web.Application()) as server:
        for options, expected_error in (([], b"--port"), ([f"--port={server.port}"], b"Refusing")):
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "loopback.launcher", *options, "--", "run"),
                stderr=asyncio.subprocess.PIPE,
                cwd=pytestconfig.rootpath,
            )
            _, stderr = await process.communicate()
            assert process.returncode and expected_error in stderr
