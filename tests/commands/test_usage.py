"""Property tests for the command parser and the blocklist parser."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bot.commands import blocklist_parser, router
from bot.commands.registry import COMMANDS
from bot.errors import UserError
from bot.storage.rules import BlockedMember

GUILD_ID = 2
FRAGMENTS = ["#a", "<#1>", "<@1>", "1" * 17, "all", "confirm", "in", "1h", *'“"*, \n']
REPETITIVE_TEXTS = st.builds(
    lambda fragments, repeat_count, suffix: ("".join(fragments) * repeat_count)[:4000] + suffix,
    st.lists(st.sampled_from(FRAGMENTS), max_size=5),
    st.sampled_from([1, 2, 1000]),
    st.sampled_from(["", "<"]),
)
"""Repeated fragments with an invalid suffix, which expose catastrophic regex backtracking."""
INVALID_ENTRY_CODES = {
    "cannot_block_channel",
    "invalid_wildcard",
    "phrase_too_long",
    "phrase_without_terms",
    "unresolved_mention",
}


@settings(max_examples=300)
@given(
    st.sampled_from([*COMMANDS, "set chance", "set source", "seed all without"]), REPETITIVE_TEXTS
)
def test_parse_command_accepts_arbitrary_arguments(command_text, argument_text):
    parsed_command = router.parse_command(f"{command_text} {argument_text}")
    assert parsed_command.command.name in (command_text.split()[0], "say", "optout")


@pytest.mark.parametrize("name", COMMANDS)
def test_parse_command_recognizes_each_command_name(name):
    assert router.parse_command(name).command is COMMANDS[name]


@example("1" * 3000 + "<")
@given(REPETITIVE_TEXTS)
def test_parse_blocklist_keeps_valid_entry_or_reports_invalid_entry(text):
    try:
        blocklist = blocklist_parser.parse_blocklist(f"control\n{text}", GUILD_ID)
    except UserError as error:
        error_code = error.code
    else:
        assert "control" in blocklist.phrases.values()
        assert all(phrase.terms for phrase in blocklist.phrases)
        return
    assert error_code in INVALID_ENTRY_CODES


@given(
    st.sets(st.from_regex(r"[a-z]{1,8}( [a-z]{1,8})?\*?", fullmatch=True), min_size=1),
    st.sets(st.integers(10**17, 10**18)),
    st.sampled_from([",", ", ", ";", "\n"]),
)
def test_parse_blocklist_returns_every_valid_entry(phrases, member_ids, separator):
    entries = [*sorted(phrases), *(f"<@{member_id}>" for member_id in member_ids)]
    blocklist = blocklist_parser.parse_blocklist(separator.join(entries), GUILD_ID)
    assert set(blocklist.phrases.values()) == phrases
    assert set(blocklist.members) == {
        BlockedMember(member_id, is_role=False) for member_id in member_ids
    }
