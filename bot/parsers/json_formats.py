"""The messages in chat programs' JSON exports: a reader for each program, listed in `APPS`."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from bot.errors import FileError
from bot.parsers import fields, system_messages
from bot.types import MessageRecord

# Versions of DiscordChatExporter that had no name for a type wrote Discord's number for it.
_DISCORD_WRITTEN = {"default", "reply", "0", "19"}
_MAX_MENTIONS = 100
_TYPES = ("message", "service")  # of Telegram's items
_TELEGRAM_UNLEARNED = ("spoiler", "code", "pre", "blockquote", "expandable_blockquote")
_MESSENGER_KEYS = {"sender_name", "timestamp_ms", "senderName", "isUnsent"}
_SLACK_WRITTEN = (None, "", "thread_broadcast", "reply_broadcast", "me_message", "file_share")
# Mentions, channels, and links with a label. Cleaning drops the other links.
_SLACK_MARKUP = re.compile(r"<(?:[@#!][^<>]*|[^<>|\s]+\|[^<>\s]*\s[^<>]*)> ?")
_SLACK_UPLOAD = re.compile(r"<@[^<>]*> (?:uploaded|shared) a file: ")


def any_item(item: Any) -> MessageRecord | None:
    """Read a string, or an object by the names of its keys."""
    if type(item) is dict:
        if type(item.get("author")) is dict and "content" in item:
            return _discord(item)
        if "ts" in item and _is_message(item):
            return _slack(item)
        read = fields.reader(tuple(item))
        return read(item) if read else None
    if item is not None and type(item) is not str:
        raise FileError(
            "it is neither a string nor an object, so it is no message.", code="invalid_record"
        )
    return MessageRecord(text) if (text := fields.text_of(item)) else None


def _discord(item: Any) -> MessageRecord | None:
    """Read a message of DiscordChatExporter's, or of Discord's API, which it resembles."""
    if not _is_discord(item):
        raise FileError("the message has no content or no author.", code="invalid_record")
    author = item["author"]
    if author.get("isBot") or author.get("bot"):
        return None
    if (kind := item.get("type", "Default")) != "Default" and fields.label(
        str(kind)
    ) not in _DISCORD_WRITTEN:
        return None
    text = fields.text_of(item["content"])
    if "@" in text and isinstance(mentions := item.get("mentions"), list):
        text = _restore_mentions(text, mentions[:_MAX_MENTIONS])
    if not (text := system_messages.without_lost_mentions(text)):
        return None
    number, user = fields.snowflake(item.get("id")), fields.snowflake(author.get("id"))
    stamp = "" if number else fields.stamp(item.get("id"), item.get("timestamp"), author.get("id"))
    speaker = str(user) if user else fields.stamp(author.get("id") or author.get("name"))
    return fields.new(MessageRecord, (text, number, user, 0, stamp, None, speaker))


def _telegram(item: Any) -> MessageRecord | None:
    """Read a message of Telegram's result.json, without its spoilers, code and quotes."""
    if not isinstance(item, dict) or "type" not in item:
        raise FileError("it is not a Telegram message.", code="invalid_record")
    value = item.get("text")
    text = fields.text_of("".join(map(_telegram_part, value)) if type(value) is list else value)
    if not text or not _is_message(item):
        return None
    speaker = str(item.get("from_id") or item.get("from") or "")
    return MessageRecord(
        text, 0, 0, 0, fields.stamp(item.get("id"), item.get("from_id")), None, speaker
    )


def _slack(item: dict[str, Any]) -> MessageRecord | None:
    """Read a message of a Slack export, unless a bot or Slack itself wrote it."""
    by_bot = item.get("bot_id") or item.get("user") == "USLACKBOT"
    text = fields.text_of(item.get("text"))
    if by_bot or item.get("subtype") not in _SLACK_WRITTEN or _SLACK_UPLOAD.match(text):
        return None
    text = _SLACK_MARKUP.sub("", text).replace("&lt;", "<").replace("&gt;", ">")
    text = text.replace("&amp;", "&")
    return any_item({"ts": item["ts"], "user": item.get("user"), "text": text})


def _messenger(item: Any) -> MessageRecord | None:
    """Read a message of Messenger's or Instagram's, whose UTF-8 is escaped as Latin-1."""
    if not isinstance(item, dict):
        raise FileError("it is not a Messenger message.", code="invalid_record")
    is_event = item.get("type") in ("Call", "Subscribe", "Unsubscribe") or "call_duration" in item
    if is_event or item.get("is_unsent") or item.get("isUnsent"):
        return None
    value = item.get("content", item.get("text"))
    if isinstance(value, str):
        with suppress(UnicodeError):  # Exports of encrypted chats are not escaped.
            value = value.encode("latin-1").decode()
    if not (text := fields.text_of(value)) or re.fullmatch(system_messages.MESSENGER, text):
        return None
    speaker = fields.stamp(item.get("sender_name", item.get("senderName")))
    time = item.get("timestamp_ms", item.get("timestamp"))
    return MessageRecord(text, deduplication_key=fields.stamp(time, speaker), speaker=speaker)


def _is_discord(item: Any) -> bool:
    return type(item) is dict and "content" in item and type(item.get("author")) is dict


def _is_message(item: dict[str, Any]) -> bool:
    return item.get("type") == "message" or fields.label(str(item.get("type"))) == "message"


def _telegram_part(part: Any) -> str:
    """Return what may be learned of one string or entity in a message's text."""
    if isinstance(part, dict):
        part = " " if part.get("type") in _TELEGRAM_UNLEARNED else part.get("text")
    return part if isinstance(part, str) else ""


def _restore_mentions(text: str, mentions: list[Any]) -> str:
    """Turn `@Display Name` back into `<@id>`, longest name first."""
    ids: dict[str, int] = {}
    users = [user for user in mentions if isinstance(user, dict)]
    for key in ("nickname", "name"):
        for user in users:
            name, number = user.get(key), fields.snowflake(user.get("id"))
            if name and isinstance(name, str) and number:
                ids.setdefault(f"@{name}", number)
                ids.setdefault(f"@{name}#{user.get('discriminator')}", number)
    for name in sorted(ids, key=len, reverse=True):
        if name in text:
            whole_name = rf"(?<!<){re.escape(name)}(?!\w)"
            text = fields.text_of(re.sub(whole_name, f"<@{ids[name]}>", text, flags=re.ASCII))
    return text


# Each export's name, a test that its first message passes, and the reader of each message.
APPS: list[tuple[str, Callable[[dict[str, Any]], object], fields.Reader]] = [
    ("DiscordChatExporter JSON", _is_discord, _discord),
    ("Slack JSON", lambda it: "ts" in it and _is_message(it), any_item),
    ("Telegram JSON", lambda it: {"id", "text"} < set(it) and it.get("type") in _TYPES, _telegram),
    ("Messenger or Instagram JSON", lambda it: len(it.keys() & _MESSENGER_KEYS) > 1, _messenger),
    ("Discord data package JSON", {"ID", "Timestamp", "Contents"}.issubset, any_item),
    ("markov-discord JSON", lambda it: it.keys() - {"attachments"} == {"message"}, any_item),
]
