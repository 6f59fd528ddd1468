"""The WebSocket gateway. Each session retains its events, so that a RESUME can replay them."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import orjson
from aiohttp import WSMsgType, web

from loopback.state import BOT_ID, TOKEN, JsonObject, build_user_payload

NO_CLOSE_FRAME = 1006
"""As a close code: drop the connection without sending a close frame."""
_AUTHENTICATION_FAILED = 4004
_DISPATCH, _HEARTBEAT, _IDENTIFY, _RESUME, _RECONNECT, _INVALID_SESSION, _HELLO, _HEARTBEAT_ACK = (
    0, 1, 2, 6, 7, 9, 10, 11,
)  # fmt: skip
_MAX_FRAMES_PER_WRITE = 500
_MAX_BUFFERED_BYTES = 1 << 20


def encode_event(name: str, data: JsonObject) -> bytes:
    """Return the JSON of dispatch event `name`, up to but excluding its sequence number."""
    return orjson.dumps({"op": _DISPATCH, "t": name, "d": data})[:-1] + b',"s":'


class GatewaySession:
    """The event log of one shard's session, and the connection that it is written to."""

    def __init__(self, session_id: str, shard_id: int, shard_count: int) -> None:
        self.id = session_id
        self.socket: web.WebSocketResponse | None = None
        self._shard_id = shard_id
        self._shard_count = shard_count
        self._events: list[bytes] = []
        self._event_queued = asyncio.Event()
        self._writer_task: asyncio.Task[None] | None = None

    def has_guild(self, guild_id: int) -> bool:
        """Return whether `guild_id` belongs to this session's shard."""
        return (guild_id >> 22) % self._shard_count == self._shard_id

    def enqueue_event(self, event: bytes) -> None:
        """Append `event`, a result of `encode_event`, to the event log."""
        self._events.append(event)
        self._event_queued.set()

    def attach_socket(
        self, socket: web.WebSocketResponse, transport: asyncio.Transport, last_sequence: int
    ) -> None:
        """Start writing the events after sequence number `last_sequence` to `transport`."""
        self.detach_socket()
        self.socket = socket
        self._writer_task = asyncio.create_task(self._write_events(transport, last_sequence))

    def detach_socket(self) -> None:
        """Stop writing events. The connection stays open."""
        self.socket = None
        if self._writer_task:
            self._writer_task.cancel()

    async def _write_events(self, transport: asyncio.Transport, last_sequence: int) -> None:
        """Write frames in batches, bypassing aiohttp, so that the client is the bottleneck."""
        while not transport.is_closing():
            if transport.get_write_buffer_size() > _MAX_BUFFERED_BYTES:
                await asyncio.sleep(0.005)
            elif events := self._events[last_sequence : last_sequence + _MAX_FRAMES_PER_WRITE]:
                frames = (
                    _encode_text_frame(b"%b%d}" % (event, sequence))
                    for sequence, event in enumerate(events, last_sequence + 1)
                )
                transport.write(b"".join(frames))
                last_sequence += len(events)
                await asyncio.sleep(0)
            else:
                self._event_queued.clear()
                await self._event_queued.wait()


def _encode_text_frame(payload: bytes) -> bytes:
    if len(payload) < 126:
        return bytes((0x81, len(payload))) + payload
    if len(payload) < 1 << 16:
        return b"\x81\x7e" + len(payload).to_bytes(2) + payload
    return b"\x81\x7f" + len(payload).to_bytes(8) + payload


def _close_transport(transport: asyncio.Transport, close_code: int) -> None:
    """Send a close frame and close `transport` without waiting for the client's close frame."""
    if close_code != NO_CLOSE_FRAME:
        transport.write(b"\x88\x02" + close_code.to_bytes(2))
    transport.close()


class Gateway:
    """The gateway endpoint, with at most one session per shard and with fault injection."""

    def __init__(self, build_guild_payloads: Callable[[], list[JsonObject]]) -> None:
        self._build_guild_payloads = build_guild_payloads
        self.sessions: dict[int, GatewaySession] = {}
        """Keyed by shard id."""
        self.identify_count = self.resume_count = self.resume_attempt_count = 0
        self.identify_close_code = 0
        """If nonzero, the close code that rejects each IDENTIFY."""
        self.resume_close_code = 0
        """If nonzero, the close code that rejects each RESUME."""
        self.ignores_identify = False
        """Whether to leave each IDENTIFY unanswered, with the connection open."""

    def dispatch_event(self, guild_id: int, event: bytes) -> None:
        """Queue `event` in the session of the shard of `guild_id`, if there is one."""
        for session in self.sessions.values():
            if session.has_guild(guild_id):
                session.enqueue_event(event)

    async def interrupt_sessions(self, *, is_resumable: bool) -> None:
        """Stop writing events, and send RECONNECT if `is_resumable`, else INVALID_SESSION."""
        sockets = [session.socket for session in self.sessions.values() if session.socket]
        for session in self.sessions.values():
            session.detach_socket()
        if not is_resumable:
            self.sessions.clear()
        opcode = _RECONNECT if is_resumable else _INVALID_SESSION
        for socket in sockets:
            await socket.send_json({"op": opcode, "d": False})

    async def handle_connection(self, request: web.Request) -> web.WebSocketResponse:
        """Upgrade `request` to a WebSocket, and serve it until it closes."""
        socket = web.WebSocketResponse(compress=False, timeout=1)
        await socket.prepare(request)
        with suppress(ConnectionError):
            await socket.send_json({"op": _HELLO, "d": {"heartbeat_interval": 41_250}})
            async for frame in socket:
                if frame.type is WSMsgType.TEXT and request.transport:
                    await self._handle_payload(request, socket, frame.json())
        for session in self.sessions.values():
            if session.socket is socket:
                session.detach_socket()
        return socket

    async def _handle_payload(
        self, request: web.Request, socket: web.WebSocketResponse, payload: JsonObject
    ) -> None:
        assert request.transport
        opcode, data = payload["op"], payload["d"]
        if opcode == _HEARTBEAT:
            # Simulate network latency. discord.py records a heartbeat's time after sending it,
            # and computes a latency of one whole interval for an ACK that arrives earlier.
            await asyncio.sleep(0.05)
            await socket.send_json({"op": _HEARTBEAT_ACK})
        elif opcode == _IDENTIFY:
            self.identify_count += 1
            if self.identify_close_code or data["token"] != TOKEN:
                close_code = self.identify_close_code or _AUTHENTICATION_FAILED
                _close_transport(request.transport, close_code)
            elif not self.ignores_identify:
                resume_url = f"{'wss' if request.secure else 'ws'}://{request.host}/resume"
                session = self._create_session(resume_url, *data.get("shard", (0, 1)))
                session.attach_socket(socket, request.transport, 0)
        elif opcode == _RESUME:
            self.resume_attempt_count += 1
            if self.resume_close_code:
                _close_transport(request.transport, self.resume_close_code)
                return
            for session in self.sessions.values():
                if session.id == data["session_id"]:
                    self.resume_count += 1
                    session.enqueue_event(encode_event("RESUMED", {}))
                    session.attach_socket(socket, request.transport, data["seq"])
                    return
            await socket.send_json({"op": _INVALID_SESSION, "d": False})

    def _create_session(self, resume_url: str, shard_id: int, shard_count: int) -> GatewaySession:
        """Replace the session of `shard_id`, and queue its READY and GUILD_CREATE events."""
        if shard_id in self.sessions:
            self.sessions[shard_id].detach_socket()
        session = GatewaySession(str(self.identify_count), shard_id, shard_count)
        self.sessions[shard_id] = session
        guilds = [
            guild for guild in self._build_guild_payloads() if session.has_guild(int(guild["id"]))
        ]
        ready_payload = {
            "user": build_user_payload(BOT_ID),
            "guilds": [{"id": guild["id"], "unavailable": True} for guild in guilds],
            "session_id": session.id,
            "resume_gateway_url": resume_url,
            "shard": [shard_id, shard_count],
            "application": {"id": str(BOT_ID), "flags": 0},
        }
        session.enqueue_event(encode_event("READY", ready_payload))
        for guild in guilds:
            session.enqueue_event(encode_event("GUILD_CREATE", guild))
        return session
