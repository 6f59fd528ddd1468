"""What holds for every format: packing, encodings, limits and damage."""

import gzip
import io
import random
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.errors import FileError
from bot.parsers import parse_file
from tests.parsers.files import (
    FILES,
    FIRST,
    PROSE,
    SECOND,
    export,
    load,
    message,
    records,
    refusal,
    texts,
)


@pytest.mark.parametrize("kind", FILES)
def test_only_what_people_wrote_is_read(kind):
    assert load(FILES[kind])[0] == kind
    assert texts(FILES[kind]) == [FIRST, SECOND]


@pytest.mark.parametrize("kind", FILES)
def test_saving_another_way_changes_nothing(kind):
    text = FILES[kind]
    saved = [text.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")]
    saved += [text.replace("\n", "\r\n"), text.replace("\n", "\r"), gzip.compress(text.encode())]
    for data in saved:
        assert load(data) == load(text)


@pytest.mark.parametrize(
    ("encoding", "line"),
    [
        ("utf-8", "(╯°□°)╯︵ ┻━┻ 🎲"),
        ("utf-16", "dice 🎲"),
        ("cp1252", "voilà, it’s “très” late"),
        ("cp1250", "Dziękuję, właśnie wróciłem z pracy i muszę się położyć."),
        ("cp1251", "Сегодня вечером мы собираемся играть в настольные игры."),
        ("cp932", "今日はとても良い天気ですね。散歩に行きましょう。"),
    ],
)
@pytest.mark.parametrize("before", [0, 30_000])
def test_encodings_are_found_however_late_they_show(encoding, line, before):
    assert texts(("only ascii here\n" * before + line + "\n").encode(encoding))[-1] == line


@pytest.mark.parametrize(
    ("encoding", "unit"),
    [("utf-8", "あ🎲"), ("utf-8", "a 🎲🎲"), ("utf-16", "a 🎲🎲"), ("utf-16-be", "a 🎲🎲")],
)
def test_characters_survive_block_boundaries(encoding, unit):
    for shift in range(1, 4):
        text = "x" * shift + unit * 90_000
        assert "".join(texts(text.encode(encoding))).replace(" ", "") == text.replace(" ", "")


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Ça ira mieux demain\nnous étions à la rivière\nil était déjà très tard"),
        ("cp1252", "mañana vamos al río\n¿quién trae los remos?\nyo no sé nadar"),
        ("cp1254", "yarın sabah göle gidiyoruz\nkürekleri kim getirecek\nben çay yaparım"),
        ("cp1253", "αύριο πάμε στη λίμνη\nποιος θα φέρει τα κουπιά"),
        ("koi8-r", "завтра идём на озеро\nкто возьмёт вёсла и воду"),
        ("gbk", "明天我们一起去湖边划船\n谁来带水和吃的东西"),
        ("cp949", "내일 아침에 호수에 갑시다\n누가 물을 가져올까요"),
    ],
)
def test_a_few_lines_show_their_code_page(encoding, text):
    assert texts(text.encode(encoding)) == text.split("\n")


@pytest.mark.parametrize(
    "line", ["où est la clé du bateau", "кто возьмёт вёсла", "明日は湖に行く", "już idę"]
)
@pytest.mark.parametrize("start", ["", "08:00 <ash> "])
def test_a_stray_byte_leaves_the_other_lines_whole(start, line):
    data = f"{start}{line}\n".encode() * 3 + start.encode() + b"ol\xe9\n"
    assert texts(data)[:3] == [line] * 3


def test_a_short_line_is_not_taken_for_utf8_by_chance():
    lines = ["хто візьме весла і воду на озеро", "Ні", "завтра ми йдемо дуже рано"]
    assert texts("\n".join(lines).encode("cp1251")) == lines


def test_an_irc_log_does_without_a_late_line_in_another_encoding():
    log = "08:00 <ash> très bien\n".encode() * 40_000
    assert texts(log + b"08:01 <elm> ol\xe9\n" + log) == ["très bien"] * 80_000


def test_a_late_bad_byte_is_placed():
    assert "line 100,001: the text is not valid UTF-8" in refusal(
        "très bien\n".encode() * 100_000 + b"\xff\n"
    )


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf \r\n", "empty"),
        (b"PK\x03\x04rest", "messages.json"),
        (b"%PDF-1.7\n", "PDF"),
        (b"\x89PNG\r\n", "image"),
        (b"<!DOCTYPE html>\n<p>hello</p>", "HTML"),
        (random.Random(1).randbytes(5000), "text"),
        (gzip.compress(PROSE.encode())[:-3], "cut short"),
        (gzip.compress(PROSE.encode())[:-8] + bytes(8), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused_with_their_cause(data, cause):
    assert cause in refusal(data)


def test_the_limit_counts_unpacked_bytes():
    packed = gzip.compress(b"word\n" * 1000)
    assert len(load(packed, limit=5000)[1]) == 1000
    assert "limit of 4,999 bytes" in refusal(packed, limit=4999)


@pytest.mark.parametrize(
    ("start", "filler"),
    [
        ('["a", "', "secret "),
        ('{"content": "a"}\n{"content": "', "secret "),
        ('id,text\n1,"', "secret\n"),
        ("id,text\n1,", '"secret\n",'),
        ("08:00 <ash> ", "secret "),
        ("5/1/25, 08:00 - ash: a\n5/1/25, 08:00 - ash: a\n", "secret\n"),
    ],
)
def test_an_endless_record_is_refused_early(start, filler):
    file = io.BytesIO(f"{start}{filler * 1_000_000}".encode())
    with pytest.raises(FileError, match=r"line [\d,]+: the \w+ is longer than") as caught:
        list(parse_file(file, "f.dat")[-1])
    assert "secret" not in str(caught.value)
    assert file.tell() < 4_000_000


def test_memory_does_not_grow_with_the_file():
    def peak(count):
        file = io.BytesIO(export(*[message(1, "word " * 400)] * count).replace("\n", "").encode())
        tracemalloc.start()
        try:
            assert sum(1 for _ in parse_file(file, "f.dat")[-1]) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(10_000) < 1.2 * peak(2500)


JUNK = [b"", b"\0", b"\xff", b'"', b"\\ud800", b"\n", b",", b"[", b"{", b"}", b"null", b"9" * 30]


@st.composite
def mutations(draw, text):
    """Draw a file's bytes with a few stretches cut, replaced or doubled."""
    forms = [text.encode()] * 8 + [text.encode("utf-16"), gzip.compress(text.encode(), mtime=0)]
    data = draw(st.sampled_from(forms))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        end = start + draw(st.sampled_from([0, 1, 5, 40, len(data)]))
        patch = draw(st.sampled_from([*JUNK, data[start:end] * 2]) | st.binary(max_size=2))
        data = data[:start] + patch + data[end:]
    return data


@pytest.mark.parametrize("kind", [*FILES, "prose"])
@settings(max_examples=150)
@given(data=st.data())
def test_a_mutated_file_is_read_or_refused(kind, data):
    content = FILES.get(kind, PROSE)
    error_message = None
    try:
        found = records(data.draw(mutations(content)))
    except FileError as error:
        error_message = str(error)
    if error_message is not None:
        assert error_message.startswith("f.dat: ")
        assert "kettle" not in error_message
        assert records(content), "the unmutated file is accepted"
        return
    assert found
    for record in found:
        assert record.text.strip()
        assert (record.text + record.deduplication_key + record.speaker).encode()
        assert -(2**63) <= record.id < 2**63
        assert 0 <= record.author_id < 2**63
