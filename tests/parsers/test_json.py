import html
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.types import MessageRecord
from tests.parsers.files import (
    ASH,
    ELM,
    FILES,
    MESSAGE,
    escaped,
    export,
    message,
    records,
    refusal,
    texts,
)

SAID = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=20)


def one(**item):
    (record,) = records(json.dumps(item))
    return record


def test_an_export_keeps_its_tokens_ids_and_keys():
    assert one(content="a b", tokens=["a", "b"], id=str(MESSAGE), author=str(ASH)) == MessageRecord(
        "a b", MESSAGE, ASH, tokens=["a", "b"], speaker=str(ASH)
    )
    assert one(content="a", key=str(-(2**63))) == MessageRecord("a", -(2**63))


@pytest.mark.parametrize("tokens", ["ab", ["a", 1], {"a": 1}, None, ["\ud800"]])
def test_other_tokens_are_dropped(tokens):
    assert one(content="a", tokens=tokens).tokens is None


@pytest.mark.parametrize("value", [7, "u7", -MESSAGE, 2**63, str(2**63), True, [ASH], "9" * 5000])
def test_other_ids_only_tell_messages_apart(value):
    for record in one(content="a", id=value), one(content="a", author=value):
        assert (record.id, record.author_id) == (0, 0)
        assert record.deduplication_key


def test_lone_surrogates_are_dropped():
    assert one(content="a\ud800b", author="\udc00c") == MessageRecord(
        "ab", deduplication_key="c", speaker="c"
    )
    assert texts(json.dumps(["a\ud800b", "🎲"])) == ["ab", "🎲"]


def test_a_long_first_line_is_still_json_lines():
    assert len(records((json.dumps({"content": "é" * 100_000}) + "\n") * 2)) == 2


def test_the_exporter_gives_ids_in_any_key_order():
    text = json.dumps({"messages": [message(1, "hi")], "guild": {}})
    assert records(text) == [MessageRecord("hi", MESSAGE + 1, ASH, speaker=str(ASH))]


def test_mentions_become_ids_again():
    mentions = [
        {"id": str(ASH), "name": "ash", "nickname": "Ash"},
        {"id": str(ELM), "name": "elm", "discriminator": "0042", "nickname": "Ash (tall)"},
    ]
    text = export(message(1, "@Ash (tall), @Ash, @elm#0042, @Ashen, @oak", mentions=mentions))
    assert texts(text) == [f"<@{ELM}>, <@{ASH}>, <@{ELM}>, @Ashen, @oak"]


def test_mentions_of_what_is_gone_are_left_out():
    said = ["ask @Unknown first", "see #deleted-channel", "@deleted-role", "@Unknowns are fine"]
    text = export(*(message(number, it) for number, it in enumerate(said)))
    assert texts(text) == ["ask first", "see", "@Unknowns are fine"]


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("oars &amp; rope &lt;3 &amp;lt; &copy;", "oars & rope <3 &lt; &copy;"),
        ("<@U01AB> <!here> meet in <#C01|dock> soon", "meet in soon"),
        ("read <https://a.example/x|the tide table> first", "read first"),
        ("&gt; quoted\nmine", "> quoted\nmine"),
    ],
)
def test_slack_markup_is_undone(written, read):
    item = {"type": "message", "user": "U1", "ts": "1.5", "text": written}
    assert texts(json.dumps([item])) == texts(json.dumps(item)) == [read]


@pytest.mark.parametrize("kind", ["spoiler", "code", "pre", "blockquote"])
def test_telegram_hides_what_discord_would(kind):
    parts = ["it was ", {"type": kind, "text": "the cook"}, {"type": "bold", "text": "really"}]
    (text,) = texts(json.dumps({"messages": [{"id": 1, "type": "message", "text": parts}]}))
    assert text.split() == ["it", "was", "really"]


@given(SAID)
def test_any_text_comes_back_from_its_escapes(said):
    slack = {"type": "message", "ts": "1.5", "text": html.escape(said, quote=False)}
    messenger = {"sender_name": "ash", "timestamp_ms": 1, "content": escaped(said)}
    assert texts(json.dumps([slack])) == texts(json.dumps({"messages": [messenger]})) == [said]


def test_messenger_text_is_unescaped_and_its_notices_left_out():
    said = ["voilà", "привет 🎲", "Liked a message", "Reacted 😂 to your message", "I sent a photo"]
    items = [{"sender_name": "ash", "timestamp_ms": 1, "content": escaped(it)} for it in said]
    items.append({**items[0], "content": "ash called you.", "call_duration": 5})
    items.append({"senderName": "elm", "timestamp": 2, "isUnsent": False, "text": "déjà 🎲"})
    assert texts(json.dumps({"messages": items})) == [*said[:2], said[-1], "déjà 🎲"]


@pytest.mark.parametrize("kind", [kind for kind in FILES if "JSON" in kind and "Lines" not in kind])
def test_a_document_cut_anywhere_is_refused(kind):
    text = FILES[kind]
    for end in range(1, len(text)):
        refusal(text[:end])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"content": "a"}\n{"content": "b', "line 2: the JSON is cut short"),
        ('{"content": "a\n{"content": "b"}\n', "line 1: the JSON is cut short"),
        ('[\n"a",\n"b",\n]', "line 4: the JSON is damaged"),
        ('["a", "b"]\n["c"]', "line 2: more follows"),
        ('[{"text": "a"}, {"text": {}}]', "record 2: the text is a list or an object"),
        ('[{"title": "a"}]', "named content, message or text"),
        ('{"title": "a"}', "named content, message or text"),
        ('{\n"title": "a"\n}', "unknown shape"),
        ('{"messages": [{"body": "a"}]}', "unknown shape"),
        ('{"chats": {"list": []}}', "single chat"),
        ('{"messages": []}', "no messages"),
        ("[1, 2]", "record 1"),
        ('```json\n["a", "b"]\n```', "code fence"),
        ("[" * 500_000, "nested too deeply"),
        ('{"content": "a"}\n' + "[" * 500_000, "line 2: the JSON is nested too deeply"),
        (f"[{'1' * 5000}]", "number"),
        (json.dumps(["a" * 100_001]), "record 1: the message is longer than 100,000"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals_name_the_place_and_cause(text, cause):
    assert cause in refusal(text)
