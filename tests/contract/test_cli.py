"""Subcommands, flags, defaults and machine-readable output of `markov-bot`."""

import json

import click
import pytest

from tests.contract.helpers import assert_matches_file, write_json_lines

MESSAGE_ID = 1_100_000_000_000_000_000
AUTHOR_ID = 200_000_000_000_000_000


def describe_parameter(parameter, context):
    """Return the user-visible properties of `parameter`, without its Python name."""
    info = parameter.to_info_dict()
    type_keys = ("param_type", "min", "max", "choices")
    is_option = isinstance(parameter, click.Option)
    properties = {
        "usage": parameter.get_help_record(context)[0]
        if is_option
        else parameter.make_metavar(context),
        **{key: info["type"].get(key) for key in type_keys},
        **{key: info.get(key) for key in ("help", "default", "envvar", "nargs")},
        **{key: info.get(key) or None for key in ("required", "multiple")},
    }
    return {key: value for key, value in properties.items() if value is not None}


def describe_command(command, parent_context):
    context = click.Context(command, parent_context)
    parameters = [describe_parameter(parameter, context) for parameter in command.params]
    return {"help": " ".join(command.help.split()), "parameters": parameters}


def create_record(index, content, author_id=AUTHOR_ID):
    return {"id": str(MESSAGE_ID + index), "author": str(author_id), "content": content}


@pytest.fixture
def input_path(db, tmp_path):
    records = [create_record(0, "Red fox runs"), {"content": "red fox sleeps"}]
    return write_json_lines(tmp_path / "input.jsonl", records).name


def test_subcommands_and_flags_match_contract(run, monkeypatch):
    groups = []
    monkeypatch.setattr(click.Group, "main", lambda group, *_, **__: groups.append(group))
    run("--help")
    [group] = groups
    context = click.Context(group, **group.context_settings)
    assert context.help_option_names == ["-h", "--help"]
    commands = {"(root)": group, **group.commands}
    actual = {name: describe_command(command, context) for name, command in commands.items()}
    assert_matches_file(actual, "cli_commands.json")


def test_json_output_matches_contract(run, input_path):
    commands = [
        f"seed {input_path} --dry-run",
        f"seed {input_path}",
        "next fox",
        "explain red fox runs",
        "stats",
        "models",
    ]
    outputs = {command: run(*command.split(), "--json").stdout for command in commands}
    actual = {
        command: json.loads(output, parse_float=lambda text: round(float(text), 6))
        for command, output in outputs.items()
    }
    assert_matches_file(actual, "json_output.json")


def test_export_lines_match_contract(run, input_path):
    assert run("seed", input_path).exit_code == 0
    lines = run("export").stdout.splitlines()
    assert_matches_file([json.loads(line) for line in lines], "export_lines.json")


def test_seed_json_reports_skip_reasons(run, input_path, tmp_path):
    assert run("seed", input_path).exit_code == 0
    assert run("optout", AUTHOR_ID + 1).exit_code == 0
    assert run("block", "walrus", "--yes").exit_code == 0
    assert run("forget", "sleeps", "--yes").exit_code == 0
    records = [
        create_record(0, "Red fox runs"),
        create_record(1, "https://example.invalid"),
        create_record(2, "!markov stats"),
        create_record(3, "another author", AUTHOR_ID + 1),
        create_record(4, "a walrus swims"),
        create_record(5, "the owl sleeps"),
        create_record(6, "a new message"),
    ]
    output = run("seed", write_json_lines(tmp_path / "second.jsonl", records), "--json").json
    assert output["learned"] == 1
    assert output["skipped"] == {
        "already learned": 1,
        "nothing to learn": 1,
        "bot commands": 1,
        "opted out": 1,
        "blocked": 1,
        "forgotten": 1,
    }
