"""Config keys, their defaults, default paths and environment variables."""

import json
import re
import sys

import pytest

from bot.config import KEY_DESCRIPTIONS, Config
from tests.contract.helpers import assert_matches_file, load_expected

SQLITE_HEADER = b"SQLite format 3\0"


def test_config_keys_and_defaults_match_contract(run, tmp_path):
    (tmp_path / "config.toml").write_text("zzzz = 1")
    result = run("stats")
    assert result.exit_code == 78
    assert run.take_error_codes() == ["unknown_config_key"]
    keys = set(KEY_DESCRIPTIONS)
    assert keys <= set(re.findall(r"\w+", result.stderr))
    assert "database" in keys  # Its default depends on the platform.
    defaults = {key: getattr(Config(), key) for key in keys - {"database"}}
    assert_matches_file(defaults, "config_defaults.json")


def test_config_file_accepts_every_key(run, tmp_path):
    values = load_expected("config_defaults.json") | {"database": "custom.db"}
    lines = [f"{key} = {json.dumps(value)}\n" for key, value in values.items()]
    (tmp_path / "config.toml").write_text("".join(lines))
    assert run("set", "chance", "1").exit_code == 0
    assert (tmp_path / "custom.db").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="XDG paths are specific to Linux")
def test_default_paths_follow_xdg_variables(run, tmp_path):
    directory = tmp_path / "home" / "markov-bot"
    assert run("set", "chance", "1").exit_code == 0
    assert (directory / "markov.db").exists()
    (directory / "config.toml").write_text('database = "custom.db"')
    assert run("set", "chance", "1").exit_code == 0
    assert (directory / "custom.db").exists()


def test_discord_token_variable_supplies_token(run, db, monkeypatch):
    assert run("run").exit_code == 78
    monkeypatch.setenv("DISCORD_TOKEN", f"contract.test.{db.parent.parent.name}")
    assert "would run" in run("run").stderr


def test_db_key_variable_encrypts_database(run, db, tmp_path, monkeypatch):
    pytest.importorskip("sqlcipher3")
    assert run("set", "chance", "1", "--db", "plain.db").exit_code == 0
    assert (tmp_path / "plain.db").read_bytes().startswith(SQLITE_HEADER)
    monkeypatch.setenv("MARKOV_DB_KEY", "a database key")
    assert run("set", "chance", "1").exit_code == 0
    assert not db.read_bytes().startswith(SQLITE_HEADER)


def test_backup_key_variable_encrypts_backup(run, db, tmp_path, monkeypatch):
    pytest.importorskip("sqlcipher3")
    assert run("set", "chance", "1").exit_code == 0
    assert run("backup", "copy.db", "--encrypt").exit_code == 1
    monkeypatch.setenv("MARKOV_BACKUP_KEY", "a backup key")
    assert run("backup", "copy.db", "--encrypt").exit_code == 0
    assert not (tmp_path / "copy.db").read_bytes().startswith(SQLITE_HEADER)
