"""Erasure of public threads marked as spoilers, which share their parent channel's model."""

from dataclasses import dataclass
from sqlite3 import Connection

from bot.reconciliation.history import HistoryClient
from bot.services.container import Services
from bot.services.erasures import Erasure
from bot.storage import messages, models
from bot.types import ChannelLocation, GuildScope


@dataclass
class EraseThreadMessages(Erasure):
    """Erases the messages of the public thread `thread_id`. The thread's jobs remain."""

    scope: GuildScope
    thread_id: int

    def select_document_ids(self, connection: Connection) -> list[int]:
        return messages.find_by_thread(
            connection, models.get_model_ids(connection, self.scope), self.thread_id
        )


async def erase_if_spoiler_thread(
    services: Services, history: HistoryClient, channel: ChannelLocation
) -> bool:
    """Erase the messages of `channel` if it is a spoiler thread, and return whether it is."""
    if not (channel.thread_id and await history.is_spoiler_thread(channel)):
        return False
    await services.erasure.erase_messages(
        EraseThreadMessages(channel.guild_scope, channel.thread_id), retry=True
    )
    return True
