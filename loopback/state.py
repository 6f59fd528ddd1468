"""Guilds, channels and messages, and their payloads in the Discord API."""

import time
from dataclasses import dataclass, field
from typing import Any

JsonObject = dict[str, Any]

TOKEN = "bG9vcGJhY2s.only.for-the-loopback-server"
BOT_ID, ADMIN_ID, MEMBER_ID = (100_000_000_000_000_000 + offset for offset in range(3))
"""User ids. `ADMIN_ID` owns every guild; any other id has the permissions of @everyone."""
_DISCORD_EPOCH_MS = 1_420_070_400_000
_ADMINISTRATOR_PERMISSIONS = "8"
_EVERYONE_PERMISSIONS = str(sum(1 << bit for bit in (10, 11, 15, 16, 31)))
_TIMESTAMP = "2020-01-01T00:00:00+00:00"
_PARTIAL_MEMBER = {"roles": [], "joined_at": _TIMESTAMP, "flags": 0, "deaf": False, "mute": False}


class SnowflakeGenerator:
    """A generator of strictly increasing Discord ids that encode the current time."""

    def __init__(self) -> None:
        self._last_id = 0

    def create_id(self) -> int:
        """Return an id that is greater than all previous ones."""
        self._last_id = max(self._last_id + 1, int(time.time() * 1000 - _DISCORD_EPOCH_MS) << 22)
        return self._last_id


@dataclass(eq=False)
class LoopbackChannel:
    """A text channel with its message history. `guild_id` is 0 for a DM channel."""

    id: int
    guild_id: int
    messages: dict[int, LoopbackMessage] = field(default_factory=dict, repr=False)
    last_message_id: int = 0
    name: str = ""

    def append_message(self, message: LoopbackMessage) -> None:
        """Add `message`, which must have the highest id, to the history. No event is sent."""
        self.messages[message.id] = message
        self.last_message_id = message.id

    def to_json(self) -> JsonObject:
        """Return the channel object of the Discord API."""
        if not self.guild_id:
            return {"id": str(self.id), "type": 1, "recipients": [build_user_payload(MEMBER_ID)]}
        return {
            "id": str(self.id),
            "guild_id": str(self.guild_id),
            "type": 0,
            "name": self.name or f"channel-{self.id % 10_000}",
            "position": 0,
            "permission_overwrites": [],
            "last_message_id": str(self.last_message_id) if self.last_message_id else None,
        }


@dataclass(slots=True, eq=False)
class LoopbackMessage:
    """A message in a `LoopbackChannel`."""

    id: int
    channel: LoopbackChannel
    content: str
    author_id: int
    edited_timestamp: str | None = None
    attachments: tuple[JsonObject, ...] = ()

    def to_json(self) -> JsonObject:
        """Return the message object of the Discord API."""
        payload: JsonObject = {
            "id": str(self.id),
            "channel_id": str(self.channel.id),
            "type": 0,
            "content": self.content,
            "author": build_user_payload(self.author_id),
            "timestamp": _TIMESTAMP,
            "edited_timestamp": self.edited_timestamp,
            "attachments": self.attachments,
            "embeds": [],
            "mentions": [],
            "mention_roles": [],
            "mention_everyone": False,
            "pinned": False,
            "tts": False,
        }
        if self.channel.guild_id:
            payload |= {"guild_id": str(self.channel.guild_id), "member": _PARTIAL_MEMBER}
        return payload


def build_user_payload(user_id: int) -> JsonObject:
    """Return the user object of `user_id`."""
    return {
        "id": str(user_id),
        "username": f"user{user_id % 1000}",
        "discriminator": "0",
        "avatar": None,
        "bot": user_id == BOT_ID,
    }


def build_member_payload(user_id: int) -> JsonObject:
    """Return the guild member object of `user_id`, with its resolved permissions."""
    permissions = _ADMINISTRATOR_PERMISSIONS if user_id == ADMIN_ID else _EVERYONE_PERMISSIONS
    return {**_PARTIAL_MEMBER, "user": build_user_payload(user_id), "permissions": permissions}


def build_guild_payload(guild_id: int, channels: list[LoopbackChannel]) -> JsonObject:
    """Return the GUILD_CREATE payload of `guild_id`, which contains `channels`."""
    everyone_role = {
        "id": str(guild_id),
        "name": "@everyone",
        "permissions": _EVERYONE_PERMISSIONS,
        "position": 0,
    }
    return {
        "id": str(guild_id),
        "name": "server",
        "owner_id": str(ADMIN_ID),
        "unavailable": False,
        "member_count": 3,
        "roles": [everyone_role],
        "members": [build_member_payload(BOT_ID)],
        "channels": [channel.to_json() for channel in channels],
    }


def build_application_payload(flags: int) -> JsonObject:
    """Return the bot's application object, with the application flags `flags`."""
    return {
        "id": str(BOT_ID),
        "name": "markov",
        "description": "",
        "icon": None,
        "bot_public": False,
        "bot_require_code_grant": False,
        "owner": build_user_payload(ADMIN_ID),
        "verify_key": "",
        "flags": flags,
    }
