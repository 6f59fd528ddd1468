"""A small file of each format, and shorthands for reading files."""

import io
import json
import textwrap

import pytest

from bot.errors import FileError
from bot.parsers import parse_file

ASH, ELM, MESSAGE = 810000000000000001, 810000000000000002, 820000000000000000
FIRST, SECOND = "the kettle is on, come down", "déjà vu: we had crêpes à midi"
RULE = "=" * 62

PARAGRAPHS = [
    "The ferry left before the fog had lifted, and nobody on the quay could say whether it would "
    "come back that day. We waited by the crates until the gulls lost interest in us and went off "
    "to trouble the fishermen instead.",
    "By noon the harbour master had found a pot of tea and a map that was older than the pier on "
    "which we stood. He traced the route with a spoon, stopping at every rock to tell us who had "
    "struck it and in what year.",
]
PROSE = "\n\n".join(textwrap.fill(paragraph, 70) for paragraph in PARAGRAPHS) + "\n"


def message(number, content, kind="Default", bot=False, **more):
    author = {"id": str(ASH), "name": "ash", "isBot": bot}
    return {"id": str(MESSAGE + number), "type": kind, "content": content, "author": author, **more}


def dump(value):
    return json.dumps(value, ensure_ascii=False, indent=1)


def escaped(text):
    return text.encode().decode("latin-1")


def export(*messages):
    return dump({"guild": {"id": "1"}, "channel": {"topic": "tea"}, "messages": messages})


# Each holds FIRST and SECOND, among things that nobody wrote.
FILES = {
    "plain text": f"{FIRST}\n\n{SECOND}\n",
    "JSON Lines": f'{{"content": "{FIRST}"}}\n{{"content": ""}}\n\n{{"content": "{SECOND}"}}\n',
    "JSON list": dump([{"Text": FIRST}, {"Text": None}, {"photo": "a.png"}, SECOND]),
    "markov-discord JSON": dump([{"message": FIRST}, {"message": SECOND, "attachments": ["a"]}]),
    "DiscordChatExporter JSON": export(
        message(1, FIRST),
        message(2, "Pinned a message.", "ChannelPinnedMessage"),
        message(3, "beep", bot=True),
        message(4, ""),
        message(5, SECOND, "Reply"),
    ),
    "Discord data package JSON": dump(
        [
            {"ID": MESSAGE, "Timestamp": "2025-05-01 08:00:00", "Contents": FIRST},
            {"ID": str(MESSAGE + 1), "Timestamp": "2025-05-01 08:01:00", "Contents": SECOND},
        ]
    ),
    "Telegram JSON": dump(
        {
            "name": "tea",
            "messages": [
                {"id": 1, "type": "service", "text": "pinned"},
                {"id": 2, "type": "message", "from_id": "user1", "text": FIRST},
                {"id": 3, "type": "message", "text": [{"text": SECOND[:4]}, SECOND[4:]]},
            ],
        }
    ),
    "Slack JSON": dump(
        [
            {"type": "message", "subtype": "channel_join", "ts": "1.1", "text": "<@U1> joined"},
            {"type": "message", "user": "U1", "ts": "1746086400.000100", "text": FIRST},
            {"type": "message", "user": "U3", "bot_id": "B1", "ts": "1.2", "text": "beep"},
            {"type": "message", "user": "U2", "ts": "1746086460.000200", "text": SECOND},
        ]
    ),
    "Messenger or Instagram JSON": json.dumps(
        {
            "participants": [{"name": "ash"}, {"name": "elm"}],
            "messages": [
                {"sender_name": "ash", "timestamp_ms": 4, "photos": [{"uri": "a.jpg"}]},
                {"sender_name": "ash", "timestamp_ms": 3, "content": FIRST},
                {"sender_name": "elm", "timestamp_ms": 2, "content": "elm sent an attachment."},
                {"sender_name": "elm", "timestamp_ms": 1, "content": escaped(SECOND)},
            ],
        },
        indent=1,
    ),
    "DiscordChatExporter CSV": (
        "AuthorID,Author,Date,Content,Attachments,Reactions\n"
        f'"{ASH}","ash","2025-05-01T08:00:00.0000000+00:00","{FIRST}","",""\n'
        f'"{ELM}","elm","2025-05-01T08:01:00.0000000+00:00","Joined the server.","",""\n'
        f'"{ELM}","elm","2025-05-01T08:02:00.0000000+00:00","{SECOND}","",""\n'
    ),
    "Discord data package CSV": (
        "ID,Timestamp,Contents,Attachments\n"
        f'{MESSAGE},2025-05-01 08:00:00,"{FIRST}",\n{MESSAGE + 1},2025-05-01 08:01:00,{SECOND},\n'
    ),
    "CSV": f'room;MESSAGE\nhall;"{FIRST}"\nhall;{SECOND}\n',
    "TSV": f"user\ttext\nash\t{FIRST}\nelm\t{SECOND}\n",
    "DiscordChatExporter text": (
        f"{RULE}\nGuild: Tea\nChannel: hall\n{RULE}\n\n"
        f"[01-May-25 08:00 AM] ash\n{FIRST}\n\n{{Embed}}\nA title\n\nA summary\n\n\n"
        "[01-May-25 08:01 AM] elm\nPinned a message.\n\n"
        f"[01-May-25 08:02 AM] elm (pinned)\n{SECOND}\n\n\n{RULE}\nExported 3 message(s)\n{RULE}\n"
    ),
    "WhatsApp text": (
        '5/1/25, 08:00 - ash changed the subject to "tea: at four"\n'
        f"5/1/25, 08:00 - ash: {FIRST}\n5/1/25, 08:01 - elm: <Media omitted>\n"
        f"5/1/25, 08:01 - elm: This message was deleted\n5/1/25, 08:02 - elm: {SECOND}"
    ),
    "IRC log": (
        f"--- Log opened\n08:00 <@ash> {FIRST}\n08:01 -!- elm has joined\n08:01  * elm waves\n"
        f"08:01 <ChanServ> welcome\n08:02 < elm> \x02{SECOND}\x02\n"
    ),
}


def load(data, limit=None):
    file = io.BytesIO(data.encode() if isinstance(data, str) else data)
    kind, _, found = parse_file(file, "f.dat", limit)
    return kind, list(found)


def records(data):
    return load(data)[1]


def texts(data):
    return [record.text for record in records(data)]


def refusal(data, limit=None):
    with pytest.raises(FileError, match=r"^f\.dat: ") as caught:
        load(data, limit)
    return str(caught.value)
