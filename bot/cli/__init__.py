"""The entry point of the `markov-bot` command, which converts errors into exit codes."""

import gc
import io
import os
import sys
from collections.abc import Sequence

import click

from bot.cli.advice import format_error_with_advice
from bot.cli.subcommands import markov_bot
from bot.errors import SetupError, UserError, log_user_error

EXIT_SETUP = 78
"""The exit code for `SetupError`, after which a supervisor should not restart the process."""
EXIT_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run the subcommand in `argv` (default: the process arguments), and return the exit code."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # BLAS is unused; numpy loads faster.
    # Database threads acquire the GIL between statements; the default 5 ms interval starves them.
    sys.setswitchinterval(0.0005)
    gc.set_threshold(20_000)  # The default causes repeated full collections under load.
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace" if stream is sys.stdin else "backslashreplace")
    try:
        markov_bot.main(argv, "markov-bot", standalone_mode=False, windows_expand_args=False)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except UserError as error:
        log_user_error(error)
        print(f"markov-bot: {format_error_with_advice(error)}", file=sys.stderr)
        return EXIT_SETUP if isinstance(error, SetupError) else 1
    except OSError as error:
        print(f"markov-bot: {error}", file=sys.stderr)
        return 1
    except click.Abort as abort:
        # click also converts an unhandled EOFError, which is a failure and not an interrupt.
        if isinstance(cause := abort.__cause__, EOFError):
            raise cause from cause.__cause__
        return EXIT_INTERRUPTED
    return 0
