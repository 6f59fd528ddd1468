"""Tests of sentence boundary detection and segmentation across languages."""

import pytest

from bot.text.postprocessing import compile_command_pattern, escape_markdown, postprocess_sentence
from bot.text.tokenizer import are_valid_tokens, join_tokens, strip_punctuation, tokenize_message

KHMER = "ព្រឹកនេះមេឃភ្លៀងខ្លាំងណាស់ហើយខ្ញុំមិនបានទៅសាលារៀនទេ"
LAO = "ມື້ນີ້ຝົນຕົກໜັກຫຼາຍຂ້ອຍເລີຍບໍ່ໄດ້ໄປໂຮງຮຽນ"
BURMESE = "ဒီနေ့မိုးအရမ်းရွာလို့ကျွန်တော်ကျောင်းမသွားဘူး"


@pytest.mark.parametrize(
    "sentence",
    [
        "ich komme am 9. Mai vorbei",
        "Treffen ist Freitag, 13. Dezember",
        "sie wurde beim 3. Versuch fertig",
        "das war mein 18. Geburtstag",
        "das Fest am 9.5. fällt aus",
        "vom 1. bis 3. Juni",
        "wir haben 2. und 3. Klasse",
        "4. Etage rechts",
        "1. FC Köln hat gewonnen",
        "17. mai spiser vi is",
        "vi ses den 5. juni",
        "hän tuli 2. sijalle",
        "sejdeme se 9. 5. 2024 večer",
        "ma 2024. január 15. van",
        "nach dem II. Weltkrieg",
        "nimm z. B. Äpfel",
        "Z. B. so, d. h. nicht anders",
        "das dauert i. d. R. lange",
        "Tee bzw. Kaffee für ca. 3 Euro",
        "frag Prof. Özil in Zimmer Nr. 4",
        "это т. е. другое и т. д. потом",
        "читал А. С. Пушкина",
        "prends p. ex. Paris",
        "la Sra. García llegó",
        "ta f.eks. Oslo eller bl.a. Bergen",
    ],
)
def test_tokenize_message_does_not_split_at_ordinal_or_abbreviation(sentence):
    tokens = tokenize_message(sentence)
    assert join_tokens(tokens) == sentence
    assert postprocess_sentence(tokens[1:-1], compile_command_pattern(["!"])) == sentence


@pytest.mark.parametrize(
    "sentences",
    [
        "I have 2.\nYou have 3.",
        "I am 19.\nHow about you?",
        "i got 2.\nthen i left",
        "it was 2019.\nthings changed",
        "Es waren 9.\nDann gingen wir",
        "so do I.\nGood",
        "it broke on 12.04.\neach time",
        "thank u.\nsee you",
        "it costs 3.50.\npay up",
        "that is my ex.\nShe left",
    ],
)
def test_tokenize_message_splits_at_period_after_number_or_short_word(sentences):
    assert join_tokens(tokenize_message(sentences.replace("\n", " "))) == sentences


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1. eggs\n2. milk", "eggs\nmilk"),
        ("1. eggs\n1. milk", "eggs\nmilk"),
        ("3. stir\nslowly\n4. bake", "stir\nslowly\nbake"),
        ("1. Mai ist frei\n2. Mai nicht", "1. Mai ist frei\n2. Mai nicht"),
        ("1. ## eggs\n2. - milk", "eggs\nmilk"),
        ("wo?\n5. Stock", "wo?\n5. Stock"),
    ],
)
def test_tokenize_message_removes_list_numbers_but_not_ordinals(text, expected):
    assert join_tokens(tokenize_message(text)) == expected


def test_escape_markdown_escapes_only_leading_ordinal():
    assert escape_markdown("17. mai og 18. mai") == r"17\. mai og 18. mai"


@pytest.mark.parametrize("text", [KHMER, LAO, BURMESE], ids=["Khmer", "Lao", "Burmese"])
@pytest.mark.parametrize("repetition_count", [1, 10])
def test_syllable_segmentation_round_trips(text, repetition_count):
    tokens = tokenize_message(text * repetition_count)
    assert len(tokens) >= 10 * repetition_count
    assert join_tokens(tokens) == text * repetition_count
    assert are_valid_tokens(tokens, text * repetition_count)


@pytest.mark.parametrize(
    "syllables",
    ["ខ្ញុំ ស្រ ឡាញ់ អ្នក", "ຂ້ອຍ ມັກ ກິນ ເຂົ້າ ໜຽວ", "ကျွန် တော် ကျောင်း သွား မယ်"],
    ids=["Khmer", "Lao", "Burmese"],
)
def test_syllable_segmentation_preserves_diacritics_and_final_consonants(syllables):
    tokens = tokenize_message(syllables.replace(" ", ""))
    assert [strip_punctuation(token) for token in tokens if token] == syllables.split()


@pytest.mark.parametrize(
    ("text", "terminator"), [(KHMER, "។"), (BURMESE, "။")], ids=["Khmer", "Burmese"]
)
def test_tokenize_message_splits_at_khmer_and_burmese_terminators(text, terminator):
    assert (
        join_tokens(tokenize_message(f"{text}{terminator} {text}{terminator}"))
        == f"{text}{terminator}\n{text}{terminator}"
    )
