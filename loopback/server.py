"""The fake Discord server: simulated member actions, and the REST routes that the bot calls."""

import asyncio
import re
import ssl
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from typing import Any, Self

import orjson
from aiohttp import BodyPartReader, web
from aiohttp.typedefs import Handler

from loopback import state
from loopback.gateway import Gateway, encode_event
from loopback.state import (
    ADMIN_ID,
    BOT_ID,
    MEMBER_ID,
    TOKEN,
    JsonObject,
    LoopbackChannel,
    LoopbackMessage,
)

DEFAULT_TIMEOUT_SECONDS = 30.0
MESSAGE_CONTENT_FLAG, MESSAGE_CONTENT_LIMITED_FLAG = 1 << 18, 1 << 19
EncodedMessages = list[tuple[LoopbackMessage, bytes]]
"""Messages, each with its MESSAGE_CREATE event."""
_SERVER_SIGNATURE = "markov-bot loopback"
_FIRST_GUILD_ID = 50_000_400_000 << 22  # On shard 0 for any shard count up to 10.
_COMMAND_INTERACTION, _AUTOCOMPLETE_INTERACTION = 2, 4
_MESSAGE_CALLBACK, _DEFERRED_CALLBACK = 4, 5
_OPTION_TYPES = {str: 3, int: 4, bool: 5}


@dataclass
class RecordedResponse:
    """A message, a message edit or an interaction response that the bot sent."""

    destination_id: int
    """A channel id or an interaction id."""
    payload: JsonObject
    files: dict[str, bytes]
    is_edit: bool = False
    timestamp: float = field(default_factory=time.perf_counter)

    @property
    def content(self) -> str:
        """The message text, or an empty string."""
        return self.payload.get("content") or ""


@dataclass
class _InjectedError:
    route_pattern: re.Pattern[str]
    status: int
    remaining_count: int
    skip_count: int


class LoopbackDiscord:
    """A Discord REST API and gateway on 127.0.0.1.

    The guild at index `i` of `guild_ids` is on shard `i % shard_count`. With `ssl_context`, the
    gateway is served over TLS on a second port, `tls_port`.
    """

    def __init__(
        self,
        guild_count: int = 1,
        channels_per_guild: int = 1,
        shard_count: int = 1,
        ssl_context: ssl.SSLContext | None = None,
    ) -> None:
        self.shard_count = shard_count
        self.application_flags = MESSAGE_CONTENT_LIMITED_FLAG
        self.session_start_limit = 1000
        """The number of IDENTIFYs that `GET /gateway/bot` reports as allowed in total."""
        self.session_start_reset_ms = 86_400_000
        self.tls_port = 0
        self._ssl_context = ssl_context
        self.guild_ids = [_FIRST_GUILD_ID + (index << 22) for index in range(guild_count)]
        self.channels = [
            LoopbackChannel(guild_id + 1 + index, guild_id)
            for guild_id in self.guild_ids
            for index in range(channels_per_guild)
        ]
        self.gateway = Gateway(self._build_guild_payloads)
        self.responses: list[RecordedResponse] = []
        self.command_sync_count = 0
        self.unknown_routes: list[str] = []
        """The method and path of each request that matched no route."""
        self.injected_errors: list[_InjectedError] = []
        self._channels_by_id = {channel.id: channel for channel in self.channels}
        self._attachment_contents: dict[int, bytes] = {}
        self._original_message_ids: dict[int, int] = {}
        """The message id of each interaction's initial response, keyed by interaction id."""
        self._snowflakes = state.SnowflakeGenerator()
        self._response_recorded = asyncio.Condition()

    async def __aenter__(self) -> Self:
        application = web.Application(
            client_max_size=1 << 25, middlewares=[self._apply_injected_errors]
        )
        application.router.add_get("/gateway", self.gateway.handle_connection)
        application.router.add_get("/resume", self.gateway.handle_connection)
        application.router.add_route("*", "/{path:.*}", self._handle_rest_request)
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.port: int = self._runner.addresses[0][1]
        self.gateway_url = f"ws://127.0.0.1:{self.port}/gateway"
        if self._ssl_context:
            await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._ssl_context).start()
            self.tls_port = self._runner.addresses[1][1]
            self.gateway_url = f"wss://127.0.0.1:{self.tls_port}/gateway"
        return self

    async def __aexit__(self, *_: object) -> None:
        for session in self.gateway.sessions.values():
            session.detach_socket()
        await self._runner.cleanup()

    # Member actions

    def post_message(
        self,
        channel: LoopbackChannel,
        text: str,
        author_id: int = MEMBER_ID,
        files: Mapping[str, bytes] | None = None,
    ) -> LoopbackMessage:
        """Post `text` in `channel`. `files` maps the name of each attachment to its content."""
        attachments = tuple(self._create_attachment(*file) for file in (files or {}).items())
        message = LoopbackMessage(
            self._snowflakes.create_id(), channel, text, author_id, attachments=attachments
        )
        self.post_encoded_messages([(message, encode_event("MESSAGE_CREATE", message.to_json()))])
        return message

    def encode_messages(self, rows: Iterable[tuple[LoopbackChannel, str, int]]) -> EncodedMessages:
        """Encode `rows` of (channel, text, author id) for `post_encoded_messages`.

        Their ids are allocated now, so they must be posted before any other message.
        """
        messages = (LoopbackMessage(self._snowflakes.create_id(), *row) for row in rows)
        return [
            (message, encode_event("MESSAGE_CREATE", message.to_json())) for message in messages
        ]

    def post_encoded_messages(self, encoded_messages: EncodedMessages) -> None:
        """Queue `encoded_messages`. The gateway writes them as fast as the client reads."""
        for message, event in encoded_messages:
            message.channel.append_message(message)
            self.gateway.dispatch_event(message.channel.guild_id, event)

    def edit_message(self, message: LoopbackMessage, text: str) -> None:
        """Replace the content of `message` with `text`, and dispatch MESSAGE_UPDATE."""
        message.content, message.edited_timestamp = text, datetime.now(UTC).isoformat()
        event = encode_event("MESSAGE_UPDATE", message.to_json())
        self.gateway.dispatch_event(message.channel.guild_id, event)

    def delete_message(self, message: LoopbackMessage) -> None:
        """Remove `message` from its channel's history, and dispatch MESSAGE_DELETE."""
        channel = message.channel
        del channel.messages[message.id]
        ids = {"id": message.id, "channel_id": channel.id, "guild_id": channel.guild_id}
        event = encode_event("MESSAGE_DELETE", {key: str(value) for key, value in ids.items()})
        self.gateway.dispatch_event(channel.guild_id, event)

    async def send_command(
        self,
        channel: LoopbackChannel,
        text: str,
        author_id: int = ADMIN_ID,
        files: Mapping[str, bytes] | None = None,
        timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> RecordedResponse:
        """Post `text`, and return the bot's next message in `channel`."""
        start_index = len(self.responses)
        self.post_message(channel, text, author_id, files)
        return await self.wait_for_reply(channel.id, start_index, timeout_seconds=timeout_seconds)

    async def send_slash_command(
        self,
        channel: LoopbackChannel,
        command: str,
        author_id: int = ADMIN_ID,
        focused_option: str = "",
        **options: Any,
    ) -> RecordedResponse:
        """Invoke `command`, such as "markov next", and return the bot's first response.

        With `focused_option`, request the autocomplete choices of that option instead.
        """
        group_name, subcommand_name = command.split()
        option_payloads = [
            {"name": name, "type": _OPTION_TYPES[type(value)], "value": value}
            | ({"focused": True} if name == focused_option else {})
            for name, value in options.items()
        ]
        subcommand = {"name": subcommand_name, "type": 1, "options": option_payloads}
        interaction_id, start_index = self._snowflakes.create_id(), len(self.responses)
        interaction = {
            "id": str(interaction_id),
            "token": str(interaction_id),
            "application_id": str(BOT_ID),
            "type": _AUTOCOMPLETE_INTERACTION if focused_option else _COMMAND_INTERACTION,
            "version": 1,
            "guild_id": str(channel.guild_id),
            "channel": channel.to_json(),
            "member": state.build_member_payload(author_id),
            "attachment_size_limit": 10 << 20,
            "data": {"id": "1", "name": group_name, "type": 1, "options": [subcommand]},
        }
        event = encode_event("INTERACTION_CREATE", interaction)
        self.gateway.dispatch_event(channel.guild_id, event)
        return await self.wait_for_reply(interaction_id, start_index)

    async def wait_for_reply(
        self,
        destination_id: int,
        start_index: int = 0,
        containing: str = "",
        timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> RecordedResponse:
        """Return the first response to `destination_id` in `responses[start_index:]`.

        A DM channel has the id of its recipient. With `containing`, the content must contain that
        substring; without it, edits are ignored.
        """

        def find_reply() -> RecordedResponse | None:
            for response in self.responses[start_index:]:
                is_match = containing in response.content if containing else not response.is_edit
                if is_match and response.destination_id == destination_id:
                    return response
            return None

        async with asyncio.timeout(timeout_seconds), self._response_recorded:
            reply = await self._response_recorded.wait_for(find_reply)
        assert reply
        return reply

    def inject_error(self, route: str, status: int, count: int = 1, skip_count: int = 0) -> None:
        """Fail `count` requests that match the regex `route`, such as "POST /channels/.*".

        They get the HTTP status `status`. The first `skip_count` matching requests still succeed.
        """
        self.injected_errors.append(_InjectedError(re.compile(route), status, count, skip_count))

    # REST routes

    @web.middleware
    async def _apply_injected_errors(
        self, request: web.Request, handler: Handler
    ) -> web.StreamResponse:
        route = f"{request.method} {request.path.removeprefix('/api')}"
        for error in self.injected_errors:
            if not error.route_pattern.fullmatch(route):
                continue
            if error.skip_count:
                error.skip_count -= 1
                continue
            error.remaining_count -= 1
            if not error.remaining_count:
                self.injected_errors.remove(error)
            body = {"message": "Injected", "code": 0, "retry_after": 0.05}
            return _create_json_response(body, error.status)
        return await handler(request)

    async def _handle_rest_request(self, request: web.Request) -> web.Response:
        path = request.path.removeprefix("/api")
        segments = [int(part) if part.isdecimal() else part for part in path.split("/")[1:]]
        if segments == ["loopback"]:
            return web.Response(text=_SERVER_SIGNATURE)
        if segments[0] == "attachments":
            return web.Response(body=self._attachment_contents[int(segments[1])])
        if request.headers.get("Authorization", f"Bot {TOKEN}") != f"Bot {TOKEN}":
            return _create_json_response({"message": "401: Unauthorized", "code": 0}, 401)
        if segments[0] == "channels" and segments[1] not in self._channels_by_id:
            return _create_json_response({"message": "Unknown Channel", "code": 10003}, 404)
        if request.method == "GET" and segments[0] != "webhooks":
            result = self._get_resource(segments, request.query)
        else:
            result = await self._modify_resource(
                request.method, segments, *await _read_body(request)
            )
        if result is None:
            self.unknown_routes.append(f"{request.method} {path}")
            return _create_json_response({"message": "404: Not Found", "code": 0}, 404)
        return result if isinstance(result, web.Response) else _create_json_response(result)

    def _get_resource(self, segments: list[Any], query: Mapping[str, str]) -> object:
        """Return the JSON value or the response for a GET, or None for an unknown route."""
        match segments:
            case ["users", "@me"]:
                return state.build_user_payload(BOT_ID)
            case ["oauth2", "applications", "@me"]:
                return state.build_application_payload(self.application_flags)
            case ["gateway", "bot"]:
                return {
                    "url": self.gateway_url,
                    "shards": self.shard_count,
                    "session_start_limit": {
                        "total": self.session_start_limit,
                        "remaining": self.session_start_limit - self.gateway.identify_count,
                        "reset_after": self.session_start_reset_ms,
                        "max_concurrency": 1,
                    },
                }
            case ["channels", channel_id]:
                return self._channels_by_id[channel_id].to_json()
            case ["channels", _, "threads", "archived", _]:
                return {"threads": [], "members": [], "has_more": False}
            case ["channels", channel_id, "messages"]:
                before_id = int(query.get("before", 0))
                history = reversed(self._channels_by_id[channel_id].messages.values())
                older = (message for message in history if not before_id or message.id < before_id)
                return [message.to_json() for message in islice(older, int(query["limit"]))]
            case ["channels", channel_id, "messages", message_id]:
                if message := self._channels_by_id[channel_id].messages.get(message_id):
                    return message.to_json()
                return _create_json_response({"message": "Unknown Message", "code": 10008}, 404)
        return None

    async def _modify_resource(
        self, method: str, segments: list[Any], body: Any, files: dict[str, bytes]
    ) -> object:
        """Apply a request and return its JSON value, or None for an unknown route."""
        route: list[Any] = [method, *segments]
        match route:
            case "PUT", "applications", _, "commands":
                self.command_sync_count += 1
                return []
            case "POST", "users", "@me", "channels":
                channel = LoopbackChannel(int(body["recipient_id"]), guild_id=0)
                return self._channels_by_id.setdefault(channel.id, channel).to_json()
            case "POST", "channels", channel_id, "messages":
                await self._record_response(RecordedResponse(channel_id, body, files))
                channel = self._channels_by_id[channel_id]
                return self.post_message(channel, body.get("content") or "", BOT_ID).to_json()
            case "PATCH", "channels", channel_id, "messages", message_id:
                await self._record_response(RecordedResponse(channel_id, body, files, is_edit=True))
                channel = self._channels_by_id[channel_id]
                return LoopbackMessage(message_id, channel, body["content"], BOT_ID).to_json()
            case "POST", "interactions", interaction_id, _, "callback":
                interaction = {"id": str(interaction_id), "type": _COMMAND_INTERACTION}
                if body["type"] in (_MESSAGE_CALLBACK, _DEFERRED_CALLBACK):
                    message_id = self._snowflakes.create_id()
                    self._original_message_ids[interaction_id] = message_id
                    interaction["response_message_id"] = str(message_id)
                if body["type"] != _DEFERRED_CALLBACK:
                    response = RecordedResponse(interaction_id, body["data"], files)
                    await self._record_response(response)
                return {"interaction": interaction}
            case _, "webhooks", _, interaction_id, *subpath:
                if method in ("POST", "PATCH"):  # A PATCH completes a deferred response.
                    await self._record_response(RecordedResponse(interaction_id, body, files))
                if subpath == ["messages", "@original"]:
                    message_id = self._original_message_ids[interaction_id]
                else:
                    message_id = subpath[-1] if subpath else self._snowflakes.create_id()
                return LoopbackMessage(message_id, self.channels[0], "", BOT_ID).to_json()
        return None

    async def _record_response(self, response: RecordedResponse) -> None:
        async with self._response_recorded:
            self.responses.append(response)
            self._response_recorded.notify_all()

    def _create_attachment(self, file_name: str, content: bytes) -> JsonObject:
        attachment_id = self._snowflakes.create_id()
        self._attachment_contents[attachment_id] = content
        url = f"http://127.0.0.1:{self.port}/attachments/{attachment_id}"
        return {
            "id": str(attachment_id),
            "filename": file_name,
            "size": len(content),
            "url": url,
            "proxy_url": url,
        }

    def _build_guild_payloads(self) -> list[JsonObject]:
        channels: dict[int, list[LoopbackChannel]] = {guild_id: [] for guild_id in self.guild_ids}
        for channel in self.channels:
            channels[channel.guild_id].append(channel)
        return [state.build_guild_payload(guild_id, channels[guild_id]) for guild_id in channels]


async def _read_body(request: web.Request) -> tuple[Any, dict[str, bytes]]:
    """Return the JSON payload of `request`, and its uploaded files by name."""
    if not request.content_type.startswith("multipart/"):
        return orjson.loads(await request.read() or b"{}"), {}
    parts = {}
    async for part in await request.multipart():
        assert isinstance(part, BodyPartReader)
        parts[part.filename or ""] = bytes(await part.read())
    return orjson.loads(parts.pop("")), parts


def _create_json_response(body: object, status: int = 200) -> web.Response:
    # discord.py requires this exact content type, and treats a 429 without Via as an IP ban.
    headers = {"Content-Type": "application/json", "Via": "loopback"}
    return web.Response(body=orjson.dumps(body), status=status, headers=headers)
