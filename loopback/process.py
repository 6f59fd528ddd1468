"""Runs the bot and its CLI subcommands as child processes."""

import asyncio
import json
import os
import re
import signal
import sqlite3
import sys
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT, CompletedProcess
from typing import Any, Self

from loopback.server import DEFAULT_TIMEOUT_SECONDS, LoopbackDiscord
from loopback.state import TOKEN

CLI_COMMAND = sys.executable, "-c", "import sys; from bot.cli import main; sys.exit(main())"
_PROJECT_ROOT = Path(__file__).parents[1]
_SECRET_VARIABLES = ("DISCORD_TOKEN", "MARKOV_DB_KEY", "MARKOV_BACKUP_KEY")
_IS_WINDOWS = sys.platform == "win32"


def _build_environment(overrides: Mapping[str, str] | None) -> dict[str, str]:
    """Return this process's environment without its secrets, updated with `overrides`."""
    return {
        **{name: value for name, value in os.environ.items() if name not in _SECRET_VARIABLES},
        "PYTHONPATH": str(_PROJECT_ROOT),
        "PYTHONIOENCODING": "utf-8",
        "OPENBLAS_NUM_THREADS": "1",
        **(overrides or {}),
    }


async def wait_until(
    condition: Callable[[], object], timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
) -> None:
    """Poll `condition` until it is truthy. Raise `TimeoutError` after `timeout_seconds`."""
    async with asyncio.timeout(timeout_seconds):
        while not condition():
            await asyncio.sleep(0.02)


async def wait_until_blocked(process: asyncio.subprocess.Process) -> None:
    """Wait until `process` sleeps in a system call. Return immediately except on Linux."""
    if sys.platform == "linux":
        status_path = Path(f"/proc/{process.pid}/status")
        await wait_until(lambda: "\nState:\tS" in status_path.read_text())


async def start_cli(
    *arguments: object, stdin: int = DEVNULL, environment: Mapping[str, str] | None = None
) -> asyncio.subprocess.Process:
    """Start the subcommand in `arguments`, with the additional variables in `environment`."""
    subcommand = str(arguments[0]) if arguments else ""
    if subcommand in ("", "run") or subcommand.startswith("-"):
        raise ValueError(
            f"arguments[0] is {subcommand!r}; expected a subcommand other than 'run', "
            "which requires BotProcess."
        )
    command = *CLI_COMMAND, *map(str, arguments), "--config", os.devnull
    return await asyncio.create_subprocess_exec(
        *command, stdin=stdin, stdout=PIPE, stderr=PIPE, env=_build_environment(environment)
    )


async def run_cli(
    *arguments: object, environment: Mapping[str, str] | None = None
) -> CompletedProcess[str]:
    """Run the subcommand in `arguments` to completion, and return its exit code and output."""
    process = await start_cli(*arguments, environment=environment)
    try:
        stdout, stderr = await process.communicate()
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    return CompletedProcess(str(arguments), await process.wait(), stdout.decode(), stderr.decode())


class BotProcess:
    """A `markov-bot run` process on `data_directory`/markov.db, with the config keys in `config`.

    `is_idle_client` runs a plain discord.py client instead, which only answers "ping".
    `constants` overrides numeric constants in bot/ by qualified name. `lock_directory` holds the
    shard claims, and defaults to `data_directory` so that concurrent tests, which share one token,
    do not conflict.
    """

    def __init__(
        self,
        discord: LoopbackDiscord,
        data_directory: Path,
        *,
        is_idle_client: bool = False,
        constants: Mapping[str, float] | None = None,
        maintenance_interval_seconds: float = 0,
        environment: Mapping[str, str] | None = None,
        lock_directory: Path | None = None,
        **config: object,
    ) -> None:
        self.discord = discord
        self.database = data_directory / "markov.db"
        self.config: dict[str, Any] = {
            "burst_commands": 1_000_000,
            "channel_burst_commands": 1_000_000,
        } | config
        self.log = ""
        """The combined stdout and stderr of every start."""
        self._config_path = data_directory / f"config-{id(self)}.toml"
        self._stop_file = self._config_path.with_suffix(".stop")
        self._environment = _build_environment({"DISCORD_TOKEN": TOKEN, **(environment or {})})
        self._launcher_options = [
            f"--port={discord.port}",
            f"--tls-port={discord.tls_port}",
            f"--maintenance-interval={maintenance_interval_seconds}",
            f"--lock-directory={lock_directory or data_directory}",
            *(f"--set={name}={value}" for name, value in (constants or {}).items()),
        ]
        if is_idle_client:
            self._launcher_options.append(f"--idle={TOKEN}")
        if _IS_WINDOWS:
            self._launcher_options.append(f"--stop-file={self._stop_file}")

    async def __aenter__(self) -> Self:
        try:
            return await self.start()
        except BaseException:
            await self.kill()
            raise

    async def __aexit__(self, exception_type: object, *_: object) -> None:
        await (self.kill() if exception_type else self.stop())
        if exception_type:
            print(self.log[-5000:], file=sys.stderr)

    async def spawn(self) -> Self:
        """Start the process without waiting for a gateway session."""
        self._config_path.parent.mkdir(parents=True, exist_ok=True)
        self._stop_file.unlink(missing_ok=True)
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in self.config.items())
        self._config_path.write_text("".join(lines), encoding="utf-8")
        self.process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "loopback.launcher", *self._launcher_options, "--"),
            *("run", "--config", self._config_path, "--db", self.database),
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=STDOUT,
            env=self._environment,
        )
        self._reader_task = asyncio.create_task(self._read_output())
        return self

    async def start(self) -> Self:
        """Start the process, and wait until each of its shards has a gateway session."""
        sessions = self.discord.gateway.sessions
        shard_count = self.config.get("shard_count") or self.discord.shard_count
        shard_ids = set(self.config.get("shard_ids") or range(shard_count))
        for shard_id in shard_ids:
            sessions.pop(shard_id, None)
        await self.spawn()
        await wait_until(lambda: sessions.keys() >= shard_ids or self._reader_task.done())
        if self._reader_task.done():
            raise RuntimeError(f"The bot exited before shards {shard_ids} connected:\n{self.log}")
        return self

    async def wait_until_ready(self) -> None:
        """Wait for the first `on_ready` event, which follows the last GUILD_CREATE by 2 seconds."""
        await wait_until(lambda: "client_ready" in self.log)

    async def stop(self, stop_signal: signal.Signals = signal.SIGTERM) -> int:
        """Send `stop_signal`, and return the exit code.

        On Windows, where `os.kill` terminates the process, the launcher raises SIGINT instead.
        """
        if _IS_WINDOWS:
            self._stop_file.touch()
        elif self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, stop_signal)
        return await self.wait_for_exit()

    async def kill(self) -> int:
        """Kill the process, and return its exit code."""
        with suppress(ProcessLookupError):
            self.process.kill()
        return await self.wait_for_exit()

    async def wait_for_exit(self) -> int:
        """Return the exit code. On a timeout, kill the process and raise `TimeoutError`."""
        try:
            await asyncio.wait_for(asyncio.shield(self._reader_task), DEFAULT_TIMEOUT_SECONDS)
        except TimeoutError:
            self.process.kill()
            raise
        return await self.process.wait()

    def execute_sql(self, sql: str, *parameters: object) -> list[Any]:
        """Execute `sql` on a new connection to the bot's database, and return the rows."""
        with closing(
            sqlite3.connect(self.database, timeout=DEFAULT_TIMEOUT_SECONDS, autocommit=True)
        ) as connection:
            return connection.execute(sql, parameters).fetchall()

    def count_messages(self) -> int:
        """Return the number of committed messages. The query is cheap enough to poll."""
        return int(self.execute_sql("SELECT total(message_count) FROM segments")[0][0])

    def get_stored_ids(self) -> set[int]:
        """Return the ids of the committed messages that were not imported from a file."""
        rows = self.execute_sql("SELECT message_key FROM messages WHERE NOT is_imported")
        return {message_key for (message_key,) in rows}

    def get_error_codes(self) -> list[str]:
        """Return the codes of the user errors in `log`, in order."""
        return re.findall(r"^error_code=(\w+)", self.log, re.MULTILINE)

    def get_log_lines(self, level_name: str) -> list[str]:
        """Return the lines of `log` at the level `level_name`, such as "ERROR"."""
        return [line for line in self.log.splitlines() if f" {level_name} " in line]

    def get_memory_usage(self) -> int:
        """Return the resident set size in bytes. Linux only."""
        page_count = Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]
        return int(page_count) * os.sysconf("SC_PAGE_SIZE")

    async def _read_output(self) -> None:
        assert self.process.stdout
        while chunk := await self.process.stdout.read(1 << 16):
            self.log += chunk.decode(errors="replace")
