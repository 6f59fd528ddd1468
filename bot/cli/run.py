"""`markov-bot run`: startup, shutdown and the reporting of connection errors."""

import asyncio
import gc
import logging
import signal
import sys

import aiohttp
import discord

from bot.app import Application
from bot.cli import portal
from bot.cli.shard_lock import claim_shards
from bot.clock import Clock
from bot.config import Config
from bot.discord_adapter.client import MarkovBot
from bot.discord_adapter.gateway import MAX_UNEXPLAINED_IDENTIFY_FAILURES, IdentifyLimitError
from bot.errors import SetupError, UserError
from bot.text.safeguards import load_rules
from cogs import EXTENSIONS

_INVALID_SHARDS_ADVICE = (
    "Discord rejected the shard configuration. Check shard_count and shard_ids."
)
_ADVICE_BY_CLOSE_CODE = {
    4004: portal.REJECTED_TOKEN_ADVICE,
    4010: _INVALID_SHARDS_ADVICE,
    4011: _INVALID_SHARDS_ADVICE,
    4014: portal.MISSING_INTENT_ADVICE,
}
_IDENTIFY_LIMIT_ADVICE = f"""\
Discord's gateway dropped {MAX_UNEXPLAINED_IDENTIFY_FAILURES} consecutive connections after \
IDENTIFY, without a close code.
The token is valid, Message Content Intent is on, and Discord's HTTP API responds. Check:
  1. Whether a proxy or firewall interrupts WebSocket connections to gateway.discord.gg.
  2. shard_count and shard_ids, if they are set.
  3. https://discordstatus.com, for a gateway outage.
Then start the bot again."""
_SHUTDOWN_DELAY_SECONDS = 1
"""The delay after the loss of the database, in which a running command can report the error."""
_NETWORK_ERRORS = (
    discord.HTTPException,
    discord.GatewayNotFound,
    aiohttp.ClientError,
    TimeoutError,
)


def run_bot(config: Config) -> None:
    """Run the bot until SIGINT or SIGTERM. Raise `UserError` if it cannot connect."""
    if not config.token:
        raise SetupError(portal.MISSING_TOKEN_ADVICE, code="missing_token")
    if not (config.token.isascii() and config.token.isprintable()):  # Invalid in an HTTP header.
        raise SetupError(portal.REJECTED_TOKEN_ADVICE, code="token_rejected")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    level = logging.getLevelNamesMapping()[config.log_level.upper()]
    # The libraries' debug logs contain message text, so DEBUG applies only to our loggers.
    logging.getLogger().setLevel(max(level, logging.INFO))
    for logger_name in ("bot", "cogs"):
        logging.getLogger(logger_name).setLevel(level)
    discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
    load_rules()  # Compile the patterns before the event loop starts.
    gc.freeze()
    try:
        _lock_and_run(config)
    except discord.LoginFailure:
        raise SetupError(portal.REJECTED_TOKEN_ADVICE, code="token_rejected") from None
    except discord.PrivilegedIntentsRequired:
        raise SetupError(portal.MISSING_INTENT_ADVICE, code="missing_intent") from None
    except discord.ConnectionClosed as error:
        default_advice = f"Discord closed the gateway with code {error.code}. Upgrade markov-bot."
        raise SetupError(
            _ADVICE_BY_CLOSE_CODE.get(error.code, default_advice), code="gateway_refused"
        ) from None
    except IdentifyLimitError:
        raise SetupError(_IDENTIFY_LIMIT_ADVICE, code="identify_limit_reached") from None
    except aiohttp.ClientConnectorCertificateError as error:
        raise UserError(
            _format_certificate_error(error.certificate_error), code="untrusted_certificate"
        ) from None
    except _NETWORK_ERRORS as error:
        cause = str(error) or "no response"
        raise UserError(
            f"Cannot connect to Discord: {cause}. Check the network connection.",
            code="discord_unreachable",
        ) from None


def _lock_and_run(config: Config) -> None:
    with claim_shards(config):  # Acquired first, so that a second process never opens the database.
        asyncio.run(_run_until_stopped(config))


async def _run_until_stopped(config: Config) -> None:
    async with (
        Application(config, clock=Clock(discord.utils.utcnow)) as application,
        MarkovBot(application, EXTENSIONS) as bot,
    ):
        encryption_status = "encrypted" if config.key else "not encrypted"
        print(f"Config: {config.path or 'none (defaults)'}")
        print(f"Database: {config.database} ({encryption_status})", flush=True)
        gateway_task = asyncio.create_task(_connect_gateway(bot))
        database_loss_task = asyncio.create_task(application.wait_for_database_loss())
        _cancel_on_signals(gateway_task)
        await asyncio.wait([gateway_task, database_loss_task], return_when=asyncio.FIRST_COMPLETED)
        if database_loss_task.done():
            await asyncio.sleep(_SHUTDOWN_DELAY_SECONDS)
            gateway_task.cancel()
            raise database_loss_task.result()
        database_loss_task.cancel()
        if not gateway_task.cancelled():
            gateway_task.result()


async def _connect_gateway(bot: MarkovBot) -> None:
    await bot.login(bot.app.config.token)
    print(f"Invite: {portal.build_invite_link(bot.application_id or 0)}", flush=True)
    await bot.connect()


def _cancel_on_signals(task: asyncio.Task[None]) -> None:
    loop = asyncio.get_running_loop()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        try:
            loop.add_signal_handler(signal_number, task.cancel)
        except NotImplementedError:  # Windows
            signal.signal(signal_number, lambda *_: loop.call_soon_threadsafe(task.cancel))


def _format_certificate_error(error: Exception) -> str:
    advice = (
        "Check this host's clock and its root certificates. Behind a proxy that inspects traffic, "
        "set SSL_CERT_FILE to a file with the proxy's certificate."
    )
    if sys.platform == "darwin":
        directory = f"/Applications/Python {sys.version_info.major}.{sys.version_info.minor}"
        advice = (
            "Python from python.org has no root certificates: run "
            f'"{directory}/Install Certificates.command" once. If the error persists: {advice}'
        )
    cause = getattr(error, "verify_message", error)
    return f"Discord's certificate could not be verified ({cause}). {advice}"
