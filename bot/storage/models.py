"""The mapping between channels and models."""

from collections.abc import Collection, Iterable
from sqlite3 import Connection
from typing import NamedTuple

from bot.storage.document_ids import IN_SEGMENT
from bot.storage.sql import (
    JSON_ARRAY_VALUES,
    encode_json_array,
    execute_batched_query,
    fetch_column,
    fetch_rows,
)
from bot.types import UNASSIGNED_GUILD_ID, ChannelLocation, GuildScope, Scope


class Model(NamedTuple):
    """A row of `models`."""

    id: int
    channel: ChannelLocation
    reset_at: int
    learn_after: int
    """The maximum of the model's and the guild's `learn_after`."""


def ensure_models(
    connection: Connection, channels: Collection[ChannelLocation]
) -> dict[int, Model]:
    """Return the model of each of `channels` by channel id, creating those that are missing."""
    encoded_ids = encode_json_array({channel.id for channel in channels})
    existing_ids = set(
        fetch_column(
            connection,
            "channel_id",
            f"FROM models WHERE channel_id IN {JSON_ARRAY_VALUES}",
            encoded_ids,
        )
    )
    if new_rows := sorted(
        {
            (channel.id, channel.guild_id, channel.parent_id)
            for channel in channels
            if channel.id not in existing_ids
        }
    ):
        insert_query = "INSERT OR IGNORE INTO models (channel_id, guild_id, parent_id) {values}"
        execute_batched_query(connection, insert_query, *zip(*new_rows, strict=True))
    return {
        model.channel.id: model
        for model in _select_models(connection, f"channel_id IN {JSON_ARRAY_VALUES}", encoded_ids)
    }


def get_models(connection: Connection, scope: Scope) -> list[Model]:
    """Return the models in `scope`, sorted by id."""
    return _select_models(connection, *_build_scope_condition(scope))


def get_model_ids(connection: Connection, scope: Scope) -> list[int]:
    """Return the ids of the models in `scope`, in unspecified order."""
    condition, *parameters = _build_scope_condition(scope)
    return fetch_column(connection, "id", f"FROM models WHERE {condition}", *parameters)


def get_channel_model_ids(connection: Connection, channel_ids: Iterable[int]) -> list[int]:
    """Return the sorted ids of the models of `channel_ids`."""
    return sorted(
        fetch_column(
            connection,
            "id",
            f"FROM models WHERE channel_id IN {JSON_ARRAY_VALUES}",
            encode_json_array(channel_ids),
        )
    )


def get_models_with_private_threads(
    connection: Connection, guild_id: int, channel_id: int
) -> list[Model]:
    """Return the models of `channel_id` and of its private threads."""
    condition = "channel_id = ? OR (guild_id = ? AND parent_id = ? AND channel_id NOT NULL)"
    return _select_models(connection, condition, channel_id, guild_id, channel_id)


def locate_channel(connection: Connection, channel_id: int) -> ChannelLocation:
    """Return the location of the channel or thread `channel_id`, with 0 for unknown ids."""
    if channel_models := _select_models(connection, "channel_id = ?", channel_id):
        return channel_models[0].channel
    thread_query = (
        "SELECT 1 FROM messages WHERE model_id = models.id AND thread_id = ? AND thread_id != 0"
    )
    if parent_models := _select_models(
        connection, f"channel_id NOT NULL AND EXISTS ({thread_query})", channel_id
    ):
        return parent_models[0].channel._replace(thread_id=channel_id)
    return ChannelLocation(channel_id)


def get_message_counts(connection: Connection, scope: Scope) -> dict[ChannelLocation, int]:
    """Return the message count of each non-empty model in `scope`, by channel location."""
    condition, *parameters = _build_scope_condition(scope)
    from_clause = (
        "FROM (SELECT channel_id, guild_id, parent_id, sum(message_count) AS size"
        " FROM models JOIN segments"
        f" ON model_id = models.id WHERE {condition} GROUP BY models.id)"
    )
    rows = fetch_rows(
        connection, ("channel_id", "guild_id", "parent_id", "size"), from_clause, *parameters
    )
    return {ChannelLocation(*channel): message_count for *channel, message_count in sorted(rows)}


def get_quota_usage(connection: Connection, guild_ids: Iterable[int]) -> dict[int, int]:
    """Return the quota units that each non-empty guild of `guild_ids` uses."""
    from_clause = (
        "FROM (SELECT guild_id, sum(quota_units) AS size FROM models JOIN segments"
        " ON model_id = models.id"
        f" WHERE guild_id IN {JSON_ARRAY_VALUES} AND channel_id NOT NULL GROUP BY guild_id)"
    )
    return dict(
        fetch_rows(connection, ("guild_id", "size"), from_clause, encode_json_array(guild_ids))
    )


def raise_learn_after(connection: Connection, model_ids: Iterable[int], cutoff: int) -> None:
    """Raise the `learn_after` of `model_ids` to at least `cutoff`."""
    query = f"UPDATE models SET learn_after = max(learn_after, ?) WHERE id IN {JSON_ARRAY_VALUES}"
    connection.execute(query, (cutoff, encode_json_array(model_ids)))


def detach_models(connection: Connection, model_ids: Iterable[int]) -> None:
    """Detach `model_ids` from their channels. `run_deletion_step` then deletes their rows."""
    connection.execute(
        f"UPDATE models SET channel_id = NULL WHERE id IN {JSON_ARRAY_VALUES}",
        (encode_json_array(model_ids),),
    )


def create_empty_models(
    connection: Connection, channels: Iterable[ChannelLocation], reset_at: int
) -> None:
    """Create an empty model for each of `channels`, whose models were detached at `reset_at`."""
    connection.executemany(
        "INSERT INTO models (channel_id, guild_id, parent_id, reset_at, learn_after)"
        " VALUES (?, ?, ?, ?, ?)",
        [
            (channel.id, channel.guild_id, channel.parent_id, reset_at, reset_at)
            for channel in channels
        ],
    )


def get_unassigned_channel_ids(connection: Connection) -> list[int]:
    """Return the ids of the channels that have a model and an unknown guild."""
    return fetch_column(
        connection,
        "channel_id",
        "FROM models WHERE guild_id = ? AND channel_id NOT NULL",
        UNASSIGNED_GUILD_ID,
    )


def assign_guild(connection: Connection, channel: ChannelLocation) -> None:
    """Move the model, settings and exclusion rules of the unassigned `channel` to its guild."""
    connection.execute(
        "UPDATE models SET parent_id = ? WHERE channel_id = ?", (channel.parent_id, channel.id)
    )
    for table in ("models", "settings", "exclusion_rules"):
        query = f"UPDATE OR REPLACE {table} SET guild_id = ? WHERE guild_id = ? AND channel_id = ?"
        connection.execute(query, (channel.guild_id, UNASSIGNED_GUILD_ID, channel.id))


def find_duplicate_document_ids(
    connection: Connection, model_id: int, other_model_id: int
) -> list[int]:
    """Return the document ids in `model_id` whose message key is also in `other_model_id`."""
    from_clause = f"FROM segments CROSS JOIN messages ON {IN_SEGMENT} WHERE segments.model_id = ?"
    return fetch_column(
        connection,
        "document_id",
        f"{from_clause} AND message_key IN (SELECT message_key {from_clause})",
        model_id,
        other_model_id,
    )


def merge_models(
    connection: Connection, model_id: int, target_model_id: int, thread_id: int
) -> None:
    """Move the messages of `model_id` to the public thread `thread_id` of `target_model_id`.

    The two models must have no message key in common.
    """
    parameters = {"model": model_id, "target": target_model_id, "thread": thread_id}
    for query in (
        "UPDATE messages SET model_id = :target, thread_id = :thread"
        " WHERE document_id IN (SELECT document_id"
        f" FROM segments CROSS JOIN messages ON {IN_SEGMENT} WHERE segments.model_id = :model)",
        "UPDATE segments SET model_id = :target WHERE model_id = :model",
        "UPDATE pending_deletes SET model_id = :target WHERE model_id = :model",
        "INSERT INTO word_counts SELECT :target, word_id, count FROM word_counts"
        " WHERE model_id = :model"
        " ON CONFLICT DO UPDATE SET count = count + excluded.count",
        "DELETE FROM word_counts WHERE model_id = :model",
        "DELETE FROM models WHERE id = :model",
    ):
        connection.execute(query, parameters)


def _build_scope_condition(scope: Scope) -> tuple[str, *tuple[int, ...]]:
    """Return the SQL condition that selects the models in `scope`, followed by its parameters."""
    if isinstance(scope, ChannelLocation):
        return "channel_id = ?", scope.id
    if isinstance(scope, GuildScope):
        return "guild_id = ? AND channel_id NOT NULL", scope.guild_id
    return ("channel_id NOT NULL",)


def _select_models(connection: Connection, condition: str, *parameters: object) -> list[Model]:
    rows = fetch_rows(
        connection,
        (
            "models.id",
            "channel_id",
            "guild_id",
            "parent_id",
            "reset_at",
            "max(models.learn_after, coalesce(guilds.learn_after, 0))",
        ),
        f"FROM models LEFT JOIN guilds ON guilds.id = guild_id WHERE {condition}",
        *parameters,
    )
    return [
        Model(model_id, ChannelLocation(channel_id, guild_id, parent_id), reset_at, learn_after)
        for model_id, channel_id, guild_id, parent_id, reset_at, learn_after in sorted(rows)
    ]
