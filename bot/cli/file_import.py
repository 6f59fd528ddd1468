"""`markov-bot seed` and its `--dry-run` mode."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import aclosing
from itertools import islice

from bot.cli import terminal
from bot.cli.options import CliOptions
from bot.commands.formatting import format_message_count
from bot.commands.imports import read_attachments
from bot.imports.reader_process import FileSummary
from bot.text.postprocessing import compile_command_pattern

_MAX_PREVIEW_MESSAGES = 10


@terminal.exit_on_signals()
def import_files(cli_options: CliOptions, file_names: Sequence[str]) -> None:
    """Import `file_names` into the model that `--channel` selects."""
    attachments = [terminal.create_attachment(file_name) for file_name in file_names]

    async def run_import(context: terminal.TerminalContext) -> None:
        imports, ingestion = context.application.imports, context.services.ingestion
        imports.dedicate_process()
        batch_stream = read_attachments(
            attachments, None, ingestion.command_pattern, ingestion.guild_quota
        )
        reporter = context.responder.create_progress_reporter()
        await imports.import_files(context.channel, batch_stream, reporter)

    terminal.run_with_context(cli_options, run_import, allow_create=True)


@terminal.exit_on_signals()
def preview_files(cli_options: CliOptions, file_names: Sequence[str]) -> None:
    """Print the detected format and first messages of each file, without opening a database."""
    command_pattern = compile_command_pattern(cli_options.config.bot_prefixes)
    max_messages = cli_options.config.max_messages_per_server

    async def read_preview(file_name: str) -> tuple[FileSummary, list[str]]:
        attachments = [terminal.create_attachment(file_name)]
        batch_stream = read_attachments(attachments, None, command_pattern, max_messages)
        texts: list[str] = []
        async with aclosing(batch_stream):
            summary = await anext(batch_stream)
            assert isinstance(summary, FileSummary)
            async for item in batch_stream:
                assert not isinstance(item, FileSummary)
                remaining_count = _MAX_PREVIEW_MESSAGES - len(texts)
                texts += islice(filter(None, item.batch.iter_texts()), remaining_count)
                if len(texts) == _MAX_PREVIEW_MESSAGES:
                    break
        return summary, texts

    for file_name in file_names:
        ([format_name], message_count), texts = asyncio.run(read_preview(file_name))
        if cli_options.outputs_json:
            data = {"file": file_name, "source": format_name, "read": message_count, "first": texts}
            print(json.dumps(data))
        else:
            terminal.print_diagnostic(
                f"{file_name}: {format_name}, {format_message_count(message_count)}. "
                "Nothing was written."
            )
            print("".join(f"{text}\n" for text in texts), end="", flush=True)
