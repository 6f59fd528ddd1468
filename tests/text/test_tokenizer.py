import pytest

from bot.text.postprocessing import compile_command_pattern, escape_markdown, postprocess_sentence
from bot.text.tokenizer import are_valid_tokens, join_tokens, normalize_token, tokenize_message

COMMAND_PATTERN = compile_command_pattern(["!", "?", ".", "$", "m!"])


@pytest.mark.parametrize(
    "token",
    [
        *["<:party_blob:123456789012345678>", "<a:_x_:123456789012345678>", "<@123>", "<@&5>"],
        *["<#77>", "<t:1700000000:R>", "<id:customize>", "</markov say:123>"],
        *["👩🏻‍⚖️", "👍🏽", "🇯🇵", "1️⃣", "❤️", "🏴󠁧󠁢󠁷󠁬󠁳󠁿", "it's", "it’s", ":)", ":-(", ":D", "<3", "-_-"],
        *["3.14", "e.g.", "file_name", "node.js", "c++", "and/or", "¯\\_(ツ)_/¯", ":dice:"],
        *["café", "cafe\u0301", "Привет", "שלום", "مرحبا", "می\u200cخواهم", "नमस्ते"],
        "getElementsByClassName",
    ],
)
def test_tokenize_message_does_not_split_single_token(token):
    tokens = tokenize_message(f"well {token} then")
    assert len(tokens) == 5
    assert postprocess_sentence(tokens[1:-1], COMMAND_PATTERN) == f"well {token} then"


@pytest.mark.parametrize(
    "excluded_text",
    [
        *["https://example.com/a?b=c", "<http://example.org>", "www.example.net", "example.com"],
        *["discord.gg/abcdef", "youtu.be/abc", "[masked words](https://example.com/x)"],
        *["**HTTPS://EXAMPLE.DE**", "(steam://run/1)", "someone@example.de", "||two words||"],
        *["||across\nlines||", "```py\ncode = 1\n```", "a1b2c3d4e5f6a7b8c9d0e1f2", "\x1b[31m"],
        *["550e8400-e29b-41d4-a716-446655440000", "ABCDEFGHIJKLM7NOPQRS", "x" * 500, "\u200b"],
        *["\n> quoted line\n", "\n> quoted ```with code``` in it\n", "josé@example.de"],
        *["иван@пример.рф", "192.0.2.1:8080/admin?x=1", "example.io:80/a", "a.example.network/x"],
    ],
)
def test_tokenize_message_removes_excluded_content(excluded_text):
    assert [token for token in tokenize_message(f"before {excluded_text} after") if token] == [
        "before",
        "after",
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hi there. How are you? fine!", "Hi there.\nHow are you?\nfine!"),
        ("one\n\ntwo\r\nthree", "one\ntwo\nthree"),
        ("Mr. Holmes, i.e. him... came! :)", "Mr. Holmes, i.e. him... came! :)"),
        ('"Oh!" she said. "No." Then', '"Oh!" she said.\n"No."\nThen'),
        ("**bold** _it_ __u__ ~~s~~ `code`", "bold it u s code"),
        ("# title\n- item\n1. first\n-# small", "title\nitem\nfirst\nsmall"),
        ("mine\n>>> all\nof this", "mine"),
        ("`a || b` ||hidden||", "a b"),
        ("<@!5> hi", "<@5> hi"),
        ("C:\\\\||hidden||", "C:\\"),
        ("<:party_blob:123456789012345678>" * 9, "<:party_blob:123456789012345678>" * 9),
        ("今日は天気ですね。元気？", "今日は天気ですね。\n元気？"),
    ],
)
def test_tokenize_message_splits_sentences_and_strips_formatting(text, expected):
    assert join_tokens(tokenize_message(text)) == expected


@pytest.mark.parametrize(
    "text", ["私はiPhoneを毎日使っています。", "我今天去了北京大学。", "วันนี้อากาศดีมาก ไปเที่ยวกัน"]
)
def test_word_segmentation_round_trips(text):
    assert len(tokenize_message(text)) >= 5
    assert join_tokens(tokenize_message(text)) == text


@pytest.mark.parametrize(
    ("first_form", "second_form"),
    [("Jack,", "jack"), ("“STRASSE!”", "straße"), ("It’s", "it's"), ("café", "cafe\u0301")],
)
def test_normalize_token_merges_surface_forms(first_form, second_form):
    assert normalize_token(first_form) == normalize_token(second_form) != normalize_token("control")


def test_normalize_token_keeps_emoticons_distinct():
    assert len({normalize_token(token) for token in (":D", "D", ":)", ":(", "?")}) == 5


@pytest.mark.parametrize(
    ("text", "is_command"),
    [
        *[(text, True) for text in ("?play song", "!rank", "M!skip now", ".help")],
        *[(text, False) for text in ("!!! wow", "...ok", "$5 each", "? what", "hi !there")],
    ],
)
def test_command_pattern_matches_only_prefix_followed_by_word(text, is_command):
    assert bool(COMMAND_PATTERN.match(text)) == is_command


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(a b", "a b"),
        ("a) b (c) :)", "a b (c) :)"),
        ('he said "hi and (so) on', "he said hi and (so) on"),
        ("‘it’s the dogs’ day", "‘it’s the dogs’ day"),
        ("get 'em in the '90s", "get 'em in the '90s"),
        ("[a (b] c)", "[a b] c"),
        ("call f(x now", "call f x now"),
        ("see example.(net now", "see example. net now"),
        ("?play it", "play it"),
        ("# > big", "big"),
    ],
)
def test_postprocess_sentence_removes_unbalanced_delimiters_and_prefixes(text, expected):
    assert postprocess_sentence(text.split(), COMMAND_PATTERN) == expected


def test_escape_markdown_preserves_markup_and_inner_underscores():
    assert escape_markdown("2*3 a_b <:_x_:1> -_- a||b") == r"2\*3 a_b <:_x_:1> -\_- a\|\|b"


def test_are_valid_tokens_rejects_malformed_or_mismatched_tokens():
    assert are_valid_tokens(["", "hi", "there", ""], "hi there")
    for tokens in (["", "https://example.com", ""], ["", "a b", ""], ["", "\x1b", ""], ["a"]):
        assert not are_valid_tokens(tokens, join_tokens(tokens))
    assert not are_valid_tokens(["", "removed", "by", "hand", ""], "by hand")
