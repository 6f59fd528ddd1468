"""The documentation covers every command, flag, setting and config key, and has no broken links."""

import re
from pathlib import Path

import pytest

from bot import config
from bot.cli.subcommands import markov_bot
from bot.commands.registry import COMMANDS
from bot.services.settings_schema import SETTING_DEFINITIONS

ROOT_DIRECTORY = Path(__file__).parents[1]
PAGE_PATHS = sorted([*ROOT_DIRECTORY.glob("*.md"), *ROOT_DIRECTORY.glob("docs/*.md")])


def find_undocumented_terms(page_name, terms):
    """Return the sorted `terms` that do not occur in `docs/<page_name>`."""
    assert terms
    text = (ROOT_DIRECTORY / "docs" / page_name).read_text(encoding="utf-8")
    return sorted(term for term in terms if not re.search(rf"{re.escape(term)}(?!\w)", text))


def get_heading_anchors(path):
    headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def find_broken_links(path):
    """Return the relative links in the Markdown file `path` whose file or anchor is missing."""
    prose = re.sub(r"(?s)```.*?```|`.*?`", "", path.read_text(encoding="utf-8"))
    broken_links = []
    for link in re.findall(r"\]\((?!http)([^)]*)\)", prose):
        relative_path, _, anchor = link.partition("#")
        target_path = path.parent / relative_path if relative_path else path
        if not target_path.exists() or (anchor and anchor not in get_heading_anchors(target_path)):
            broken_links.append(link)
    return broken_links


def test_discord_commands_and_settings_are_documented():
    assert len(COMMANDS) > 20
    terms = [
        *(f"markov {name}" for name in COMMANDS),
        *(f"`{name}`" for name in SETTING_DEFINITIONS),
    ]
    assert find_undocumented_terms("commands.md", [*terms, "markov missing"]) == ["markov missing"]


def test_subcommands_and_flags_are_documented():
    terms = {f"markov-bot {name}" for name in markov_bot.commands}
    for command in (markov_bot, *markov_bot.commands.values()):
        for parameter in command.params:
            terms.update(flag for flag in parameter.opts if flag.startswith("-"))
    assert find_undocumented_terms("commands.md", terms) == []


def test_config_keys_are_documented():
    terms = [f"`{key}`" for key in config.KEY_DESCRIPTIONS]
    assert find_undocumented_terms("configuration.md", terms) == []


@pytest.mark.parametrize("path", PAGE_PATHS, ids=lambda path: path.name)
def test_page_has_no_broken_links(path):
    assert find_broken_links(path) == []


def test_link_check_detects_missing_file_and_anchor(tmp_path):
    path = tmp_path / "page.md"
    path.write_text("# The title\n[a](page.md#the-title) [b](missing.md) [c](#missing)")
    assert find_broken_links(path) == ["missing.md", "#missing"]
