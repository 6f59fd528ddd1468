"""Keeps each shard connected to the gateway, in place of discord.py's reconnect loop.

That loop, in 2.7.1, starts a new session after one failed RESUME connection, which loses events.
Over TLS it also loses fatal close codes, and sends IDENTIFY until Discord resets the token.

This module uses discord.py's private API. tests/process/test_gateway.py guards it.
"""

import asyncio
import logging
import random
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import aiohttp
import discord
from aiohttp import WSCloseCode
from discord.ext import commands
from discord.gateway import DiscordWebSocket, ReconnectWebSocket
from discord.shard import Shard
from yarl import URL

log = logging.getLogger(__name__)

MIN_BACKOFF_SECONDS = 1.0
MAX_BACKOFF_SECONDS = 120.0
CONNECT_TIMEOUT_SECONDS = 45.0
READY_TIMEOUT_SECONDS = 45.0
"""Shorter than discord.py's receive timeout, which reports silence as a dropped connection."""
MAX_RESUME_URL_ATTEMPTS = 8
"""Consecutive failures after which RESUME is sent to the default URL, not the session's own."""
MAX_UNEXPLAINED_IDENTIFY_FAILURES = 6
SESSION_START_RESERVE = 20
"""Daily session starts left unused, as other processes may be spending the same quota."""

_FATAL_CLOSE_CODES = frozenset({4004, 4010, 4011, 4012, 4013, 4014})
_SESSION_EXPIRED_CLOSE_CODES = frozenset({4007, 4009})
_UNEXPLAINED_CLOSE_CODES = frozenset({WSCloseCode.OK, WSCloseCode.ABNORMAL_CLOSURE})
"""aiohttp reports either for a connection that ends without a close frame."""
_CONNECTION_ERRORS = (
    OSError,
    aiohttp.ClientError,
    discord.ConnectionClosed,
    discord.GatewayNotFound,
    discord.HTTPException,
    ReconnectWebSocket,
)


class IdentifyLimitError(Exception):
    """The gateway drops each IDENTIFY without a reason, and nothing indicates an outage."""


def compute_backoff_delay(failure_count: int) -> float:
    """Return the seconds to wait after `failure_count` consecutive failures, with jitter."""
    if not failure_count:
        return 0
    delay_seconds = MIN_BACKOFF_SECONDS * 2.0 ** min(failure_count - 1, 16)
    return min(delay_seconds, MAX_BACKOFF_SECONDS) * random.uniform(1, 1.25)


class _WebSocket(DiscordWebSocket):
    """Preserves the peer's close code.

    aiohttp overwrites it with 1006 if TLS shuts down before the close frame can be answered.
    """

    def __init__(
        self, socket: aiohttp.ClientWebSocketResponse, *, loop: asyncio.AbstractEventLoop
    ) -> None:
        super().__init__(socket, loop=loop)
        self.peer_close_code: int | None = None
        """None if the connection is open, or this side closed it."""
        close_socket = socket.close

        async def record_code_and_close(**options: Any) -> bool:
            if self._close_code is None:
                self._close_code = self.peer_close_code = socket.close_code
            return await close_socket(**options)

        socket.close = record_code_and_close  # type: ignore[method-assign]


@dataclass
class _ShardState:
    """The session and retry state of one shard."""

    shard_id: int
    default_url: URL
    is_initial: bool
    """Whether the next IDENTIFY is the process's first, which needs no delay."""
    session: _WebSocket | None = None
    """The latest connection of a resumable session."""
    failure_count: int = 0
    """Consecutive attempts that received no event."""
    unexplained_failure_count: int = 0
    """Consecutive IDENTIFYs that were dropped without a close code."""


class ReconnectingBot(commands.AutoShardedBot):
    """Resumes a session until Discord invalidates it, and sends only IDENTIFYs that can succeed.

    `connect` retries outages indefinitely. It raises `LoginFailure`, `PrivilegedIntentsRequired`,
    `ConnectionClosed` or `IdentifyLimitError` if the operator has to act.
    """

    async def connect(self, *, reconnect: bool = True) -> None:
        self._reconnect = reconnect
        self._identify_lock = asyncio.Lock()
        self._has_received_ready = False
        try:
            async with asyncio.TaskGroup() as self._shard_tasks:
                await self.launch_shards()
        except ExceptionGroup as errors:
            first_error = errors.exceptions[0]
            raise first_error from first_error.__cause__

    async def launch_shard(self, gateway: URL, shard_id: int, *, initial: bool = False) -> None:
        self._shard_tasks.create_task(self._run_shard(_ShardState(shard_id, gateway, initial)))

    async def _run_shard(self, state: _ShardState) -> None:
        while not self.is_closed():
            state.failure_count += 1  # reset by the first event
            try:
                await self._run_connection(state)
            except _CONNECTION_ERRORS as error:
                if self.is_closed():
                    return
                if isinstance(error, discord.ConnectionClosed) and error.code in _FATAL_CLOSE_CODES:
                    raise
                self.dispatch("disconnect")
                self.dispatch("shard_disconnect", state.shard_id)
                delay_seconds = compute_backoff_delay(state.failure_count)
                log.log(
                    logging.WARNING if state.failure_count > 1 else logging.INFO,
                    "Shard %d is disconnected (%s). Next %s in %.0f s.",
                    state.shard_id,
                    _format_error(error),
                    "RESUME" if state.session else "IDENTIFY",
                    delay_seconds,
                )
                await asyncio.sleep(delay_seconds)

    async def _run_connection(self, state: _ShardState) -> None:
        """Open one connection and dispatch its events, until it ends with an exception."""
        # Any failure other than another unexplained one indicates an outage, and resets the count.
        unexplained_failure_count = state.unexplained_failure_count
        state.unexplained_failure_count = 0
        if state.session:
            websocket = await self._resume_session(state, state.session)
        else:
            async with self._identify_lock:
                await self._check_application()
                if unexplained_failure_count >= MAX_UNEXPLAINED_IDENTIFY_FAILURES:
                    raise IdentifyLimitError
                await self._wait_for_session_start_quota()
                websocket = await self._start_session(state)
        # `close`, `shards` and `latency` find the connection here. The shard's own task never runs.
        shards: dict[int, Shard] = vars(self)["_AutoShardedClient__shards"]
        shards[state.shard_id] = Shard(websocket, self, lambda _: None)
        try:
            initial_sequence = websocket.sequence
            async with asyncio.timeout(READY_TIMEOUT_SECONDS):
                while websocket.sequence == initial_sequence:
                    await websocket.poll_event()
            state.failure_count = 0
            self._has_received_ready = True
            while True:
                await websocket.poll_event()
        except _CONNECTION_ERRORS:
            close_code = websocket.peer_close_code
            is_resumable = websocket.session_id and close_code not in _SESSION_EXPIRED_CLOSE_CODES
            state.session = websocket if is_resumable else None
            if close_code in _UNEXPLAINED_CLOSE_CODES and not self._has_received_ready:
                state.unexplained_failure_count = unexplained_failure_count + 1
            await websocket.close(code=4000)  # 1000 would invalidate the session
            if close_code:
                raise discord.ConnectionClosed(
                    websocket.socket, shard_id=state.shard_id, code=close_code
                ) from None
            raise

    async def _resume_session(self, state: _ShardState, session: _WebSocket) -> _WebSocket:
        url = (
            session.gateway if state.failure_count <= MAX_RESUME_URL_ATTEMPTS else state.default_url
        )
        async with asyncio.timeout(CONNECT_TIMEOUT_SECONDS):
            return await _WebSocket.from_client(
                self,
                gateway=url,
                shard_id=state.shard_id,
                resume=True,
                session=session.session_id,
                sequence=session.sequence,
            )

    async def _start_session(self, state: _ShardState) -> _WebSocket:
        is_initial, state.is_initial = state.is_initial, False
        async with asyncio.timeout(CONNECT_TIMEOUT_SECONDS):
            return await _WebSocket.from_client(
                self, gateway=state.default_url, shard_id=state.shard_id, initial=is_initial
            )

    async def _check_application(self) -> None:
        """Raise if the token is invalid or the Message Content intent is disabled."""
        try:
            flags = (await self.application_info()).flags
        except discord.HTTPException as error:
            if error.status == HTTPStatus.UNAUTHORIZED:
                raise discord.LoginFailure from error
            raise
        if not (flags.gateway_message_content or flags.gateway_message_content_limited):
            raise discord.PrivilegedIntentsRequired(None)

    async def _wait_for_session_start_quota(self) -> None:
        """Wait until more than `SESSION_START_RESERVE` daily session starts remain.

        Discord's counter covers every restart, shard and host that uses the token.
        """
        while (
            limits := await self.fetch_session_start_limits()
        ).remaining <= SESSION_START_RESERVE:
            delay_seconds = max(limits.reset_after / 1000, MIN_BACKOFF_SECONDS)
            log.error(
                "Only %d of %d daily session starts remain, and Discord resets a token that "
                "exceeds them. Connecting in %.0f minutes, when the limit resets. Check whether a "
                "process with this token is restarting repeatedly.",
                limits.remaining,
                limits.total,
                delay_seconds / 60,
            )
            await asyncio.sleep(delay_seconds)


def _format_error(error: BaseException) -> str:
    if isinstance(error, ReconnectWebSocket):
        return "Discord requested a reconnect, or stopped responding"
    return str(error) or type(error).__name__
