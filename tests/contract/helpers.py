"""Access to expected values, and to stored values without table or column names."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

EXPECTED_DIRECTORY = Path(__file__).with_name("expected")


def load_expected(file_name):
    return json.loads((EXPECTED_DIRECTORY / file_name).read_text(encoding="utf-8"))


def assert_matches_file(actual, file_name):
    """Compare as JSON text, which distinguishes `true` from `1`. Key order is ignored.

    If `UPDATE_EXPECTED` is set in the environment, a file that differs is rewritten first.
    """
    if os.getenv("UPDATE_EXPECTED") and _format_json(actual) != _format_json(
        load_expected(file_name)
    ):
        text = json.dumps(actual, indent=2, sort_keys=True, ensure_ascii=False)
        (EXPECTED_DIRECTORY / file_name).write_text(f"{text}\n", encoding="utf-8")
    assert _format_json(actual) == _format_json(load_expected(file_name))


def _format_json(value):
    return json.dumps(value, indent=2, sort_keys=True).splitlines()


def list_tables(connection):
    query = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    return [name for (name,) in connection.execute(query)]


def read_rows(database_path):
    """Return the rows of every table in `database_path`."""
    with closing(sqlite3.connect(database_path)) as connection:
        return [
            row
            for table in list_tables(connection)
            for row in connection.execute(f'SELECT * FROM "{table}"')
        ]


def find_row(database_path, *values):
    """Return the only row in `database_path` that contains all of `values`."""
    [row] = [row for row in read_rows(database_path) if set(values) <= set(row)]
    return row


def write_json_lines(path, records):
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records), encoding="utf-8")
    return path
