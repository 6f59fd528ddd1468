"""Runs `markov-bot` with its network access restricted to the loopback server.

python -m loopback.launcher --port PORT [--set MODULE.NAME=NUMBER] -- run --db FILE
"""

import argparse
import http.client
import logging
import signal
import socket
import sys
import threading
import time
from importlib import import_module
from pathlib import Path
from typing import Any
from weakref import WeakSet

import discord
import yarl

from bot import cli, errors
from bot.cli import shard_lock

HOST = "127.0.0.1"
_POLL_INTERVAL_SECONDS = 0.05


class _ErrorCodePrinter(logging.Handler):
    """A handler that prints the code of each user error, for `BotProcess.get_error_codes`."""

    def emit(self, record: logging.LogRecord) -> None:
        assert isinstance(record.args, tuple)
        sys.stderr.write(f"error_code={record.args[0]}\n")


def main() -> int:
    """Apply the overrides in the command-line options, and return the exit code of the bot."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True, help="port of the loopback server")
    parser.add_argument("--tls-port", type=int, default=0, help="port of its TLS gateway, if any")
    parser.add_argument("--idle", metavar="TOKEN", help='run a client that only answers "ping"')
    parser.add_argument("--set", action="append", default=[], help="override a constant in bot/")
    parser.add_argument("--maintenance-interval", type=float, metavar="SECONDS")
    parser.add_argument("--lock-directory", type=Path, help="directory for shard claim files")
    parser.add_argument("--stop-file", type=Path, help="raise SIGINT when this file exists")
    parser.add_argument("bot_arguments", nargs="*", help="arguments of markov-bot")
    options = parser.parse_args()
    _redirect_to_loopback(options.port, options.tls_port)
    discord.Client.on_ready = _print_ready_marker  # type: ignore[attr-defined]
    if options.stop_file:
        threading.Thread(target=_watch_stop_file, args=[options.stop_file], daemon=True).start()
    if options.idle:
        return _run_idle_client(options.idle)
    for assignment in options.set:
        qualified_name, value = assignment.split("=")
        module_name, constant_name = qualified_name.rsplit(".", 1)
        module = import_module(module_name)
        setattr(module, constant_name, type(getattr(module, constant_name))(value))
    if options.lock_directory:
        shard_lock.get_host_lock_directory = lambda: options.lock_directory
    if options.maintenance_interval:
        _override_maintenance_interval(options.maintenance_interval)
    errors.log.setLevel(logging.DEBUG)
    errors.log.addHandler(_ErrorCodePrinter())
    return cli.main(options.bot_arguments)


async def _print_ready_marker(_client: discord.Client) -> None:
    """Print the line that `BotProcess.wait_until_ready` waits for."""
    sys.stderr.write("client_ready\n")


def _override_maintenance_interval(interval_seconds: float) -> None:
    """Patch `add_cog`, because `load_extension` executes a new copy of the cog's module."""
    from bot.discord_adapter.client import MarkovBot  # The idle client must not import the bot.

    add_cog = MarkovBot.add_cog

    async def add_cog_with_interval(bot: MarkovBot, cog: Any, /, **options: Any) -> None:
        if cog.qualified_name == "MaintenanceCog":
            cog.run_maintenance.change_interval(seconds=interval_seconds)
        await add_cog(bot, cog, **options)

    MarkovBot.add_cog = add_cog_with_interval  # type: ignore[method-assign, assignment]


def _watch_stop_file(stop_file: Path) -> None:
    """Raise SIGINT in this process as soon as `stop_file` exists."""
    while not stop_file.exists():
        time.sleep(_POLL_INTERVAL_SECONDS)
    signal.raise_signal(signal.SIGINT)


def _require_loopback_server(connection: http.client.HTTPConnection) -> None:
    """Exit unless the peer of `connection` identifies itself as the loopback server."""
    try:
        connection.request("GET", "/loopback")
        signature = connection.getresponse().read(100)
    except OSError, http.client.HTTPException:
        signature = b""
    connection.close()
    if signature != b"markov-bot loopback":
        sys.exit(f"Refusing to run: port {connection.port} is not the loopback server.")


def _redirect_to_loopback(port: int, tls_port: int) -> None:
    """Set discord.py's URLs to `port` and `tls_port`, and reject all other connections."""
    _require_loopback_server(http.client.HTTPConnection(HOST, port, timeout=10))
    allowed_addresses, gateway_url = [(HOST, port)], f"ws://{HOST}:{port}/gateway"
    if tls_port:
        _require_loopback_server(http.client.HTTPSConnection(HOST, tls_port, timeout=10))
        allowed_addresses.append((HOST, tls_port))
        gateway_url = f"wss://{HOST}:{tls_port}/gateway"

    bound_sockets: WeakSet[socket.socket] = WeakSet()

    def is_address_allowed(address: object) -> bool:
        # On Windows, an event loop starts by connecting to a socket that it has bound itself.
        return address in allowed_addresses or any(
            bound_socket.fileno() >= 0 and bound_socket.getsockname() == address
            for bound_socket in bound_sockets
        )

    def check_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "socket.bind":
            bound_sockets.add(arguments[0])
        if event == "socket.connect" and not is_address_allowed(arguments[1]):
            raise PermissionError(f"address is {arguments[1]}; expected {allowed_addresses}.")
        if event == "socket.getaddrinfo" and arguments[0] != HOST:
            raise PermissionError(f"host is {arguments[0]}; expected {HOST}.")

    async def skip_identify_delay(*_: object, **__: object) -> None:
        """Replace the default hook, which waits 5 seconds between IDENTIFYs."""

    sys.addaudithook(check_audit_event)
    discord.http.Route.BASE = f"http://{HOST}:{port}/api"
    discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(gateway_url)
    discord.Client.before_identify_hook = skip_identify_delay  # type: ignore[method-assign]


def _run_idle_client(token: str) -> int:
    intents = discord.Intents(guilds=True, guild_messages=True, message_content=True)
    client = discord.Client(intents=intents, max_messages=None)

    @client.event
    async def on_message(message: discord.Message) -> None:
        if message.content == "ping":
            await message.channel.send("pong")

    client.run(token)
    return 0


if __name__ == "__main__":
    sys.exit(main())
