import csv
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parsers.files import ASH, FILES, load, records, refusal, texts

TABLE = FILES["DiscordChatExporter CSV"]
HEADER, ROWS = TABLE.split("\n", 1)


@pytest.mark.parametrize(
    "text",
    [
        f"Our chat, exported\n\n{TABLE}",
        f"sep=,\n{TABLE}",
        f"{HEADER.upper()}\n{ROWS}",
        f"{HEADER.replace('ID', ' ID').replace(',', ' , ')}\n{ROWS}",
        f"{HEADER}\n\n,,,,,\n  \n{ROWS},,,,,\n",
        f"{HEADER}\n{TABLE}",
        HEADER.replace(",", ";") + ";\n" + ROWS.replace('","', '";"').replace("\n", ";\n"),
        TABLE.replace("T08", " 10").replace(".0000000+00:00", "+02:00"),
    ],
)
def test_a_table_saved_another_way_gives_the_same_records(text):
    assert load(text) == load(TABLE)


@given(st.lists(st.text('ab ,;|\t"\n', max_size=12), min_size=1), st.sampled_from(",;|\t"))
def test_any_cells_come_back_with_any_separator(cells, separator):
    said = [f"so{cell}on" for cell in cells]
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([("id", "text"), *enumerate(said)])
    assert texts(file.getvalue()) == [re.sub(" +\n", "\n", it) for it in said]


def test_authors_are_kept_and_repeats_told_apart():
    assert records(TABLE)[0].author_id == ASH
    first, second = records("Author;Date;Content;\nash;1 May;hi;\nash;2 May;hi;\n")
    assert first.deduplication_key != second.deduplication_key


def test_cells_may_span_lines_and_stand_alone():
    assert texts('text\r\n"one,\r\n\r\n""two"""\r\nthree\r\n') == ['one,\n\n"two"', "three"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("city,size\nOslo,7\nBern,1\n", "line 1: the table has no column named content"),
        ("Towns\n\ncity\tsize\nOslo\t7\nBern\t1\nRiga\t6\n", "line 3: the table has no column"),
        ('id,text\n1,"a\nb"\n2,"cut', "line 4: a quoted cell is cut short"),
        ("id,text\n1,a, b\n", "line 2: the header has 2 columns, but this row has 3"),
        ("id,text,date\n1,a", "line 2: the header has 3 columns, but this row has 2"),
        (HEADER, "no messages"),
    ],
)
def test_refusals_name_the_place_and_cause(text, cause):
    assert cause in refusal(text)


@pytest.mark.parametrize("header", ["author ,content ", "content,author  ", "content "])
def test_header_with_trailing_spaces_is_parsed(header):
    cells = {"author": "Ash", "content": "the kettle is on"}
    row = ",".join(cells[name.strip()] for name in header.split(","))
    assert texts(f"{header}\n{row}\n") == ["the kettle is on"]
