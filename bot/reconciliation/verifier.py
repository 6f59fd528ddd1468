"""On-demand verification of single messages, before the background recheck reaches them."""

import logging

from bot.reconciliation.history import (
    ChannelAccessError,
    ChannelDeletedError,
    HistoryClient,
    TransientError,
)
from bot.reconciliation.pages import clear_blocked_records
from bot.reconciliation.spoiler_threads import erase_if_spoiler_thread
from bot.services.container import Services
from bot.services.erasures import EraseChannel
from bot.services.event_queue import MessageEdited, MessagesDeleted
from bot.storage.messages import MessageOrigin

log = logging.getLogger(__name__)


class HistoryVerifier:
    """The `MessageVerifier` that fetches each message from Discord."""

    def __init__(self, services: Services, history: HistoryClient) -> None:
        self._services = services
        self._history = history

    async def verify_message(self, message: MessageOrigin) -> bool:
        """Mark `message` as verified, or apply its deletion or edit.

        Return False if the request fails.
        """
        channel = message.channel
        try:
            if not await erase_if_spoiler_thread(self._services, self._history, channel):
                await self._compare_message(message)
        except ChannelDeletedError:
            await self._services.erasure.erase_messages(
                EraseChannel(channel.guild_scope, channel.posted_channel_id)
            )
        except (ChannelAccessError, TransientError) as error:
            log.debug("Could not verify message %d: %r", message.message_key, error)
            return False
        return True

    async def _compare_message(self, message: MessageOrigin) -> None:
        channel, gap_tracker = message.channel, self._services.gap_tracker
        epoch = gap_tracker.get_epoch(channel.guild_id)
        record = await self._history.fetch_message(channel, message.message_key)
        if record is None:
            self._services.ingestion.enqueue_event(
                MessagesDeleted(channel.guild_id, [message.message_key])
            )
        elif record.edited_at_ms > message.edited_at_ms:
            [record] = await clear_blocked_records(self._history, channel, [record], {record.id})
            self._services.ingestion.enqueue_event(MessageEdited(channel, record))
        else:
            gap_tracker.mark_verified(message.message_key, epoch)
