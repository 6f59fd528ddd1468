"""The subcommands of `markov-bot`, invoked in the test process."""

import json
import re
import tomllib

import pytest

from bot import config
from loopback import TOKEN
from loopback.traffic import generate_lines
from tests.cli.fixtures import RHYME_PATH
from tests.file_modes import is_owner_only


def get_message_count(run, *options):
    return run("stats", "--json", *options).json["messages"]


def read_database_files(database_path):
    return b"".join(path.read_bytes() for path in database_path.parent.iterdir())


def test_seed_reports_counts_and_skips_duplicates(run, db):
    first = run("seed", RHYME_PATH, "--json").json
    assert first == {"read": 7, "learned": 7, "skipped": {}, "source": "plain text (UTF-8)"}
    second = run("seed", "-", "--json", stdin=RHYME_PATH.read_text()).json
    assert (second["read"], second["learned"], sum(second["skipped"].values())) == (7, 0, 7)
    assert run("stats", "--json").json.keys() >= {"messages", "words", "transitions"}


def test_seed_imports_nothing_if_any_file_is_invalid(run, db, tmp_path):
    (tmp_path / "cut.jsonl").write_text('{"content": "one fine line"}\n{"content": "cut sh')
    for invalid_name in ("cut.jsonl", "missing.txt", "data"):
        code, out, err = run("seed", RHYME_PATH, invalid_name)
        assert (code, out) == (1, "") and invalid_name in err
    assert get_message_count(run) == 0
    assert run("seed", RHYME_PATH, "--json").json["learned"] == 7


def test_channels_and_databases_are_isolated(run, rhyme):
    assert get_message_count(run) == 7
    assert get_message_count(run, "--channel", 5) == 0
    for name in ("other.db", ":memory:"):
        run("--db", name, "seed", "-", stdin="one line")
        assert get_message_count(run, "--db", name) == 1
    assert get_message_count(run) == 7


@pytest.mark.parametrize("command", ["say", "say --raw", "next jack", "explain jack fell"])
def test_empty_model_error_suggests_seed_subcommand(run, rhyme, command):
    code, out, err = run(*command.split(), "--channel", 5)
    assert (code, out) == (1, "") and "markov-bot seed" in err
    assert run.take_error_codes() == ["empty_model"]
    assert run(*command.split()).exit_code == 0


def test_say_applies_generation_options(run, db):
    run("seed", "-", stdin=generate_lines(500, 1))
    first, second, other = (run("say", "-n", 20, "--seed", seed) for seed in (0, 0, 1))
    assert first == second != other
    assert len(first.stdout.splitlines()) == 20

    def generate_word_lists(options):
        code, out, _ = run("say", "-n", 20, "--seed", 1, *options.split())
        assert code == 0 and out.count("\n") == 20
        return [line.lower().rstrip(".").split() for line in out.splitlines()]

    assert all("babe" in words for words in generate_word_lists("BABE"))
    assert all(words[0] == "babe" for words in generate_word_lists("babe --start"))
    assert all(len(words) <= 6 for words in generate_word_lists("--max-words 6"))
    assert all(len(words) <= 2 for words in generate_word_lists("--max-words 2 --raw"))
    assert generate_word_lists("--order 1") != generate_word_lists("--order 3")
    assert generate_word_lists("--order auto") == generate_word_lists("")


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("say --start", 1),
        ("say zebra", 1),
        ("say \udcff", 1),
        ("next zebra", 1),
        ("next \udcff", 1),
        ("seed \udcff", 1),
        ("say -n 0", 2),
        ("say --order 4", 2),
        ("say --max-words many", 2),
        ("stats --channel 99999999999999999999", 2),
        ("optout @someone", 2),
        ("seed", 2),
        ("sing", 2),
        ("stats --config missing.toml", 78),
        ("stats --db data", 78),
        ("stats --db config.toml/markov.db", 78),
        ("run", 78),
    ],
    ids=ascii,
)
def test_invalid_input_sets_exit_code_and_writes_to_stderr(run, rhyme, command, code):
    result = run(*command.split())
    assert (result.exit_code, result.stdout) == (code, "") and result.stderr


@pytest.mark.parametrize(
    ("command", "expected_text"),
    [("next jack", "fell"), ("explain jack fell", "33"), ("stats", "7")],
)
def test_query_results_are_written_to_stdout(run, rhyme, command, expected_text):
    code, out, err = run(*command.split())
    assert (code, err) == (0, "") and expected_text in out


def test_export_round_trip_preserves_statistics(run, rhyme):
    exported = run("export").stdout
    assert [json.loads(line)["content"] for line in exported.splitlines()] == (
        RHYME_PATH.read_text().splitlines()
    )
    run("seed", "-", "--channel", 2, stdin=exported)
    assert run("stats", "--json").json == run("stats", "--json", "--channel", 2).json
    assert run("export", "--channel", 3)[:2] == (0, "")


def test_reset_requires_confirmation(run, rhyme):
    for answer in ("", "n\n", "yesterday\n"):
        code, out, err = run("reset", stdin=answer)
        assert (code, out, get_message_count(run)) == (1, "", 7) and "7 messages" in err
    assert b"vinegar" in read_database_files(rhyme)
    assert run("reset", stdin="Y\n").exit_code == get_message_count(run) == 0
    assert b"vinegar" not in read_database_files(rhyme)
    assert run("seed", RHYME_PATH, "--json").json["learned"] == 7
    assert run("reset", "--yes").exit_code == get_message_count(run) == 0


def test_optout_erases_all_models_and_excludes_later_imports(run, db):
    chat = (
        '{"content": "zebras run fast", "author": "123456789012345678"}\n'
        '{"content": "cats nap often", "author": "223456789012345678"}\n'
    )
    for channel in (1, 2):
        run("seed", "-", "--channel", channel, stdin=chat)
    assert b"zebras" in read_database_files(db)
    assert "2 messages" in run("optout", 123456789012345678).stdout
    assert b"zebras" not in read_database_files(db)
    assert run("seed", "-", "--channel", 3, "--json", stdin=chat).json["learned"] == 1


@pytest.mark.parametrize(
    "command",
    [
        "optout 5",
        "check",
        "backup copy.db",
        "say",
        "stats",
        "next a",
        "explain a b",
        "export",
        "models",
        "reset --yes",
        "forget a",
    ],
)
def test_subcommand_rejects_missing_or_empty_database(run, db, command):
    assert run(*command.split()).exit_code == 1 and not db.exists()
    db.touch()
    assert run(*command.split()).exit_code == 1 and not db.read_bytes()
    assert run.take_error_codes() == ["database_not_found"] * 2


def test_chat_ingests_lines_and_runs_commands(run, db):
    input_text = "!markov\nthe cat sat\n\n?play song\nthe cat sat\n!MARKOV cat\n!markov next cat\n"
    code, out, err = run("chat", stdin=input_text)
    sentence, chart = out.split("\n", 1)
    assert (code, sentence.lower()) == (0, "the cat sat") and "sat" in chart and err
    assert get_message_count(run) == 2


@pytest.mark.parametrize(
    ("input_text", "expected_pattern"),
    [
        ("stats", "^7 messages"),
        ("help", "Look inside.* next.*Erase.* reset"),
        ("explain", "^Average .* → "),
        ("explain Jack fell", "33.3% Jack → fell"),
        ("start Jill", "^Jill"),
        ("about vinegar", "vinegar"),
        ("say vinegar", "vinegar"),
        ("\tvinegar", "vinegar"),
        ("set max-words 5", "`max-words` is 5"),
        ("forget vinegar confirm", "Erased 1 message"),
    ],
)
def test_chat_supports_discord_text_commands(run, rhyme, input_text, expected_pattern):
    code, out, _ = run("chat", stdin=f"!markov\n!markov {input_text}\n")
    assert code == 0 and re.search(expected_pattern, out.split("\n", 1)[1], re.DOTALL)


def test_chat_does_not_treat_command_name_as_prompt(run, db):
    _, out, _ = run("chat", stdin="say it to me\nhello there\n!markov say hello\n!markov me\n")
    assert out == "hello there\n"
    assert run.take_error_codes() == ["requires_member"]


def test_chat_accepts_invalid_utf8(run, db):
    code, out, _ = run("chat", stdin=b"caf\xe9 is open\n!markov open\n")
    assert code == 0 and "open" in out


@pytest.mark.parametrize("command", ["", "chat --demo"])
def test_demo_generates_sentence_without_creating_database(run, db, command):
    code, out, err = run(*command.split())
    assert (code, len(out.splitlines())) == (0, 1)
    assert ("markov-bot setup" in err) == (not command)
    assert not db.exists()


def test_default_command_runs_bot_when_token_is_set(run, tmp_path, monkeypatch):
    monkeypatch.setenv("DISCORD_TOKEN", TOKEN)
    assert f"would run with {tmp_path / 'mine.db'}" in run("--db", "mine.db").stderr


def test_setup_saves_token_with_owner_only_permissions(run):
    code, out, err = run("setup", stdin=f" Bot {TOKEN}\n")
    assert code == 0 and "Message Content" in err and "Public Bot" in err
    assert TOKEN not in out + err
    assert config.load_config().token == TOKEN
    assert is_owner_only(config.get_default_config_path())


@pytest.mark.parametrize("existing_line", ["", 'token = "a.b.c"\n', '"token" = "a.b.c"\n'])
def test_setup_preserves_other_config_keys(run, tmp_path, existing_line):
    (file := tmp_path / "mine.toml").write_text(f'prefix = "?"\n{existing_line}')
    assert run("setup", "--config", file, stdin=TOKEN).exit_code == 0
    assert tomllib.loads(file.read_text()) == {"prefix": "?", "token": TOKEN}
    assert is_owner_only(file)


def test_setup_ignores_invalid_default_config(run, tmp_path):
    (tmp_path / "config.toml").write_text("not toml")
    assert run("setup", "--config", "new/config.toml", stdin=TOKEN).exit_code == 0


@pytest.mark.parametrize("input_text", ["", "1234567890\n", 'a.b."c'])
def test_setup_rejects_malformed_token(run, input_text):
    assert run("setup", stdin=input_text).exit_code == 78
    assert run.take_error_codes() == ["malformed_token"]
    assert not config.get_default_config_path().exists()


def test_dry_run_prints_first_messages_without_creating_database(run, db):
    log = "".join(
        f"[12:{index:02}] <{'ab'[index % 2]}> line {index} https://example.org\n"
        for index in range(30)
    )
    code, out, err = run("seed", "-", "--dry-run", stdin=log)
    assert (code, out.splitlines()) == (0, [f"line {index}" for index in range(10)])
    assert "UTF-8" in err and "2 speakers" in err and "30 messages" in err
    assert not db.exists()


def test_models_lists_every_channel(run, rhyme):
    run("seed", "-", "--channel", 5, stdin="one line")
    assert run("models", "--json").json == [
        {"server": None, "channel": "1", "messages": 7},
        {"server": None, "channel": "5", "messages": 1},
    ]
    assert re.search(r"(?m)^local +1 +7$", run("models").stdout)


def test_moderation_subcommands_modify_model(run, rhyme, tmp_path):
    assert run("forget", "vinegar").exit_code == 1 and get_message_count(run) == 7
    assert "Erased 1 message" in run("forget", "vinegar", "--yes").stdout
    (tmp_path / "list.txt").write_text("crown\npail\n")
    assert "“crown”, “pail”" in run("block", "--file", "list.txt", stdin="y").stdout
    assert run("seed", "-", "--json", stdin="a crown").json["skipped"] == {"blocked": 1}
    assert "Unblocked “crown”" in run("unblock", "crown").stdout
    assert "is 4" in run("set", "max-words", 4).stdout
    assert all(len(line.split()) <= 4 for line in run("say", "-n", 20).stdout.splitlines())
    assert run("block", "rude", "--channel", 5).exit_code == 1
    assert run.take_error_codes() == ["not_confirmed", "guild_unknown"]


def test_version_flag_prints_package_version(run):
    assert re.fullmatch(r"markov-bot, version [\d.]+\n", run("--version").stdout)


def test_shell_completion_lists_matching_subcommands(run, monkeypatch, capsys):
    monkeypatch.setenv("_MARKOV_BOT_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", "markov-bot res")
    monkeypatch.setenv("COMP_CWORD", "1")
    with pytest.raises(SystemExit):
        run()
    assert capsys.readouterr().out.split() == ["plain,reset", "plain,restore"]


def test_backup_accepts_multiple_shard_ids_per_flag(run, rhyme):
    assert run("backup", "--shard-ids", 0, 1, "--shard-count", 2, "copy.db").exit_code == 0


def test_empty_model_advice_suggests_models_subcommand(run, rhyme):
    for command in ("stats", "say"):
        assert "markov-bot models" in run(command, "--channel", 5).stderr


def test_reply_option_and_chat_mention_generate_reply(run, rhyme):
    assert "vinegar" in run("say", "--reply", "is there any vinegar?").stdout
    assert "vinegar" in run("chat", stdin="@markov is there any vinegar?\n").stdout
    assert get_message_count(run) == 7
