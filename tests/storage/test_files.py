"""Rejection, encryption, backup, integrity check and repair of database files."""

import sqlite3
import sys
from contextlib import closing
from random import Random

import pytest

from tests.cli.fixtures import RHYME_PATH
from tests.file_modes import is_owner_only

KEY = 'it\'s a "long" pass phrase'


def execute_script(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def read_directory(directory):
    return {file.name: file.read_bytes() for file in directory.iterdir()}


def test_empty_file_is_initialized_with_owner_only_mode(run, db):
    db.touch(0o644)
    assert run("seed", RHYME_PATH).exit_code == run("check").exit_code == 0
    assert is_owner_only(db)


def create_file_replacer(script):
    return lambda path: (path.unlink(), execute_script(path, script))


@pytest.mark.parametrize(
    ("corrupt_file", "expected_code"),
    [
        (lambda path: path.write_bytes(Random(1).randbytes(50_000)), "not_a_database"),
        (lambda path: path.write_text("a shopping list\n"), "not_a_database"),
        (lambda path: path.write_text("\n"), "not_a_database"),
        (lambda path: path.write_bytes(path.read_bytes()[:20_000]), "database_corrupt"),
        (
            lambda path: path.write_bytes(path.read_bytes()[:100].ljust(200_000, b"x")),
            "database_corrupt",
        ),
        (create_file_replacer("CREATE TABLE recipes (name)"), "foreign_database"),
        (create_file_replacer("PRAGMA application_id = 7"), "foreign_database"),
        (create_file_replacer("PRAGMA user_version = 1"), "foreign_database"),
        (lambda path: execute_script(path, "PRAGMA user_version = 999"), "newer_format"),
    ],
)
def test_unusable_file_is_rejected_unmodified(run, rhyme, corrupt_file, expected_code):
    corrupt_file(rhyme)
    original_files = read_directory(rhyme.parent)
    for command in ("say", "reset --yes", "check --repair", "backup copy.db"):
        exit_code, stdout, _ = run(*command.split())
        assert (exit_code, stdout) == (78, "")
        assert run.take_error_codes() == [expected_code]
        assert read_directory(rhyme.parent) == original_files


def test_corrupt_page_fails_check_and_backup(run, rhyme, tmp_path):
    with closing(sqlite3.connect(rhyme)) as connection:
        [(page_number,)] = connection.execute(
            "SELECT rootpage FROM sqlite_master WHERE name = 'transitions'"
        )
        [(page_size,)] = connection.execute("PRAGMA page_size")
    with rhyme.open("r+b") as file:
        file.seek((page_number - 1) * page_size)
        file.write(b"x" * page_size)
    original_files = read_directory(rhyme.parent)
    for command in ("check", "check --repair", "backup copy.db", "next jack"):
        exit_code, stdout, _ = run(*command.split())
        assert exit_code and not stdout
        assert run.take_error_codes() == ["database_corrupt"]
    assert read_directory(rhyme.parent) == original_files
    assert not list(tmp_path.glob("copy*"))


LAST_WORD_ID_QUERY = "(SELECT max(word_id) FROM transitions)"


@pytest.mark.parametrize(
    "corruption_sql",
    [
        f"UPDATE transitions SET count = count + 1 WHERE word_id = {LAST_WORD_ID_QUERY}",
        f"UPDATE transitions SET count = -1 WHERE word_id = {LAST_WORD_ID_QUERY}",
        f"UPDATE transitions SET count = 'many' WHERE word_id = {LAST_WORD_ID_QUERY}",
        f"UPDATE transitions SET count = 1.5 WHERE word_id = {LAST_WORD_ID_QUERY}",
        f"UPDATE transitions SET next_word_id = next_word_id + 1000"
        f" WHERE word_id = {LAST_WORD_ID_QUERY}",
        "UPDATE transitions SET positions = zeroblob(length(positions))"
        f" WHERE word_id = {LAST_WORD_ID_QUERY}",
        f"UPDATE transitions SET positions = x'01' WHERE word_id = {LAST_WORD_ID_QUERY}",
        f"DELETE FROM transitions WHERE word_id = {LAST_WORD_ID_QUERY}",
        "DELETE FROM transitions",
        "INSERT INTO transitions VALUES (99, 1, 2, 1, x'00000000')",
        "UPDATE word_counts SET count = count * 2",
        "DELETE FROM word_counts",
        "INSERT INTO word_counts VALUES (99, 1, 1)",
        "UPDATE segments SET message_count = 3",
        "UPDATE segments SET allocated_row_count = 1",
        "UPDATE segments SET allocated_row_count = 'many'",
        "UPDATE segments SET model_id = 99",
        "DELETE FROM segments",
        "INSERT INTO segments (model_id, message_count) VALUES (1, 5)",
        "UPDATE lexicon SET reference_count = reference_count + 1",
        "UPDATE lexicon SET reference_count = 'many' WHERE id = 5",
        "UPDATE lexicon SET hash = id",
        "DELETE FROM lexicon",
        "INSERT INTO token_texts (text) VALUES (CAST('stray' AS BLOB))",
    ],
)
def test_check_detects_and_repair_fixes_index_corruption(run, rhyme, corruption_sql):
    def run_queries():
        return [
            run(*command.split())
            for command in ("stats --json", "next and --json", "say --seed 1 -n 5")
        ]

    expected_results = run_queries()
    execute_script(rhyme, corruption_sql)
    exit_code, stdout, stderr = run("check")
    assert (exit_code, stdout) == (1, "") and "--repair" in stderr
    assert run("check", "--repair").exit_code == run("check").exit_code == 0
    assert run_queries() == expected_results


@pytest.mark.parametrize(
    "where_clause", ["WHERE document_id = (SELECT max(document_id) FROM messages)", ""]
)
def test_repair_erases_tokens_of_missing_messages(run, rhyme, where_clause):
    execute_script(rhyme, f"DELETE FROM messages {where_clause}")
    assert run("check").exit_code == 1
    assert b"vinegar" in rhyme.read_bytes()
    assert run("check", "--repair").exit_code == 0
    assert b"vinegar" not in b"".join(read_directory(rhyme.parent).values())


@pytest.mark.parametrize(
    "corruption_sql",
    [
        "DELETE FROM token_texts WHERE id = 5",
        "DELETE FROM token_texts",
        "UPDATE token_texts SET text = x'ff' WHERE id = 5",
        "UPDATE messages SET word_ids = x'01'",
        "UPDATE messages SET word_ids = x'00000000f0f0f0f000000000'",
        "UPDATE messages SET surface_form_ids = x''",
        "DELETE FROM models",
        "DROP TABLE word_counts",
    ],
)
def test_unrepairable_corruption_recommends_backup(run, rhyme, corruption_sql):
    execute_script(rhyme, corruption_sql)
    original_files = read_directory(rhyme.parent)
    for options in ([], ["--repair"]):
        exit_code, stdout, stderr = run("check", *options)
        assert (exit_code, stdout) == (1, "") and "backup" in stderr and "--repair" not in stderr
    assert read_directory(rhyme.parent) == original_files


def test_backup_is_owner_only_and_never_overwrites(run, rhyme, tmp_path):
    (unrelated_path := tmp_path / "copy.db.partial").write_text("mine")
    assert run("backup", "copy.db").exit_code == 0
    assert is_owner_only(tmp_path / "copy.db")
    assert run("export", "--db", "copy.db") == run("export")
    assert run("backup", "copy.db").exit_code == run("backup", rhyme).exit_code == 1
    assert unrelated_path.read_text() == "mine"
    assert len(list(tmp_path.glob("copy*"))) == 2


@pytest.mark.parametrize(
    "options",
    [
        "--shard-count 2",
        "--shard-ids 0",
        "--shard-count 2 --shard-ids 2",
        "--encrypt",
        "--encrypt --decrypt",
    ],
)
def test_backup_rejects_invalid_option_combinations(run, rhyme, tmp_path, options):
    assert run("backup", "copy.db", *options.split()).exit_code
    assert not list(tmp_path.glob("copy*"))


def test_backup_omits_pending_deletes(run, rhyme, tmp_path):
    execute_script(
        rhyme, "INSERT INTO pending_deletes SELECT model_id, max(document_id) FROM messages"
    )
    assert b"vinegar" in rhyme.read_bytes()
    assert run("backup", "copy.db").exit_code == run("check", "--db", "copy.db").exit_code == 0
    assert b"vinegar" not in (tmp_path / "copy.db").read_bytes()


@pytest.fixture
def encrypted_path(run, rhyme, monkeypatch, tmp_path):
    monkeypatch.setenv("MARKOV_BACKUP_KEY", KEY)
    assert run("backup", "--encrypt", "copy.db").exit_code == 0
    (tmp_path / "copy.db").replace(rhyme)
    monkeypatch.delenv("MARKOV_BACKUP_KEY")
    monkeypatch.setenv("MARKOV_DB_KEY", KEY)
    return rhyme


def test_encrypted_database_contains_no_plaintext(run, encrypted_path):
    assert run("seed", "-", "--json", stdin="zebras run fast").json["learned"] == 1
    assert run("check").exit_code == 0 and "vinegar" in run("say", "vinegar").stdout
    stored_bytes = b"".join(read_directory(encrypted_path.parent).values())
    assert not any(text in stored_bytes for text in (b"vinegar", b"zebras", b"SQLite"))


@pytest.mark.parametrize(("key", "expected_cause"), [("another", "wrong key"), ("", "is not set")])
def test_wrong_or_missing_key_is_rejected(run, encrypted_path, monkeypatch, key, expected_cause):
    original_files = read_directory(encrypted_path.parent)
    monkeypatch.setenv("MARKOV_DB_KEY", key)
    for command in ("say", "backup copy.db"):
        exit_code, _, stderr = run(*command.split())
        assert exit_code == 78 and expected_cause in stderr
        assert run.take_error_codes() == ["wrong_key"]
    assert read_directory(encrypted_path.parent) == original_files


def test_key_for_plaintext_database_reports_encryption_steps(run, rhyme, monkeypatch):
    original_files = read_directory(rhyme.parent)
    monkeypatch.setenv("MARKOV_DB_KEY", KEY)
    exit_code, _, stderr = run("say")
    assert exit_code == 78 and "backup --encrypt" in stderr
    assert run.take_error_codes() == ["wrong_key"]
    assert read_directory(rhyme.parent) == original_files
    assert "Unset it" in stderr and "MARKOV_BACKUP_KEY" in stderr


def test_backup_is_plaintext_only_with_decrypt(run, encrypted_path, monkeypatch, tmp_path):
    assert run("backup", "same.db").exit_code == run("check", "--db", "same.db").exit_code == 0
    assert run("backup", "shard.db", "--shard-count", 2, "--shard-ids", 0).exit_code == 0
    assert run("backup", "--decrypt", "clear.db").exit_code == 0
    monkeypatch.setenv("MARKOV_BACKUP_KEY", "a new key")
    assert run("backup", "--encrypt", "rekeyed.db").exit_code == 0
    plaintext_names = [
        file.name for file in tmp_path.glob("*.db") if b"vinegar" in file.read_bytes()
    ]
    assert plaintext_names == ["clear.db"]
    for name, key in (("shard.db", KEY), ("rekeyed.db", "a new key"), ("clear.db", "")):
        monkeypatch.setenv("MARKOV_DB_KEY", key)
        assert run("stats", "--json", "--db", name).json["messages"] == 7


def test_missing_sqlcipher_reports_required_extra(run, db, monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlcipher3", None)
    monkeypatch.setenv("MARKOV_DB_KEY", KEY)
    exit_code, _, stderr = run("seed", RHYME_PATH)
    assert exit_code == 78 and "[encryption]" in stderr and not db.exists()
    assert run.take_error_codes() == ["encryption_not_installed"]
