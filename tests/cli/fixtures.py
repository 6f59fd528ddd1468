"""Fixtures that invoke `markov-bot` in the test process."""

import io
import json
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from bot.cli import main

RHYME_PATH = Path(__file__).with_name("jack-and-jill.txt")


class CliResult(NamedTuple):
    """The exit code and captured output of one invocation."""

    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.exit_code == 0, self.stderr
        return json.loads(self.stdout)


@pytest.fixture
def run(capsys, error_code_recorder, monkeypatch):
    """Return a function that invokes `markov-bot` in this process, without Discord access."""

    def refuse_connection(config):
        raise ConnectionRefusedError(f"would run with {config.database}")

    monkeypatch.setattr("bot.cli.run._lock_and_run", refuse_connection)
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    monkeypatch.setattr("logging.Logger.setLevel", lambda *_: None)
    monkeypatch.setattr("sys.setswitchinterval", lambda _: None)

    def invoke_cli(*arguments, stdin=""):
        input_bytes = stdin if isinstance(stdin, bytes) else stdin.encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(input_bytes), "utf-8"))
        code = main(list(map(str, arguments)))
        return CliResult(code, *capsys.readouterr())

    invoke_cli.take_error_codes = error_code_recorder.take_codes
    return invoke_cli


@pytest.fixture(scope="session")
def rhyme_database_bytes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("rhyme")
    (directory / "config.toml").write_text('database = "markov.db"')
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MARKOV_DB_KEY", raising=False)
        patch.setattr("sys.setswitchinterval", lambda _: None)
        assert main(["seed", str(RHYME_PATH), "--config", str(directory / "config.toml")]) == 0
    return (directory / "markov.db").read_bytes()


@pytest.fixture
def db(tmp_path):
    """Write a config file to the working directory, and return its database path."""
    (tmp_path / "config.toml").write_text('database = "data/markov.db"\n')
    (tmp_path / "data").mkdir()
    return tmp_path / "data" / "markov.db"


@pytest.fixture
def rhyme(db, rhyme_database_bytes, capsys):
    """Return the path of a database that contains the "Jack and Jill" corpus."""
    db.write_bytes(rhyme_database_bytes)
    capsys.readouterr()
    return db
