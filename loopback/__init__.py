"""A fake Discord server on 127.0.0.1, and the real bot as a child process that connects to it.

async with LoopbackDiscord() as discord, BotProcess(discord, data_directory):
    [channel] = discord.channels
    discord.post_message(channel, "the cat sat on the mat")
    print((await discord.send_command(channel, "!markov")).content)
"""

from loopback.process import BotProcess, run_cli, wait_until
from loopback.server import LoopbackDiscord, RecordedResponse
from loopback.state import ADMIN_ID, MEMBER_ID, TOKEN, LoopbackChannel, LoopbackMessage

__all__ = [
    "ADMIN_ID",
    "MEMBER_ID",
    "TOKEN",
    "BotProcess",
    "LoopbackChannel",
    "LoopbackDiscord",
    "LoopbackMessage",
    "RecordedResponse",
    "run_cli",
    "wait_until",
]
