"""`markov-bot chat`: a REPL that ingests input lines and runs text commands."""

import asyncio
import re
import sys
import tempfile
import uuid
from contextlib import ExitStack
from dataclasses import replace
from importlib import resources
from pathlib import Path

from bot.app import Application
from bot.cli.advice import format_error_with_advice
from bot.cli.options import CliOptions
from bot.cli.terminal import create_terminal_context, print_diagnostic
from bot.commands import router
from bot.errors import UserError, log_user_error
from bot.imports.file_reader import read_text
from bot.imports.progress import ImportProgress, ProgressReporter
from bot.types import ChannelLocation

_MENTION_PATTERN = re.compile(r"@(markov\b)?", re.IGNORECASE)


class _ErrorOnlyReporter(ProgressReporter):
    async def finish_progress(self, progress: ImportProgress) -> None:
        if progress.error:
            print_diagnostic(progress.error)


def run_chat(cli_options: CliOptions, *, is_demo: bool) -> None:
    """Process standard input until EOF. `is_demo` uses a temporary database with sample text."""
    config = cli_options.config
    # The event loop is stopped during `input`, so that Ctrl+C and Ctrl+D raise there.
    with ExitStack() as stack, asyncio.Runner() as runner:
        if is_demo:
            directory = stack.enter_context(tempfile.TemporaryDirectory())
            config = replace(config, database=Path(directory, "demo.db"), key="")
        application = runner.run(Application(config).__aenter__())
        try:
            channel = runner.run(application.services.models.locate_channel(cli_options.channel_id))
            print_diagnostic(
                f"Type lines to teach me, {config.command_prefix} for a sentence, "
                "or @ to talk to me."
            )
            if is_demo:
                sample_text = resources.files(__package__).joinpath("demo.txt").read_text("utf-8")
                runner.run(_handle_input(application, channel, sample_text))
                runner.run(_handle_input(application, channel, config.command_prefix))
            while True:
                line = input("> " if sys.stdin.isatty() else "").strip()
                runner.run(_handle_input(application, channel, line))
        except EOFError, KeyboardInterrupt:
            pass
        finally:
            runner.run(application.__aexit__())


async def _handle_input(application: Application, channel: ChannelLocation, text: str) -> None:
    """Reply to `text` if it is a mention, run it if it is a command, and ingest it otherwise."""
    services = application.services
    context = create_terminal_context(application, channel)
    context.is_text_command = True
    try:
        await services.settings.refresh()
        if mention := _MENTION_PATTERN.match(text):
            await router.dispatch_reply(context, text[mention.end() :], is_addressed=True)
        elif (command_text := router.strip_command_prefix(context.command_prefix, text)) is None:
            batch_stream = read_text(text, services.ingestion.command_pattern, uuid.uuid4().hex)
            await application.imports.import_files(channel, batch_stream, _ErrorOnlyReporter())
        else:
            await router.dispatch_command(context, router.parse_command(command_text))
        if services.erasure.is_removing:
            await services.erasure.wait_for_removal()
    except UserError as error:
        log_user_error(error)
        print_diagnostic(format_error_with_advice(error))
