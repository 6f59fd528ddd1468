"""The key-value table for the application's own state."""

from sqlite3 import Connection

from bot.storage.sql import fetch_value

DATABASE_ID = "database id"
"""The key of a random id that a database shares with all of its backups."""
FROM_BACKUP = "from backup"
"""The key that marks a backup, which lacks the opt-outs and erasures made after it."""
SLASH_COMMANDS = "commands of {application}"
"""The key template for the hash of the slash commands last registered with Discord."""


def get_value(connection: Connection, name: str) -> str:
    """Return the value of `name`, or an empty string if it is not set."""
    return fetch_value(connection, "SELECT value FROM metadata WHERE name = ?", name) or ""


def set_value(connection: Connection, name: str, value: str) -> None:
    """Set `name` to `value`."""
    connection.execute("INSERT OR REPLACE INTO metadata VALUES (?, ?)", (name, value))


def delete_value(connection: Connection, name: str) -> bool:
    """Delete `name`. Return whether it was set."""
    return connection.execute("DELETE FROM metadata WHERE name = ?", (name,)).rowcount > 0
