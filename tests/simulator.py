"""Test driver that connects the real bot and database to a simulated Discord (simcord)."""

import io
import json
import logging
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from datetime import timedelta
from logging.handlers import BufferingHandler
from random import Random

import discord
import simcord
from simcord.backend.models import Overwrite
from simcord.builders import ChannelHandle
from simcord.enums import ChannelType, OverwriteType
from simcord.results import ResponseMessage

from bot.app import Application
from bot.clock import Clock
from bot.commands.registry import COMMANDS
from bot.config import Config
from bot.discord_adapter.client import MarkovBot
from bot.errors import UserError
from bot.imports.file_reader import read_text
from bot.imports.progress import ProgressReporter
from bot.types import ChannelLocation
from cogs import EXTENSIONS
from cogs.maintenance import MAINTENANCE_INTERVAL_SECONDS
from tests.error_codes import record_error_codes

DAY = 86_400
SAMPLE_MESSAGES = [
    f"the {animal} {verb} near the {location} {time}"
    for animal, verb, location, time in zip(
        ["cat", "dog", "fox", "owl"] * 5,
        ["sleeps", "plays", "waits", "sings", "hides"] * 4,
        ["river", "barn", "gate"] * 7,
        ["today", "again", "tonight", "often", "alone", "early", "late"] * 3,
        strict=False,
    )
]


class _SimulatedBot(MarkovBot):
    def dispatch(self, event, /, *args):
        # simcord sets `guild_ready_timeout` to 0, so no `guild_available` event is dispatched.
        if event == "shard_ready":
            for guild in self.guilds:
                if not guild.unavailable:
                    super().dispatch("guild_available", guild)
        super().dispatch(event, *args)


class DiscordSimulator:
    """A simulated guild with one text channel, one admin and two members."""

    def __init__(self, directory, error_code_recorder):
        self.directory = directory
        self.config = Config(
            database=directory / "markov.db", burst_commands=10_000, channel_burst_commands=10_000
        )
        self.command_form = "text"
        self.clock_offset = timedelta()
        """Offset of the application clock from Discord's, to skip time without running ticks."""
        self.log = BufferingHandler(1_000_000)
        self._error_code_recorder = error_code_recorder
        self._exit_stack = AsyncExitStack()

    async def create_bot(self):
        clock = Clock(lambda: discord.utils.utcnow() + self.clock_offset)
        self.application = await self._exit_stack.enter_async_context(
            Application(self.config, Random(1), clock)
        )
        self.services = self.application.services
        self.bot = _SimulatedBot(self.application, EXTENSIONS)
        self._exit_stack.push_async_callback(self.bot.close)
        return self.bot

    async def create_guild(self, env):
        self.env, self.backend = env, env.backend
        self.guild = env.create_guild()
        await env.settle()  # No channel exists yet, so no join notice is posted.
        self.general = self.guild.create_text_channel("general")
        self.admin = self.add_member("admin", self.create_role("admins", manage_guild=True))
        self.member, self.other_member = self.add_member("member"), self.add_member("other")
        await env.settle()

    async def stop(self):
        await self._exit_stack.aclose()

    @asynccontextmanager
    async def simulate_downtime(self, seconds=60, **config_changes):
        """Stop the bot for `seconds`, and restart it with `config_changes` on exit."""
        await self.env.settle()
        await self.stop()
        self.backend.advance_clock(seconds)
        yield
        self.config = replace(self.config, **config_changes)
        self.env.requested_shard_count = self.config.shard_count or 1
        await self.env.restart_bot(await self.create_bot())

    async def restart(self, seconds=60, **config_changes):
        async with self.simulate_downtime(seconds, **config_changes):
            pass

    async def advance_to_next_tick(self):
        await self.env.advance_time(MAINTENANCE_INTERVAL_SECONDS)

    def get_log_lines(self, level=logging.WARNING):
        return [self.log.format(record) for record in self.log.buffer if record.levelno >= level]

    def take_errors(self):
        """Return the logged errors, and clear the log so that they do not fail the test."""
        errors = self.get_log_lines(logging.ERROR)
        self.log.flush()
        return errors

    def take_error_codes(self):
        """Return the `UserError` codes that were reported since the last call."""
        return self._error_code_recorder.take_codes()

    def get_unexpected_errors(self):
        """Return the logged errors, and the raised exceptions other than `UserError`."""
        causes = map(_unwrap_error, self.env.errors)
        exceptions = [cause for cause in causes if not isinstance(cause, UserError)]
        return self.get_log_lines(logging.ERROR) + exceptions

    def show_admin_commands_to_everyone(self):
        """Grant @everyone the `markov-admin` group, as the Integrations settings can."""
        group_id = int(self.backend.commands[None]["markov-admin", 1]["id"])
        self.guild.set_command_permissions(group_id, {self.guild.default_role: True})

    def create_role(self, name, **permissions):
        return self.guild.create_role(name, permissions=discord.Permissions(**permissions))

    def add_member(self, name, *roles):
        return self.guild.add_member(self.env.create_user(name), roles=roles)

    def create_channel(self, name="lounge", **options):
        return self.guild.create_text_channel(name, **options)

    def create_hidden_channel(self, name="staff", *readers, **options):
        """Create a channel that only the admin, the bot and `readers` can view."""
        channel = self.create_channel(name, **options)
        self.set_overwrite(channel, self.guild.default_role, view_channel=False)
        for user in (self.admin, self.backend.bot_user, *readers):
            self.set_overwrite(channel, user, view_channel=True)
        return channel

    def get_public_text(self):
        """Return the text of the bot's non-ephemeral messages in `general`."""
        return "\n".join(
            message.content for message in self.get_bot_messages() if not message.is_ephemeral
        )

    def create_thread(self, parent=None, *, private=False):
        """Create a thread or forum post in `parent`, and add the members and the bot to it."""
        channel_type = ChannelType.PRIVATE_THREAD if private else ChannelType.PUBLIC_THREAD
        parent = parent or self.general
        thread = self.backend.create_thread(parent.id, "topic", self.member.id, type=channel_type)
        for user in (self.admin, self.other_member, self.backend.bot_user):
            self.backend.add_thread_member(thread.id, user.id)
        return ChannelHandle(self.env, self.guild, thread)

    def archive_thread(self, thread):
        self.backend.edit_channel(thread.id, {}, thread_metadata={"archived": True})

    def create_second_guild(self, **options):
        """Create a guild, and return it, its text channel and `member`'s membership in it."""
        guild = self.env.create_guild("Second", **options)
        return guild, guild.create_text_channel("lobby"), guild.add_member(self.member.user)

    def set_overwrite(self, channel, target, **permissions):
        """Set the permission overwrite of `target`, a role or a member, in `channel`."""
        allow, deny = discord.PermissionOverwrite(**permissions).pair()
        is_role = target.id in self.backend.guilds[channel.guild.id].roles
        overwrite_type = OverwriteType.ROLE if is_role else OverwriteType.MEMBER
        self.backend.set_overwrite(
            channel.id, Overwrite(target.id, overwrite_type, allow.value, deny.value)
        )

    def add_history(self, *texts, author=None, channel=None, broadcast=False):
        """Add `texts` to the history of `channel`. Emit gateway events only if `broadcast`."""
        channel_id, author_id = (channel or self.general).id, (author or self.member).id
        return [
            self.backend.create_message(channel_id, author_id, text, broadcast=broadcast)
            for text in texts
        ]

    async def post_messages(self, *texts, author=None, channel=None):
        await self.env.settle()
        messages = self.add_history(*texts, author=author, channel=channel, broadcast=True)
        await self.env.settle()
        return messages

    async def send_message(self, text, author=None, channel=None, **options):
        """Send `text` to `channel`, and return the text of the bot's responses there."""
        channel = channel or self.general
        await self.env.settle()
        message = await (author or self.member).send(channel, text, **options)
        return self.get_bot_text(channel, message.id)

    async def run_command(self, name="say", /, author=None, channel=None, **options):
        """Run command `name` in `command_form`, and return the text of the bot's responses.

        `author` defaults to `admin` for a restricted command, and otherwise to `member`. The
        option `source` is passed as the command's `channel` option.
        """
        is_restricted = COMMANDS[name].is_restricted
        author = author or (self.admin if is_restricted else self.member)
        channel = channel or self.general
        if self.command_form == "text":
            files = [options.pop("file")] if "file" in options else []
            arguments = [_format_text_argument(*option) for option in options.items()]
            command = " ".join(["!markov", *[name] * (name != "say"), *arguments])
            return await self.send_message(command, author, channel, attachments=files)
        if "source" in options:
            options["channel"] = options.pop("source")
        await self.env.settle()
        after_id = self.backend.snowflake()
        result = await author.slash(channel, f"markov{'-admin' * is_restricted} {name}", **options)
        assert result.acknowledged
        return self.get_bot_text(channel, after_id)

    async def run_failing_command(self, *args, **options):
        """Call `run_command`, assert that it responds with one error, and return its code."""
        return await self._capture_error_code(self.run_command(*args, **options))

    async def send_failing_message(self, *args, **options):
        """Call `send_message`, assert that the bot responds with one error, and return its code."""
        return await self._capture_error_code(self.send_message(*args, **options))

    async def _capture_error_code(self, request):
        self.take_error_codes()
        response = await request
        error_codes = self.take_error_codes()
        assert response, error_codes
        assert len(error_codes) == 1, (error_codes, response)
        return error_codes[0]

    async def press_button(self, label, author=None, channel=None):
        """Press `label` on the latest prompt, and return the bot's text from that prompt on."""
        channel = channel or self.general
        prompt = [message for message in self.get_bot_messages(channel) if message.components][-1]
        await (author or self.admin).click(ResponseMessage(self.env, prompt), label=label)
        return self.get_bot_text(channel, prompt.id - 1)

    def get_bot_messages(self, channel=None, after=0):
        """Return the bot's messages in `channel` whose id is greater than `after`."""
        messages = self.backend.messages[(channel or self.general).id].values()
        return [
            message
            for message in messages
            if message.id > after and message.author_id == self.backend.bot_user.id
        ]

    def get_bot_text(self, channel=None, after=0):
        return "\n".join(message.content for message in self.get_bot_messages(channel, after))

    def get_private_replies(self, member):
        """Return the bot's DMs to `member`, or its ephemeral messages in the slash form."""
        if self.command_form == "text":
            assert not any(message.attachments for message in self.get_bot_messages())
            return self.get_bot_messages(member.user.dm_channel)
        return [
            message
            for message in self.get_bot_messages()
            if message.is_ephemeral and message.visible_to(member.id)
        ]

    def get_attachments(self, messages):
        files = [file for message in messages for file in message.attachments]
        return [(file["filename"], self.backend.cdn.get(file["url"])) for file in files]

    async def get_learned_texts(self, channel=None):
        """Return the sorted message texts in the model of `channel`."""
        await self.env.settle()
        await self.services.models.export_messages(
            ChannelLocation((channel or self.general).id), output := io.BytesIO()
        )
        return sorted(json.loads(line)["content"] for line in output.getvalue().splitlines())

    def is_on_disk(self, word):
        return any(word.encode() in file.read_bytes() for file in self.directory.iterdir())

    async def import_as_operator(self, channel, *lines):
        """Import `lines` through a second `Application` without guild data, as the CLI does."""
        async with Application(self.config, clock=Clock(self.env.now)) as application:
            batch_stream = read_text(
                "\n".join(lines), application.services.ingestion.command_pattern
            )
            await application.imports.import_files(
                await application.services.models.locate_channel(channel.id),
                batch_stream,
                ProgressReporter(),
            )


@asynccontextmanager
async def start_simulator(directory):
    """Yield a running `DiscordSimulator`. On exit, assert that it had no unexpected error."""
    with record_error_codes() as error_code_recorder:
        simulator = DiscordSimulator(directory, error_code_recorder)
        env = simcord.Env(await simulator.create_bot(), shard_count=1, settle_timeout=20)
        logging.getLogger().addHandler(simulator.log)
        try:
            await env.start()
            await simulator.create_guild(env)
            yield simulator
        finally:
            await simulator.stop()
            await env.shutdown()
            logging.getLogger().removeHandler(simulator.log)
    assert not simulator.get_unexpected_errors()


def _unwrap_error(error):
    """Return the original exception inside discord.py's wrapper exceptions."""
    return _unwrap_error(error.original) if hasattr(error, "original") else error


def _format_text_argument(option, value):
    if value is True:
        return option
    if option in ("text", "without"):
        return f"{option} {value}"
    return getattr(value, "mention", str(value))
