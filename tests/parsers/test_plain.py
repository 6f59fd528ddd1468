import textwrap

import pytest

from tests.parsers.files import PARAGRAPHS, PROSE, load, texts

VERSE = [
    "The lantern swings above the door and counts the hours of rain,",
    "And every cart that leaves the town comes rattling home again,",
    "The miller sleeps beside his wheel, the baker by his bread,",
    "And only we are left awake to say what should be said.",
]


def test_wrapped_prose_rejoins_however_long():
    assert texts(PROSE) == PARAGRAPHS
    assert texts((PROSE + "\n") * 1000) == PARAGRAPHS * 1000


def test_prose_without_blank_lines_rejoins():
    assert " ".join(texts(PROSE.replace("\n\n", "\n") * 3)) == " ".join(PARAGRAPHS * 3)
    text = " ".join(PARAGRAPHS * 400)
    pieces = texts(textwrap.fill(text, 72))
    assert " ".join(pieces) == text
    assert len(pieces) < 100


def test_short_verse_within_prose_keeps_its_lines():
    verse = ["Row, row, the tide is low,", "the gulls are gone,", "and so we go."]
    assert texts("\n".join([PROSE, *verse, "", PROSE])) == [*PARAGRAPHS, *verse, *PARAGRAPHS]


@pytest.mark.parametrize(
    "lines",
    [
        VERSE * 5,
        [f"so that makes {n} times i have lost my keys on the way to the shop" for n in range(50)],
        [f"that makes {n} times I have lost my keys on the way to the shop." for n in range(50)],
        ["[laughs] that was close", "it was"],
        ["[1] see the note", "[2] and this one"],
        ['["quoted"] words follow'],
        ["{curly} braces", "are fine"],
        ["well, maybe", "yes, please", "no, thanks"],
        ["call, text, whatever", "i do not mind", "really"],
        ["message", "me later, please"],
        ["one", "08:00 <ash> a pasted line", "two", "three"],
        ["one", "5/1/25, 08:00 - ash: a pasted line", "two", "three"],
    ],
)
def test_other_text_keeps_its_lines(lines):
    kind, found = load("\n".join(lines))
    assert (kind, [record.text for record in found]) == ("plain text", lines)


def test_gutenberg_boilerplate_is_left_out():
    book = (
        "A licence\n\n*** START OF THE PROJECT GUTENBERG EBOOK THE\nFERRY ***\n\n"
        f"Produced by volunteers\nand others\n\n{PROSE}\nEnd of Project Gutenberg's The Ferry\n\n"
        "*** END OF THE PROJECT GUTENBERG EBOOK THE FERRY ***\n\nMore licence\n"
    )
    assert texts(book) == PARAGRAPHS
    assert texts(book * 2) == PARAGRAPHS * 2


def test_a_book_on_one_line_is_cut_at_sentence_ends():
    text = " ".join(PARAGRAPHS * 3000)
    pieces = texts(text)
    assert " ".join(pieces) == text
    assert all(len(piece) <= 4000 and piece.endswith(".") for piece in pieces)
    assert texts(text.encode("utf-16")) == pieces


def test_a_line_without_sentences_is_cut_at_spaces():
    assert " ".join(texts("word " * 5000)).split() == ["word"] * 5000
