"""Values in existing databases, which every later release must interpret identically."""

import importlib
import json
import pkgutil
import re
import sqlite3
from contextlib import closing
from enum import StrEnum
from hashlib import blake2b

import pytest

import bot
from tests.contract.helpers import (
    assert_matches_file,
    find_row,
    list_tables,
    read_rows,
    write_json_lines,
)


def find_enum_values(known_value):
    """Return the sorted values of the only `StrEnum` in `bot` that contains `known_value`."""
    for module in pkgutil.walk_packages(bot.__path__, "bot."):
        if module.name.count(".") > 1 and not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    [enum_class] = [
        subclass
        for subclass in StrEnum.__subclasses__()
        if subclass.__module__.startswith("bot.") and known_value in list(subclass)
    ]
    return sorted(member.value for member in enum_class)


def install_audit_triggers(database_path):
    """Copy each text value that is inserted or updated to `audit`, to observe transient rows."""
    with closing(sqlite3.connect(database_path, autocommit=True)) as connection:
        tables = list_tables(connection)
        connection.execute("CREATE TABLE audit (value TEXT)")
        for table in tables:
            query = "SELECT name FROM pragma_table_info(?) WHERE type = 'TEXT'"
            for (column,) in connection.execute(query, [table]).fetchall():
                for event in ("INSERT", "UPDATE"):
                    connection.execute(
                        f'CREATE TRIGGER "audit_{table}_{column}_{event}" AFTER {event} '
                        f'ON "{table}" BEGIN INSERT INTO audit VALUES (NEW."{column}"); END'
                    )


@pytest.fixture
def database_path(run, db):
    assert run("seed", "-", stdin="Red fox runs\ncafé 猫\n").exit_code == 0
    return db


def test_job_kinds_match_contract():
    assert_matches_file(find_enum_values("seed history"), "job_kinds.json")


def test_outcome_keys_match_contract():
    assert_matches_file(find_enum_values("already learned"), "outcome_keys.json")


def test_running_import_stores_job_kind_and_outcome_counts(run, database_path):
    install_audit_triggers(database_path)
    assert run("seed", "-", stdin="Red fox runs\na new message\n").exit_code == 0
    values = [row[0] for row in read_rows(database_path) if isinstance(row[0], str)]
    assert "seed files" in values
    counts = [json.loads(value) for value in values if value.startswith("{")]
    assert {"learned": 1, "already learned": 1} in counts


def test_application_id_is_in_database_header(database_path):
    assert database_path.read_bytes()[68:72] == b"MkvB"


def test_database_id_and_backup_marker_keep_their_names(run, database_path, tmp_path):
    _, database_id = find_row(database_path, "database id")
    assert re.fullmatch("[0-9A-F]{32}", database_id)
    assert run("backup", "copy.db").exit_code == 0
    assert find_row(tmp_path / "copy.db", "database id") == ("database id", database_id)
    assert find_row(tmp_path / "copy.db", "from backup") == ("from backup", "yes")


def test_token_digests_are_stable(database_path):
    expected_digests = {
        "Red": 7327259438710994073,
        "red": -6681078847286810355,
        "fox": -5227744470488325870,
        "café": -2028992364774525097,
        "猫": 4140028929945838904,
    }
    values = {value for row in read_rows(database_path) for value in row}
    assert {token for token, digest in expected_digests.items() if digest not in values} == set()


def test_keys_of_messages_without_ids_are_stable(run, db, tmp_path):
    records = [
        {"content": "red fox"},
        {"content": "red fox"},
        {"content": "Red fox! Café 猫."},
        {"content": "red fox", "author": "200000000000000000"},
        {"content": "red fox", "author": "Alice"},
    ]
    assert run("seed", write_json_lines(tmp_path / "input.jsonl", records)).exit_code == 0
    keys = [json.loads(line)["key"] for line in run("export").stdout.splitlines()]
    assert_matches_file(keys, "message_keys.json")


def test_forgotten_phrase_is_stored_as_salted_hash(run, database_path):
    assert run("forget", "Red fox", "--yes").exit_code == 0
    term_digests = bytes.fromhex("0de917af2f0a48a312e107141a5273b7")  # "red", "fox"
    matching_rows = [
        row
        for row in read_rows(database_path)
        for salt in row
        if isinstance(salt, bytes) and 0 < len(salt) <= blake2b.MAX_KEY_SIZE
        if blake2b(term_digests, key=salt, digest_size=16).digest() in row
    ]
    [row] = matching_rows
    assert 2 in row  # The term count.


def test_speaker_hashes_are_stable(run, db, tmp_path):
    expected_hashes = {"Alice": 24550, "Zoë": 4485}
    records = [{"content": "red fox", "author": name} for name in expected_hashes]
    assert run("seed", write_json_lines(tmp_path / "input.jsonl", records)).exit_code == 0
    keys = [int(json.loads(line)["key"]) for line in run("export").stdout.splitlines()]
    for key, expected_hash in zip(keys, expected_hashes.values(), strict=True):
        assert expected_hash in find_row(db, key)
