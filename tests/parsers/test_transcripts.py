import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parsers.files import RULE, load, records, refusal, texts
from tests.parsers.transcripts import LAYOUTS, NOT_CHAT, SAID, TALK, written

WORDS = st.lists(st.sampled_from(["oar", "été", "舟", "10", "yes,", ":)", "🎲"]), max_size=8)
TURNS = st.tuples(
    st.sampled_from(["Ash", "Elm", "Íris"]), WORDS.map(lambda it: " ".join(["so", *it]))
)
LINE_ENDS = st.sampled_from(["\n", "\r\n", "\r"])
TITLES = st.sampled_from(["", "\n", "Our boat club\n", "Boats, 2025\n=====\n\n"])
CHATTER = st.sampled_from(["at", "10:30", "9:15pm", "or", "5/1/25", "Ash", "row", "yes?"])


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_gives_its_messages_in_order_with_their_speakers(name):
    found = records(written(name))
    assert [it.text for it in found] == SAID
    speakers = [it.speaker for it in found]
    assert [speakers.index(it) for it in speakers] == [0, 1, 0, 3, 1]


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_transcript_saved_another_way_gives_the_same_records(name):
    text = written(name)
    saved = [text.encode("utf-16"), text.encode("utf-8-sig"), text.replace("\n", "\r\n")]
    saved += [text.rstrip(), text.replace("\n", " \n"), f"\n\n{text}\n\n"]
    saved += [f"Our boat club\n{text}", f"Boats\nSaved 1 May 2025\n\n{text}"]
    for data in saved:
        assert records(data) == records(text), data


@given(st.sampled_from(list(LAYOUTS)), st.lists(TURNS, max_size=20))
def test_any_conversation_comes_back_from_any_layout(name, more):
    assert texts(written(name, TALK + more)) == SAID + [text for _, text in more]


@given(st.sampled_from(list(LAYOUTS)), st.sampled_from(["utf-8-sig", "utf-16"]), LINE_ENDS, TITLES)
def test_ways_of_saving_combine(name, encoding, line_end, title):
    data = (title + written(name)).replace("\n", line_end).encode(encoding)
    assert records(data) == records(written(name))


@given(st.lists(st.lists(CHATTER, min_size=1, max_size=6), min_size=1, max_size=12))
def test_chat_that_mentions_times_is_plain(lines):
    said = [" ".join(["so", "then", *words]) for words in lines]
    assert texts("\n".join(said)) == said


@pytest.mark.parametrize(
    "name", ["bare time", "brackets", "name first", "Discord of 2017", "QQ", "Telegram", "LINE"]
)
def test_a_short_chat_is_read_though_nobody_speaks_twice(name):
    assert texts(written(name, [TALK[0], TALK[4]])) == [SAID[0], SAID[4]]


@pytest.mark.parametrize("name", ["dashes", "brackets", "QQ", "name first", "irssi"])
def test_a_message_may_open_with_the_name_of_another_speaker(name):
    talk = [("Ash", "Elm: ready"), ("Elm", "Ash: yes"), ("Oak", "wait"), ("Ash", "no")] * 4
    assert texts(written(name, talk)) == [text for _, text in talk]


@pytest.mark.parametrize(
    ("line", "stamp"),
    [
        ("[01.05.2025] [20:00] <@ash> hi", "[01.05.2025] [20:00] ash"),
        ("\u200e[5/1/25, 8:00:03\u202fPM] \u200eash: hi", "5/1/25, 8:00:03 PM ash"),
        ("1/5/25 20:00 - Ash Tree: hi", "1/5/25 20:00 Ash Tree"),
        (f"{RULE}\nGuild: Tea\n\n[01-May-25 08:00 AM] ash\nhi", "01-May-25 08:00 AM ash"),
    ],
)
def test_stamps_stay_as_they_are_in_the_keys_of_earlier_seeds(line, stamp):
    assert [it.deduplication_key for it in records(line)] == [stamp]


@pytest.mark.parametrize("name", ["irssi", "WhatsApp, US", "Slack", "DiscordChatExporter"])
def test_messages_survive_block_boundaries(name):
    assert texts(written(name, TALK * 5000)) == SAID * 5000


@pytest.mark.parametrize("name", ["WhatsApp, US", "WhatsApp, iOS of 2015", "Telegram", "Discord"])
def test_long_messages_keep_their_lines(name):
    talk = [(who, f"{text}\n10:30 - lunch: soup\nNote: bring\nbowls") for who, text in TALK]
    assert texts("Our boat club\n" + written(name, talk)) == [text for _, text in talk]


@pytest.mark.parametrize("name", NOT_CHAT)
def test_other_texts_with_times_and_names_are_plain(name):
    kind, found = load(NOT_CHAT[name])
    assert (kind, [it.text for it in found]) == ("plain text", NOT_CHAT[name].split("\n"))


@pytest.mark.parametrize(
    "line",
    [
        "20:1{m} {n} {t}",
        "2025-05-01 20:1{m} ~{n}~ {t}",
        "{n} @ 20:1{m} => {t}",
        "{n}: {t} (20:1{m})",
    ],
)
def test_an_unknown_layout_is_refused_at_its_first_line(line):
    lines = [line.format(m=m, n=who, t=text) for m, (who, text) in enumerate(TALK)]
    cause = refusal("\n".join(["Boats", "", *lines]))
    assert "line 3: it looks like a chat transcript" in cause
    assert "oar" not in cause


@pytest.mark.parametrize("second", ["Twitch video", "Telegram"])
def test_a_change_of_layout_is_refused_where_it_happens(second):
    assert "line 6: it looks like" in refusal(written("WhatsApp, US") + written(second))


def test_two_ways_of_writing_the_time_are_read_together():
    assert texts(written("WhatsApp, US") + written("WhatsApp, iOS of 2015")) == SAID * 2


def test_one_speaker_may_have_a_phrase_for_a_name():
    assert texts("1/5/25 20:00 - Ash at work: hi\n2/5/25 09:00 - Ash at work: ho") == ["hi", "ho"]


def test_an_export_without_messages_is_refused():
    assert "no messages" in refusal(f"{RULE}\nGuild: Tea\nChannel: hall\n{RULE}\n")


def test_a_group_of_mostly_notices_is_still_a_transcript():
    notices = ["Messages and calls are end-to-end encrypted.", *["elm joined"] * 9, "ash: hi"]
    assert texts("".join(f"5/1/25, 08:00 - {it}\n" for it in notices)) == ["hi"]


@pytest.mark.parametrize("name", ["WhatsApp, US", "WhatsApp, iOS of 2015"])
@pytest.mark.parametrize(
    "notice",
    [
        "Diese Nachricht wurde gelöscht.",
        "Vous avez supprimé ce message.",
        "Mensagem apagada",
        "Данное сообщение удалено",
        "تم حذف هذه الرسالة",
        "Pesan ini dihapus",
        "Llamada perdida",
        "\u200ePTT-20250501-WA0007.opus (plik załączony)",
        "Mappa del lago.pdf (file allegato)",
        "<Mídia oculta>",
        "<Anhang: 00000012-PHOTO-2025-05-01.jpg>",
        "imagen omitida",
        "image absente",
        "Se elimino\u0301 este\xa0mensaje.",
        "UMFRAGE:\nWann?\nOPTION: heute (2 Stimmen)",
        "2015-05-01-PHOTO-00000001.jpg <attached>",
        "[Sticker]",
    ],
)
def test_notices_in_the_place_of_a_message_are_left_out(name, notice):
    assert texts(written(name, [*TALK, ("Ash", notice)])) == SAID


@pytest.mark.parametrize(
    "mark", ["<Mensagem editada>", "<Ce message a été modifié>", "<Сообщение изменено>"]
)
def test_an_edited_message_loses_its_mark(mark):
    assert texts(written("WhatsApp, US", [("Ash", f"one\ntwo {mark}")])) == ["one\ntwo"]


@pytest.mark.parametrize(
    "said",
    ["map.pdf (the old one)", "this message was deleted, why", "a <b c>", "[sighs]", "<edit>"],
)
@pytest.mark.parametrize("name", ["WhatsApp, US", "LINE"])
def test_what_only_resembles_a_notice_is_kept(name, said):
    assert texts(written(name, [*TALK, ("Ash", said)])) == [*SAID, said]


def test_line_unquotes_a_message_of_several_lines():
    talk = [*TALK, ("Ash", '"one\n""two"""'), ("Elm", "☎ Call time 0:12"), ("Elm", "text")]
    assert texts(written("LINE", talk)) == [*SAID, 'one\n"two"', "text"]


@pytest.mark.parametrize(
    "start",
    [
        "5/1/25, 8:00\u202fPM - ",
        "01.05.2025, 20:00 - ",
        "1/5/25 8:00 p.\xa0m. - ",
        "2025. 5. 1. 오후 8:00 - ",
        "[01.05.25, 20:00:03] ",
        "\u200e[5/1/25, 8:00:03\u202fPM] ",
        "\ufeff[01/05/2025 à 20:00:03] ",
    ],
)
def test_whatsapp_dates_and_continuation_lines(start):
    text = f"{start}ash: one: two\n\nthree\n{start}elm left\n{start}+1 555 0100: four\n"
    assert texts(text) == ["one: two\n\nthree", "four"]


def test_whatsapp_placeholders_go_and_captions_stay():
    android = [
        "<Medien ausgeschlossen>",
        "a.jpg (file attached)\nour cat",
        "null",
        "<3",
        "\u200eok",
    ]
    assert texts("\n".join(f"5/1/25, 08:00 - ash: {t}" for t in android)) == ["our cat", "<3", "ok"]
    ios = ["\u200eBild weggelassen", "soon \u200e<This message was edited>"]
    assert texts("\n".join(f"[01.05.25, 20:00:03] ash: {t}" for t in ios)) == ["soon"]


@pytest.mark.parametrize(
    "time",
    [
        "[20:00]",
        "20:00:03",
        "(8:00 PM)",
        "[2025-05-01 20:00:03]",
        "2025-05-01T20:00:03.120Z",
        "May 01 20:00:03",
        "1746129603",
    ],
)
def test_irc_timestamps(time):
    kind, (first, second) = load(f"{time} <ash> elm: hi\n{time} <robot>\telm: hi\n")
    assert (kind, first.text, second.text) == ("IRC log", "elm: hi", "elm: hi")
    assert first.deduplication_key != second.deduplication_key


def test_an_irc_log_without_times_may_talk_about_markup():
    assert texts("<ash> try <b>this</b>\n<elm> thanks\n") == ["try <b>this</b>", "thanks"]


def test_an_irc_log_of_mostly_joins():
    assert texts("08:00 -!- elm has joined\n" * 500 + "08:01 <elm> hi\n") == ["hi"]


def test_exporter_text_keeps_lines_that_resemble_headers():
    start = f"{RULE}\nGuild: Tea\n{RULE}\n\n[Thursday, 1 May 2025 20:00] ash"
    body = "one\n\n[1] two\n\n[20:00] three"
    assert texts(f"{start}\n{body}\n") == [body]
    assert records(f"{start} (pinned)\n{body}\n") == records(f"{start}\n{body}\n")
