"""Execution of commands in a terminal, where the operator has every permission."""

import asyncio
import json
import shutil
import signal
import sys
import tempfile
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from datetime import datetime
from functools import partial
from pathlib import Path
from random import Random

from bot.app import Application
from bot.cli.options import LOCAL_CHANNEL_ID, CliOptions
from bot.cli.progress import ProgressBarReporter
from bot.clock import to_unix_seconds
from bot.commands.context import (
    Attachment,
    CommandContext,
    DiscordRequiredError,
    JsonLinesWriter,
    ListItem,
    PermissionChecker,
    RateLimit,
    Responder,
    Selection,
)
from bot.config import Config
from bot.errors import FileError, UserError
from bot.imports.progress import ProgressReporter
from bot.services.snapshot import EmptyModelError
from bot.types import UNASSIGNED_GUILD_ID, ChannelLocation, GlobalScope, GuildScope

_SIGNAL_EXIT_BASE = 128


class OperatorPermissionChecker(PermissionChecker):
    """Grants the operator every permission in `channel`, with no rate limits."""

    is_operator = True

    def __init__(self, channel: ChannelLocation) -> None:
        self._channel = channel

    def get_role_ids(self) -> Iterable[int]:
        return ()

    def can_manage_guild(self) -> bool:
        return True

    def is_admin(self, channel: ChannelLocation) -> bool:
        return True

    def is_moderator(self, channel: ChannelLocation) -> bool:
        return True

    def can_view(self, channel: ChannelLocation) -> bool:
        return True

    def can_read_history(self, channel: ChannelLocation) -> bool:
        return True

    def require_guild_access(self) -> None:
        if self._channel.guild_id == UNASSIGNED_GUILD_ID and self._channel.id != LOCAL_CHANNEL_ID:
            raise UserError(
                f"This command applies to a whole server, but the server of --channel "
                f"{self._channel.id} is unknown. List the known channels with: markov-bot models",
                code="guild_unknown",
            )

    def require_model_access(self, channel: ChannelLocation) -> None:
        return

    def get_source_denial_reason(self, source_channel: ChannelLocation) -> str:
        return "its permissions cannot be checked without a Discord connection"

    def resolve_channels(self, name_or_id: int | str) -> tuple[int, list[ChannelLocation]]:
        raise UserError(
            "Resolving a channel requires a Discord connection. Pass its id with --channel.",
            code="requires_discord",
        )

    def enforce_rate_limit(self, limit: RateLimit) -> None:
        return

    def run_check(self, check: Callable[[], bool]) -> bool:
        return check()


class TerminalResponder(Responder):
    """Writes results to standard output, and footers and prompts to standard error."""

    image_path: Path | None = None
    """The output path of `send_image`. If None, it writes to the working directory."""

    def escape_text(self, text: str, *, as_spoiler: bool = False) -> str:
        return text

    def format_time(self, snowflake: int) -> str:
        return f"{datetime.fromtimestamp(to_unix_seconds(snowflake)):%Y-%m-%d %H:%M}"

    async def send_reply(self, text: str, *, footer: str = "", data: object = None) -> None:
        if text:
            print(json.dumps(data) if self.outputs_json else text, flush=True)
        if footer:
            print_diagnostic(footer)

    async def send_private_reply(self, text: str) -> None:
        await self.send_reply(text)

    async def send_sentence(self, sentence: str, footer: str = "") -> int | None:
        await self.send_reply(sentence, footer=footer)
        return None

    async def send_image(self, text: str, file_name: str, png: bytes) -> None:
        path = self.image_path or Path(file_name)
        await asyncio.to_thread(path.write_bytes, png)
        await self.send_reply(text, footer=f"Wrote {path}.")

    async def send_json_lines(
        self, file_stem: str, write_lines: JsonLinesWriter, format_caption: Callable[[int], str]
    ) -> None:
        await write_lines(sys.stdout.buffer)

    async def prompt_choice(self, question: str, labels: Sequence[str]) -> int | None:
        return prompt_choice(question, labels)

    async def select_items(
        self, heading: str, items: Sequence[ListItem], labels: Sequence[str]
    ) -> Selection | None:
        raise DiscordRequiredError

    async def prompt_channel_exclusions(self, question: str, label: str) -> Collection[int] | None:
        prompt_choice(question, [label])
        return ()

    async def offer_optout(self, question: str) -> None:
        raise DiscordRequiredError

    async def run_poll(
        self, text: str, labels: Sequence[str], format_result: Callable[[list[int]], str]
    ) -> None:
        chosen_index = prompt_choice(text, labels)
        vote_counts = [int(index == chosen_index) for index in range(len(labels))]
        await self.send_reply(format_result(vote_counts))

    async def show_settings_panel(self, scope: ChannelLocation | GuildScope) -> bool:
        return False

    async def delete_message(self, channel_id: int, message_id: int) -> None:
        return

    def create_progress_reporter(self) -> ProgressReporter:
        return ProgressBarReporter(self.send_reply)


type TerminalContext = CommandContext[TerminalResponder]


def create_terminal_context(application: Application, channel: ChannelLocation) -> TerminalContext:
    """Return the context of a command that the operator invokes in `channel`."""
    return CommandContext(
        application,
        TerminalResponder(),
        OperatorPermissionChecker(channel),
        channel=channel,
        caller_id=0,
        sent_at=application.services.clock.get_current_time(),
    )


def print_diagnostic(text: str) -> None:
    """Print `text` to standard error, which is for all output except results."""
    print(text, file=sys.stderr)


def prompt_choice(question: str, labels: Sequence[str] = ()) -> int:
    """Print `question`, and return the index in `labels` of the answer on standard input.

    With fewer than two labels, "y" and "yes" return 0. Any other answer raises `UserError`.
    """
    answers = {label: index for index, label in enumerate(labels)}
    if len(labels) <= 1:
        answers = {"y": 0, "yes": 0}
    print_diagnostic(f"{question} [{'/'.join(labels) if len(labels) > 1 else 'y/N'}]")
    if (answer := sys.stdin.readline().strip().lower()) not in answers:
        raise UserError(
            f"Nothing was changed. Expected one of: {', '.join(answers)}. "
            "--yes skips a confirmation prompt.",
            code="not_confirmed",
        )
    return answers[answer]


@contextmanager
def exit_on_signals() -> Iterator[None]:
    """Raise `SystemExit` on SIGTERM and SIGHUP, so that temporary files are deleted."""

    def raise_exit(signal_number: int, _frame: object) -> None:
        raise SystemExit(_SIGNAL_EXIT_BASE + signal_number)

    with ExitStack() as stack:
        for name in ("SIGTERM", "SIGHUP"):
            # Windows has no SIGHUP, and nohup ignores it.
            signal_number = getattr(signal, name, None)
            if signal_number and signal.getsignal(signal_number) is signal.SIG_DFL:
                previous_handler = signal.signal(signal_number, raise_exit)
                stack.callback(signal.signal, signal_number, previous_handler)
        yield


def require_database(config: Config) -> None:
    """Raise `UserError` if the file `config.database` is missing or empty.

    Otherwise a mistyped path would appear as a valid database without any member's data.
    """
    try:
        is_missing = not config.database.stat().st_size and not config.database.is_dir()
    except FileNotFoundError:
        is_missing = True
    except OSError:
        return  # Opening the database reports this error.
    if is_missing:
        raise UserError(
            f"The database {config.database} is missing or empty. Pass its path with --db, or "
            "create it with: markov-bot seed FILE",
            code="database_not_found",
        )


def run_with_context(
    cli_options: CliOptions,
    handler: Callable[[TerminalContext], Awaitable[None]],
    *,
    allow_create: bool = False,
    random_seed: int | None = None,
) -> None:
    """Open the database, and run `handler` with a command context for `--channel`.

    The database must exist unless `allow_create` is set.
    """

    async def run_handler() -> None:
        async with Application(cli_options.config, Random(random_seed)) as application:
            channel = await application.services.models.locate_channel(cli_options.channel_id)
            context = create_terminal_context(application, channel)
            context.responder.outputs_json = cli_options.outputs_json
            try:
                await handler(context)
            except EmptyModelError as error:
                advice = await _get_empty_model_advice(context)
                raise UserError(f"{error} {advice}", code="empty_model") from None
            if application.services.erasure.is_removing:
                await application.services.erasure.wait_for_removal()

    if not allow_create:
        require_database(cli_options.config)
    asyncio.run(run_handler())


def run_command(
    cli_options: CliOptions, name: str, arguments: dict[str, object], file_names: Sequence[str]
) -> None:
    """Run the command `name` of `bot.commands`, with `file_names` as its attachments."""
    from bot.commands import router  # This import loads every command module.

    command = router.get_command(name)

    async def dispatch_command(context: TerminalContext) -> None:
        context.attachments = [create_attachment(file_name) for file_name in file_names]
        await router.dispatch_command(context, router.ParsedCommand(command, arguments))
        models = context.services.models
        if name == "stats" and not await models.get_message_counts(context.channel):
            print_diagnostic(await _get_empty_model_advice(context))

    run_with_context(cli_options, dispatch_command, allow_create=name in ("block", "set"))


async def _get_empty_model_advice(context: TerminalContext) -> str:
    """Return the subcommands to suggest when the model of `context` is empty."""
    advice = "Import messages with: markov-bot seed FILE"
    if model_count := len(await context.services.models.get_message_counts(GlobalScope())):
        advice += f"\nList the models of other channels ({model_count}) with: markov-bot models"
    return advice


def create_attachment(name: str) -> Attachment:
    """Return the file `name`, or standard input for "-", as an attachment.

    Standard input and pipes are copied to a temporary file, because they are not seekable.
    """
    path = Path(name)
    if name == "-":
        return Attachment("standard input", 0, partial(_copy_to_directory, None))
    if path.is_dir() or not path.exists():
        reason = "is a directory; expected a file" if path.is_dir() else "does not exist"
        raise FileError(f"{name} {reason}.", code="file_not_found")
    if not path.is_file() or name.startswith("/dev/"):
        return Attachment(name, 0, partial(_copy_to_directory, path))

    async def get_path(_: Path) -> Path:
        return path

    return Attachment(name, path.stat().st_size, get_path)


async def _copy_to_directory(source_path: Path | None, directory: Path) -> Path:
    """Copy `source_path`, or standard input if it is None, to a new file in `directory`.

    The copy blocks the event loop, so that Ctrl+C interrupts the read. No other task runs yet.
    """
    with (
        source_path.open("rb") if source_path else nullcontext(sys.stdin.buffer) as source_file,
        tempfile.NamedTemporaryFile(dir=directory, delete=False) as target_file,
    ):
        shutil.copyfileobj(source_file, target_file)
    return Path(target_file.name)
