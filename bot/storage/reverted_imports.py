"""The imports that `unseed` reverted. A restore reverts them again."""

from sqlite3 import Connection

from bot.types import ChannelLocation


def record_reverted_import(
    connection: Connection, channel: ChannelLocation, import_id: int
) -> None:
    """Record that the messages of `import_id` were erased from the model of `channel`."""
    connection.execute(
        "INSERT OR IGNORE INTO reverted_imports VALUES (?, ?, ?)",
        (channel.id, import_id, channel.guild_id),
    )
