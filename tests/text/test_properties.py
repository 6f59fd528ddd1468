"""Property-based tests of tokenization and postprocessing."""

import re

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from bot.text.cleaning import MAX_TOKEN_LENGTH, NO_SPACE_MARKER
from bot.text.pii import find_private_tokens
from bot.text.postprocessing import compile_command_pattern, escape_markdown, postprocess_sentence
from bot.text.segmentation import segment_unspaced_text
from bot.text.tokenizer import (
    _tokenize_general_message,
    are_valid_tokens,
    join_tokens,
    normalize_token,
    tokenize_message,
)

MESSAGE_FRAGMENTS = [
    *"*_~`|\\<>[]()@#:./\"'\n \t-+$",
    *["||", "```", "**", ". ", "猫が", "好き。", "ดี", "ខ្ញុំ", "។", "ເຂົ້າ", "မယ်", "😀"],
    *["a", "B", "é", "7", "٧", "4111", "555", "net", "gg", "www", "z. ", "17. ", "pin "],
    *["\u200b", "\u200d", "\ufe0f", "\x00", "\x01", "\x02", "\ud800", "\u3000", "´", "İ"],
    *["<@1>", "</a b:1>", ":ab:"],
]
MESSAGE_STRATEGY = (
    st.lists(st.sampled_from(MESSAGE_FRAGMENTS), max_size=20).map("".join) | st.text()
)
WORD_LIST_STRATEGY = st.lists(
    st.text("abcdefghijklmnopqrstuvwxyz", min_size=1, max_size=12), max_size=6
)
FAST_PATH_FRAGMENTS = [
    *"aI  ,'\"()-_:;@7",
    *[". ", "? ", "!", ".", ": ", " :)", " :P", "zqxv", "net", "dot", "pw", " is ", "www", "Mr"],
    *[
        "pass",
        "word",
        " is sunshine",
        " @bob",
        "mp3",
        "..",
        "’",
        "/",
        "gg",
        "discord ",
        " :ab:",
        " @pin",
    ],
]
OBFUSCATION_MARKERS = ["\u200b", "\u2060", "\u00ad", "**", "~~"]


@settings(max_examples=4000)
@given(MESSAGE_STRATEGY)
def test_tokenize_message_returns_valid_tokens(text):
    tokens = tokenize_message(text)
    assert not tokens or are_valid_tokens(tokens, join_tokens(tokens))
    assert all(normalize_token(token) for token in tokens if token)
    assert all(len(token.removeprefix(NO_SPACE_MARKER)) <= MAX_TOKEN_LENGTH for token in tokens)
    assert not re.search("[\x00-\x09\x0b-\x1f]", join_tokens(tokens))
    assert not find_private_tokens(tokens)


@settings(max_examples=500)
@given(st.lists(MESSAGE_STRATEGY | st.just(""), max_size=6))
def test_find_private_tokens_never_returns_boundary_index(tokens):
    assert find_private_tokens(tokens) <= {index for index, token in enumerate(tokens) if token}


@settings(max_examples=2000)
@example('say "so..." Then')
@example("ask @pin123")
@given(st.lists(st.sampled_from(FAST_PATH_FRAGMENTS), max_size=12).map("".join))
def test_tokenizer_fast_path_equals_general_path(text):
    assert tokenize_message(text) == _tokenize_general_message(text)


@given(WORD_LIST_STRATEGY)
def test_tokenize_message_round_trips_lowercase_words(words):
    assert join_tokens(tokenize_message(" ".join(words))) == " ".join(words)


@settings(max_examples=500)
@given(
    st.sampled_from(["discord.gg/abcdef", "zqxv.net", "4539148803436467", "203.0.113.7"]),
    st.lists(st.tuples(st.integers(0, 20), st.sampled_from(OBFUSCATION_MARKERS)), max_size=5),
    WORD_LIST_STRATEGY,
)
def test_tokenize_message_removes_obfuscated_private_data(secret, insertions, words):
    assume(not {"v", "ver", "rev"} & set(words))  # "v 203.0.113.7" is a version number.
    for offset, marker in sorted(insertions, reverse=True):
        secret = secret[:offset] + marker + secret[offset:]
    assert (
        join_tokens(tokenize_message(" ".join([*words, secret, *words]))).split() == words + words
    )


@settings(max_examples=500)
@given(
    st.lists(st.sampled_from("0123456789"), min_size=12, max_size=12),
    st.sampled_from(["", " ", "-", ".", " - ", "\u00a0", "\n"]),
    st.sampled_from("0٠۰०０"),
)
def test_tokenize_message_removes_card_number_in_any_digit_script(
    random_digits, separator, zero_digit
):
    digits = "".join(
        chr(ord(zero_digit) + int(digit)) for digit in [*"4539", *random_digits[:-1], "7"]
    )
    card = separator.join(digits[start : start + 4] for start in range(0, len(digits), 4))
    assert join_tokens(tokenize_message(f"pay {card} now")).split() == ["pay", "now"]


@given(st.dates(), st.times(), st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%y"]))
def test_tokenize_message_preserves_dates_and_times(date, time, date_format):
    text = f"on {date.replace(year=2000 + date.year % 20 * 4):{date_format}} {time:%H:%M:%S} then"
    assert join_tokens(tokenize_message(text)) == text


@given(st.text(st.characters(min_codepoint=0xE01, max_codepoint=0x17FF), min_size=1))
def test_split_unspaced_round_trips(text):
    assert "".join(segment_unspaced_text(text)) == text


@settings(max_examples=500)
@example("!play song")
@example("17. mai")
@given(MESSAGE_STRATEGY)
def test_postprocess_sentence_never_returns_command_or_heading(text):
    command_pattern = compile_command_pattern(["!", "."])
    sentence = postprocess_sentence(
        [token for token in tokenize_message(text) if token], command_pattern
    )
    assert not command_pattern.match(sentence)
    assert not re.match(r"#{1,3} |\d\d?\. ", escape_markdown(sentence))


@pytest.mark.parametrize(
    "fragment",
    ["(", "<", '"', "a", "a.", "a-", "1", "1 ", "1.", "1:", "a@", "*", "[", ". ", " ", "\n"],
)
def test_tokenize_message_terminates_on_long_repetitive_input(fragment):
    """At 100,000 characters, a quadratic algorithm would exceed the test timeout."""
    assert tokenize_message("hello " + fragment * (100_000 // len(fragment)) + "ກ.a")[1].startswith(
        "hello"
    )
