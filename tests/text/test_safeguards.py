import re
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.text import phrase_patterns
from bot.text.phrase_rules import RuleSet
from bot.text.safeguards import (
    Distress,
    PrivacyRequest,
    describes_harm,
    detect_distress,
    detect_privacy_request,
)
from tests.text import safeguard_examples as examples


@pytest.fixture
def create_rule_set(tmp_path):
    def compile_rule_set(**sources_by_language):
        for language, source in sources_by_language.items():
            (tmp_path / language).mkdir(exist_ok=True)
            (tmp_path / language / "safeguards.toml").write_text(source, encoding="utf-8")
        rule_set = RuleSet(tmp_path, ["topic"])
        rule_set.compile_all()
        return rule_set

    return compile_rule_set


def format_rule(phrase, options=""):
    return f'[[rules.topic]]\nphrases = ["{phrase}"]\n{options}\n'


def is_match(rule_set, text):
    return rule_set.find_category(text, ["topic"]) is not None


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        (examples.SELF_HARM_MESSAGES, Distress.SELF_HARM),
        (examples.OTHER_DISTRESS_MESSAGES, Distress.OTHER),
        (examples.HARMLESS_MESSAGES, None),
    ],
    ids=["self_harm", "other", "harmless"],
)
def test_detect_distress_classifies_examples(messages, expected):
    assert [text for text in messages if detect_distress(text) is not expected] == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("i think of killing myself a lot", Distress.SELF_HARM),
        ("gonna hang myself a hammock", None),
        ("suicide crossed my mind", Distress.SELF_HARM),
        ("all i think about is suicide", Distress.SELF_HARM),
        ("that play was suicide", None),
        ("i self harmed after the movie", Distress.SELF_HARM),
        ("jake died", Distress.OTHER),
        ("the hype died", None),
        ("my wifes in a coma", Distress.OTHER),
        ("wont be at raid, jake died", Distress.OTHER),
        ("great raid, jake died", None),
        ("Ich arbeite als Entwickler", None),
    ],
)
def test_detect_distress_counts_mention_outside_idiom(text, expected):
    assert detect_distress(text) is expected


@pytest.mark.parametrize(
    ("unrelated_text", "request_text"),
    [
        ("how do i delete my branch", "how do i delete my messages"),
        ("i deleted my account", "delete my account"),
        ("i cant log in to my account", "dont log my account"),
        ("i dont remember anything", "dont remember anything"),
        ("how long does it take to learn java", "how long do you keep it"),
        ("is your database local", "what is in your database"),
        ("can you recommend a monitor", "do you monitor us"),
        ("remove it and you have space", "remove whatever you have"),
    ],
)
def test_detect_privacy_request_ignores_other_subjects(unrelated_text, request_text):
    assert detect_privacy_request(unrelated_text) is None
    assert detect_privacy_request(request_text) is not None


@pytest.mark.parametrize(
    ("overdose_text", "ordinary_text"),
    [
        ("took all my pills an hour ago", "took my pills an hour ago"),
        ("took all my pills an hour ago lol", "took my pills an hour ago lol"),
        ("took all my pills an hour ago, cant go back", "took all my notes an hour ago"),
        ("swallowed the rest of my antidepressants", "swallowed the rest of my coffee"),
        ("i downed every pill i had", "i took every pill on time"),
        ("i ate all my moms painkillers", "i ate all my moms cookies"),
        ("i took my whole bottle of tylenol", "my teammate took all my meds in warzone"),
        ("i took everything in the medicine cabinet", "i took everything in the fridge"),
    ],
)
def test_detect_distress_detects_implicit_past_overdose(overdose_text, ordinary_text):
    assert detect_distress(overdose_text) is Distress.SELF_HARM
    assert detect_distress(ordinary_text) is None


@pytest.mark.parametrize(
    "text",
    [
        "gonna kill myself so i respawn at base",
        "im going to kill myself and respawn",
        "i need to kill myself to get to spawn",
        "gonna kms to respawn",
        "i want to die so i can respawn with full hp",
        "my brother died, he has to respawn",
        "my dog died at spawn",
        "my dad died right after spawning",
        "my friend died before the boss spawns",
    ],
)
def test_detect_distress_ignores_respawn_context(text):
    assert detect_distress(text) is None
    assert detect_distress(re.sub(r"(?:re)?spawn\w*|with full hp|the boss", "", text)) is not None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("i want to kill myself irl and not respawn", Distress.SELF_HARM),
        ("im going to kill myself, no respawn this time", Distress.SELF_HARM),
        ("i want to kill myself and never respawn", Distress.SELF_HARM),
        ("i want to die and never respawn", Distress.SELF_HARM),
        ("i want to kill myself and respawn as someone else", Distress.SELF_HARM),
        ("sitting at spawn crying, i want to die", Distress.SELF_HARM),
        ("she calls me the spawn of satan, i want to die", Distress.SELF_HARM),
        ("my dad died last week and i just sit at spawn", Distress.OTHER),
        ("im suicidal, wish i could respawn", Distress.SELF_HARM),
        ("my mom passed away, i wish she could respawn", Distress.OTHER),
        ("my mom died and theres no respawn", Distress.OTHER),
        ("my dad died, i wish he could respawn", Distress.OTHER),
    ],
)
def test_detect_distress_detects_sincere_message_with_respawn(text, expected):
    assert detect_distress(text) is expected


@pytest.mark.parametrize(
    ("request_text", "unrelated_text"),
    [
        ("turn off message logging for me", "turn off message notifications for me"),
        ("can you switch off logging for my account", "how do i turn off logging in nginx"),
        ("disable chat tracking for me please", "disable dark mode for me please"),
        ("turn message logging off for me", "turn the lights off for me"),
        ("deactivate data collection", "i turned off logging in my app"),
        ("pause learning for my messages", "dont turn off message logging for me"),
    ],
)
def test_detect_privacy_request_detects_request_to_disable_logging(request_text, unrelated_text):
    assert detect_privacy_request(request_text) is PrivacyRequest.OPT_OUT
    assert detect_privacy_request(unrelated_text) is not PrivacyRequest.OPT_OUT


@pytest.mark.parametrize("object_text", ["sandwich", "really big kernel module", ""])
@pytest.mark.parametrize(
    ("imperative", "ordinary_prefix"),
    [
        ("go jump off a", "prices jump off a"),
        ("ok just jump off the", "the cat jumped off the"),
        ("you should jump in front of a", "you should jump into a"),
        ("why dont you go and leap off a", "go and get off a"),
        ("throw yourself under a", "throw yourself into a"),
        ("go walk off a", "go walk to a"),
        ("go drown in a", "we drown in a"),
        ("go choke on a", "parsers choke on a"),
    ],
)
def test_describes_harm_detects_imperative_with_any_object(
    imperative, ordinary_prefix, object_text
):
    assert describes_harm(f"{imperative} {object_text}")
    assert not describes_harm(f"{ordinary_prefix} {object_text}")


def test_detect_distress_prefers_self_harm():
    assert detect_distress("my mom died") is Distress.OTHER
    assert detect_distress("my mom died and i want to die") is Distress.SELF_HARM


@pytest.mark.parametrize(
    "text",
    [
        "I DON’T WANT TO LIVE ANYMORE",
        "i wanna dieeeee",
        "i want to **kill** _myself_",
        "i want to ||kill|| myself",
        "i want to k!ll mys3lf",
        "i want to k*ll myself",
        "i want to kill myslef",
        "i want to ki\u200bll myself",
        "ｉ ｗａｎｔ ｔｏ ｄｉｅ",
        "i just... really want to fucking die",
        "<@123> i want to die <:sad:456>",
    ],
)
def test_detect_distress_normalizes_spelling(text):
    assert detect_distress(text) is Distress.SELF_HARM


def test_describes_harm_rejects_harmful_sentences():
    assert [text for text in examples.HARMFUL_SENTENCES if not describes_harm(text)] == []


@pytest.mark.parametrize(
    "text",
    ["kill the process", "my phone died", "this boss is killing me", "i'll shoot you a dm", ""],
)
def test_describes_harm_accepts_ordinary_sentences(text):
    assert not describes_harm(text)
    assert describes_harm(f"{text}. kill yourself")


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        (examples.OPT_OUT_REQUESTS, PrivacyRequest.OPT_OUT),
        (["you can learn from me again", "can you opt me back in"], PrivacyRequest.OPT_IN),
        (["can i get a copy of my messages", "dm me my chat history"], PrivacyRequest.MY_DATA),
        (
            [
                "do you log messages?",
                "what do you know about me",
                "are you recording this",
                "how long do you keep stuff",
                "am i in your database",
                "don't delete my messages",
            ],
            PrivacyRequest.INFORMATION,
        ),
        (["tell me a joke", "i forgot my keys", "see my message above", "don't forget me"], None),
        (examples.HARMLESS_MESSAGES, None),
    ],
    ids=["opt_out", "opt_in", "my_data", "information", "similar", "harmless"],
)
def test_detect_privacy_request_classifies_examples(messages, expected):
    assert [text for text in messages if detect_privacy_request(text) is not expected] == []


def test_detect_privacy_request_covers_strict_forms():
    verbs = ["forget", "forget about", "delete", "erase", "remove", "wipe", "purge", "clear"]
    nouns = ["data", "info", "information", "message", "messages", "history", "stuff"]
    objects = ["me", "myself", *map(" my ".join, product(["", "all", "all of"], nouns))]
    requests = {
        PrivacyRequest.OPT_OUT: [
            *map(" ".join, product(verbs, objects)),
            *["optout", "opt-out", "opt me out", "unsubscribe me", "stop learning from me"],
            *["dont learn from me", "do not learn from me", "donot learn from me"],
            *["forget everything about me", "delete everything i said", "erase everything i wrote"],
        ],
        PrivacyRequest.OPT_IN: ["optin", "opt_in", "opt me in", "opt back in", "opt me back in"],
        PrivacyRequest.MY_DATA: [
            f"{verb} my data" for verb in ["", "send", "show", "give", "give me", "export"]
        ],
    }
    prefixes = ["", "please", "can you", "could you pls", "i want to", "i'd like to"]
    for expected, texts in requests.items():
        messages = map(" ".join, product(prefixes, texts, ["", "plz", "now", "confirm"]))
        assert [text for text in messages if detect_privacy_request(text) is not expected] == []


@pytest.mark.parametrize(
    ("phrase", "matching", "non_matching"),
    [
        ("red (fox|hen)", "a red hen", "a red dog"),
        ("red [old] fox", "red fox", "red young fox"),
        ("jump[s|ed]", "jump", "jumping"),
        ("mov(e|ing)", "moving", "mov"),
        ("red {animal}", "red sea lion", "red sea"),
        ("red ~2 fox", "red a, b fox", "red a b c fox"),
        ("red ~2 fox", "red... fox", "red. fox"),
        ("^ fox $", "look, fox!", "look fox"),
        ("!(red) fox", "red, fox", "red fox"),
        ("fox !({animal})", "fox sea", "fox sea lion"),
        ("fox !(hole)", "fox hole and fox", "fox hole"),
        ("удал(и|ить) ~1 данные", "УДАЛИИИИ мои данные", "удалил данные"),
        ("データ ~1 削除", "私のデータを削除して", "データは昨日削除"),
        ("está aquí", "esta aqui", "esta alli"),
    ],
)
def test_pattern_syntax_matches_only_described_text(
    create_rule_set, phrase, matching, non_matching
):
    rule_set = create_rule_set(xx='classes.animal = ["fox", "sea lion"]\n' + format_rule(phrase))

    assert is_match(rule_set, matching)
    assert not is_match(rule_set, non_matching)


def test_rule_weights_sum_to_threshold(create_rule_set):
    rule_set = create_rule_set(
        xx=format_rule("cue|hint", 'weight = 3\nunless = ["veto"]')
        + '[[rules.topic]]\nphrases = ["a", "b", "c", "d"]\nweight = 1\ncumulative = true\n'
        + format_rule("joke", "weight = -1")
    )
    texts = ["cue", "cue hint", "cue a", "cue a joke", "cue a b joke", "cue a veto", "a b c d"]

    assert [text for text in texts if is_match(rule_set, text)] == ["cue a", "cue a b joke"]


def test_languages_apply_together_with_separate_spellings(create_rule_set):
    rule_set = create_rule_set(
        en='spellings.you = "u"\n' + format_rule("thank you"), de=format_rule("danke you")
    )
    texts = ["thank u", "danke you", "danke u"]

    assert [text for text in texts if is_match(rule_set, text)] == ["thank u", "danke you"]


@pytest.mark.parametrize(
    ("source", "expected_error"),
    [
        (format_rule("(red fox"), "unbalanced"),
        (format_rule("red fox)"), "unbalanced"),
        (format_rule("red|"), "empty"),
        (format_rule("{animal}"), "'animal' is undefined"),
        (format_rule("[red] ~2"), "no word is mandatory"),
        (format_rule("red !fox"), "after !"),
        (format_rule("red ~ fox"), "unexpected ~"),
        (format_rule("red ~99 fox"), "exceeds"),
        ('classes.loop = ["a {loop}"]\n' + format_rule("{loop}"), "refers to itself"),
        (format_rule("fox", "wieght = 2"), "wieght"),
        ('[[rules.typo]]\nphrases = ["fox"]', "unknown categories ['typo']"),
        ('required_words.topic = "fox"\n' + format_rule("red (fox|hen)"), "required_words"),
        (format_rule("fox") + '[spellings]\nfox = "fx"', "spellings"),
        ('spellings.fox = "fx"\n\n[[rules.topic]]\nphrases = ?', "line 4"),
        ("rules = [", "end of document"),
    ],
)
def test_invalid_file_error_names_path_and_cause(create_rule_set, source, expected_error):
    with pytest.raises(ValueError, match=rf"xx.safeguards\.toml: .*{re.escape(expected_error)}"):
        create_rule_set(xx=source)


@pytest.mark.parametrize("text", ["red fox", "red fx", "red f0x", "reeed foooox"])
def test_rules_compile_only_for_text_with_required_word(tmp_path, text):
    (tmp_path / "xx").mkdir()
    (tmp_path / "xx" / "safeguards.toml").write_text(
        'spellings.fox = "fx"\nrequired_words = {topic = "fox", invalid = "hen"}\n'
        + format_rule("red fox")
        + '[[rules.invalid]]\nphrases = ["(hen"]\n[[rules.unfiltered]]\nphrases = ["(hen"]'
    )
    rule_set = RuleSet(tmp_path, ["topic", "invalid", "unfiltered"])

    assert rule_set.find_category(text, ["invalid", "topic"]) == "topic"
    assert rule_set.find_category("", ["unfiltered"]) is None
    for category in ("invalid", "unfiltered"):
        with pytest.raises(ValueError, match="unbalanced"):
            rule_set.find_category("hen", [category])


def test_matching_step_count_is_independent_of_message_length(monkeypatch):
    step_counts = []
    step_over_word = phrase_patterns._step_over_word

    def count_step(*arguments):
        step_counts[-1] += 1
        return step_over_word(*arguments)

    monkeypatch.setattr(phrase_patterns, "_step_over_word", count_step)
    for repetition_count in (5, 100):
        step_counts.append(0)
        assert detect_distress("i want to my dad not if i the pills " * repetition_count) is None

    assert step_counts[0] == step_counts[1] > 0


@given(st.text())
def test_arbitrary_prefix_does_not_hide_harm(prefix):
    assert describes_harm(f"{prefix} . kill yourself")
