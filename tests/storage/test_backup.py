"""`backup` and `restore` with older formats, encryption keys, links, owners and file names."""

import gzip
import os
import sqlite3
import sys
from contextlib import closing
from importlib import resources
from pathlib import Path
from random import Random

import pytest

from bot.storage import database_file, metadata, migration
from bot.text.phrases import compute_salted_hash
from tests.cli.fixtures import RHYME_PATH

OLD_KEY, NEW_KEY = "the old pass phrase", "the new pass phrase"
MEMBER_ID = 123456789012345678
MEMBER_MESSAGE = f'{{"content": "zebras run fast", "author": "{MEMBER_ID}"}}\n'
SCHEMA_QUERY = (
    "SELECT tables.name, columns.name FROM sqlite_master AS tables,"
    " pragma_table_info(tables.name) AS columns ORDER BY 1, cid"
)
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links or owners")


def fetch_rows(path, sql, key=""):
    with closing(database_file.open_connection(Path(path), key)) as connection:
        return connection.execute(sql).fetchall()


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.fixture(params=[1, 2])
def old_format(request, db):
    """Write a database with a pending erasure of "quokka", and return its format version."""
    db.write_bytes(gzip.decompress(Path(__file__).with_name("format-1.db.gz").read_bytes()))
    if request.param == 2:
        script = resources.files("bot.storage") / "migrations" / "0002_plain_names_and_rules.sql"
        with closing(sqlite3.connect(db)) as connection:
            connection.create_function("salted_hash", 2, compute_salted_hash)
            connection.executescript(f"{script.read_text('utf-8')}; PRAGMA user_version = 2")
    return request.param


def test_backup_copies_format_without_changing_source(run, db, old_format, monkeypatch):
    original_files = read_directory(db.parent)
    monkeypatch.setenv("MARKOV_BACKUP_KEY", NEW_KEY)
    result = run("backup", "plain.db")
    assert result.exit_code == run("backup", "--encrypt", "encrypted.db").exit_code == 0
    monkeypatch.setenv("MARKOV_DB_KEY", NEW_KEY)
    assert run("backup", "--decrypt", "decrypted.db", "--db", "encrypted.db").exit_code == 0

    assert read_directory(db.parent) == original_files
    for name, key in (("plain.db", ""), ("encrypted.db", NEW_KEY), ("decrypted.db", "")):
        assert fetch_rows(name, "PRAGMA user_version", key) == [(old_format,)]
        assert fetch_rows(name, SCHEMA_QUERY, key) == fetch_rows(db, SCHEMA_QUERY)
    assert b"quokka" in db.read_bytes()
    has_erased_text = b"quokka" in Path("plain.db").read_bytes()
    assert has_erased_text == ("unfinished erasure" in result.stderr) == (old_format == 1)
    assert run("check", "--db", "encrypted.db").exit_code == 0


def test_shard_backup_migrates_only_the_copy(run, db, old_format):
    original_files = read_directory(db.parent)
    for shard_id in (0, 1):
        assert (
            run("backup", f"{shard_id}.db", "--shard-count", 2, "--shard-ids", shard_id).exit_code
            == 0
        )
        assert fetch_rows(f"{shard_id}.db", "PRAGMA user_version") == [(migration.FORMAT_VERSION,)]
        assert b"quokka" not in Path(f"{shard_id}.db").read_bytes()
    assert fetch_rows("0.db", "SELECT id FROM guilds") and not fetch_rows(
        "1.db", "SELECT id FROM guilds"
    )
    assert read_directory(db.parent) == original_files


def test_declined_or_rejected_restore_does_not_migrate(run, db, old_format):
    original_files = read_directory(db.parent)
    assert run("backup", "backup.db").exit_code == 0
    Path("text.db").write_text("not a database")
    original_backup = Path("backup.db").read_bytes()
    assert run("restore", "backup.db", stdin="n\n").exit_code == 1
    assert run("restore", "text.db", "--yes").exit_code == 78
    assert read_directory(db.parent) == original_files

    assert run("restore", "backup.db", "--yes").exit_code == 0
    assert (
        fetch_rows(db, "PRAGMA user_version") == [(migration.FORMAT_VERSION,)]
        and run("check").exit_code == 0
    )
    assert Path("backup.db").read_bytes() == original_backup
    assert not list(db.parent.glob("*unreadable*"))


def test_restore_reads_rules_of_database_that_fails_to_migrate(run, db, old_format):
    assert run("seed", RHYME_PATH, "--db", "other.db").exit_code == 0
    assert run("backup", "backup.db", "--db", "other.db").exit_code == 0
    consents = fetch_rows(db, "SELECT * FROM mimics")
    opt_outs = fetch_rows(db, "SELECT * FROM opt_outs") if old_format == 2 else []
    fetch_rows(db, "DROP TABLE messages")

    assert run("restore", "backup.db", "--yes").exit_code == 0

    assert consents and fetch_rows(db, "SELECT member_id FROM imitation_consents") == consents
    assert fetch_rows(db, "SELECT * FROM opt_outs") == opt_outs
    assert db.with_name("markov.db.unreadable-1").exists() and run("check").exit_code == 0


def test_restore_rejects_corrupt_backup(run, rhyme):
    run("backup", "backup.db")
    [(page_number,)] = fetch_rows(
        "backup.db", "SELECT rootpage FROM sqlite_master WHERE name = 'transitions'"
    )
    with Path("backup.db").open("r+b") as file:
        file.seek((page_number - 1) * 8192)
        file.write(b"x" * 8192)
    original_files = read_directory(rhyme.parent)
    exit_code, _, stderr = run("restore", "backup.db", "--yes")
    assert exit_code == 1 and "backup.db" in stderr
    assert run.take_error_codes() == ["database_corrupt"]
    assert read_directory(rhyme.parent) == original_files


@pytest.mark.parametrize("overwritten_bytes", [100, 4096])
def test_restore_renames_unreadable_database(run, rhyme, overwritten_bytes):
    run("backup", "backup.db")
    with rhyme.open("r+b") as file:
        file.write(Random(1).randbytes(overwritten_bytes))
    corrupt_bytes = rhyme.read_bytes()
    assert run("restore", "backup.db", "--yes").exit_code == 0
    assert rhyme.with_name("markov.db.unreadable-1").read_bytes() == corrupt_bytes
    assert run("stats", "--json").json["messages"] == 7


@posix_only
def test_restore_replaces_target_of_symlink(run, rhyme, tmp_path):
    run("backup", "backup.db")
    run("seed", "-", stdin="zebras run fast")
    rhyme.symlink_to(real_path := rhyme.replace(tmp_path / "real.db"))
    assert b"zebras" in real_path.read_bytes()
    assert run("restore", "backup.db", "--yes").exit_code == 0
    assert rhyme.readlink() == real_path and b"zebras" not in real_path.read_bytes()


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="needs root")
def test_root_preserves_owner_of_database(run, rhyme):
    def get_permissions(path):
        status = Path(path).stat()
        return status.st_uid, status.st_gid, status.st_mode & 0o777

    os.chown(rhyme, 1234, 5678)
    os.chown(rhyme.parent, 4321, 8765)
    rhyme.chmod(0o640)
    assert (
        run("backup", "--final", "final.db").exit_code
        == run("restore", "final.db", "--yes").exit_code
        == 0
    )
    assert get_permissions("final.db") == (1234, 5678, 0o600)
    assert get_permissions(rhyme) == (1234, 5678, 0o640)
    rhyme.unlink()
    assert run("restore", "final.db").exit_code == 0
    assert get_permissions(rhyme) == (4321, 8765, 0o600)


def set_keys(monkeypatch, database_key, backup_key=""):
    for variable, key in (("MARKOV_DB_KEY", database_key), ("MARKOV_BACKUP_KEY", backup_key)):
        monkeypatch.setenv(variable, key)
        if not key:
            monkeypatch.delenv(variable)


@pytest.mark.parametrize(("old_key", "new_key"), [(OLD_KEY, NEW_KEY), ("", NEW_KEY), (OLD_KEY, "")])
def test_restore_after_key_change_preserves_opt_outs(run, db, monkeypatch, old_key, new_key):
    set_keys(monkeypatch, old_key, new_key)
    run("seed", RHYME_PATH, "-", stdin=MEMBER_MESSAGE)
    run("backup", "backup.db")
    assert (
        run("backup", "--final", "--encrypt" if new_key else "--decrypt", "new.db").exit_code == 0
    )
    Path("new.db").replace(db)
    set_keys(monkeypatch, new_key)
    assert "1 message" in run("optout", MEMBER_ID).stdout

    original_files = read_directory(db.parent)
    for database_key in (old_key, new_key) if old_key else (old_key,):
        set_keys(monkeypatch, database_key)
        exit_code, _, stderr = run("restore", "backup.db", "--yes")
        assert exit_code == 78 and "MARKOV_BACKUP_KEY" in stderr
        assert read_directory(db.parent) == original_files

    set_keys(monkeypatch, new_key, old_key)
    assert run("restore", "backup.db", "--yes").exit_code == 0
    assert fetch_rows(db, "SELECT member_id FROM opt_outs", new_key) == [(MEMBER_ID,)]
    assert run("stats", "--json").json["messages"] == 7 and run("check").exit_code == 0
    assert (b"vinegar" in db.read_bytes()) == (not new_key)
    assert not fetch_rows(
        db, f"SELECT 1 FROM metadata WHERE name = '{metadata.FROM_BACKUP}'", new_key
    )


@pytest.mark.parametrize("options", ["", "--shard-count 2 --shard-ids 0"])
def test_only_final_copy_of_live_database_is_not_marked_as_backup(run, rhyme, options):
    run("backup", "backup.db", *options.split())
    run("backup", "--final", "final.db", *options.split())
    run("backup", "--final", "from-backup.db", "--db", "backup.db")
    for name, is_marked in (("backup.db", True), ("final.db", False), ("from-backup.db", True)):
        assert run("check", "--db", name).exit_code == 0
        rows = fetch_rows(name, f"SELECT 1 FROM metadata WHERE name = '{metadata.FROM_BACKUP}'")
        assert bool(rows) == is_marked


@pytest.mark.parametrize("backup_key", [None, "", "my"])
def test_encrypt_requires_valid_backup_key(run, db, monkeypatch, backup_key):
    monkeypatch.setenv("MARKOV_DB_KEY", OLD_KEY)
    run("seed", RHYME_PATH)
    if backup_key is not None:
        monkeypatch.setenv("MARKOV_BACKUP_KEY", backup_key)
    exit_code, _, stderr = run("backup", "--encrypt", "copy.db")
    assert exit_code and "MARKOV_BACKUP_KEY" in stderr and not Path("copy.db").exists()
    assert run("backup", "copy.db").exit_code == 0


@pytest.mark.parametrize("key", ["", "my", " " * 10, "1234567"])
def test_short_key_opens_existing_database_but_creates_none(run, db, monkeypatch, key):
    database_file.prepare_database(Path("existing.db"), key)
    monkeypatch.setenv("MARKOV_DB_KEY", key)
    assert run("seed", RHYME_PATH, "--db", "existing.db").exit_code == 0
    assert run("backup", "backup.db", "--db", "existing.db").exit_code == 0
    assert run("restore", "backup.db", "--yes", "--db", "existing.db").exit_code == 0
    for arguments in (["seed", RHYME_PATH], ["run"], ["chat"], ["restore", "backup.db"]):
        exit_code, _, stderr = run(*arguments)
        assert exit_code == 78 and "MARKOV_DB_KEY" in stderr and not db.exists()
    db.touch()
    assert run("seed", RHYME_PATH).exit_code == 78 and not db.read_bytes()
    monkeypatch.setenv("MARKOV_DB_KEY", "12345678")
    assert run("seed", RHYME_PATH).exit_code == 0


@posix_only
@pytest.mark.parametrize("variable", ["MARKOV_DB_KEY", "MARKOV_BACKUP_KEY"])
def test_non_utf8_key_is_setup_error(run, rhyme, monkeypatch, variable):
    run("backup", "backup.db")
    monkeypatch.setenv(variable, "a secret caf\udce9")
    for command in ("backup --encrypt copy.db", "restore backup.db --yes"):
        exit_code, _, stderr = run(*command.split())
        assert (
            exit_code == 78
            and f"{variable} is not valid UTF-8" in stderr
            and "secret" not in stderr
        )


@pytest.mark.skipif(sys.platform != "linux", reason="needs arbitrary bytes in file names")
@pytest.mark.parametrize("key", ["", NEW_KEY])
@pytest.mark.parametrize("name", ["caf\udce9", "a?b#c%41[d]"], ids=ascii)
def test_unusual_file_names_round_trip(run, monkeypatch, name, key):
    set_keys(monkeypatch, key)
    database_option = "--db", f"{name}.db"
    assert run("seed", RHYME_PATH, *database_option).exit_code == 0
    assert run("backup", name, *database_option).exit_code == 0
    assert run("restore", name, "--yes", *database_option).exit_code == 0
    assert run("stats", "--json", *database_option).json["messages"] == 7
