"""Selects the chat messages that receive an unsolicited reply."""

from random import Random

from bot.clock import SECOND
from bot.services.settings_service import SettingsService
from bot.types import ChannelLocation


class UnsolicitedReplySampler:
    """Applies the `chance` and `cooldown` settings. Threads share their channel's cooldown."""

    def __init__(self, settings: SettingsService, rng: Random) -> None:
        self._settings = settings
        self._rng = rng
        self._last_message_ids: dict[int, int] = {}
        """The last selected message, by settings channel id."""

    def sample_message(self, channel: ChannelLocation, message_id: int) -> bool:
        """Return whether to reply to `message_id`. If so, start the cooldown of `channel`."""
        settings = self._settings.get_settings(channel)
        if not settings.chance:
            return False
        last_message_id = self._last_message_ids.get(channel.settings_channel_id, 0)
        is_in_cooldown = message_id - last_message_id < settings.cooldown * SECOND
        if is_in_cooldown or self._rng.random() * 100 >= settings.chance:
            return False
        self._last_message_ids[channel.settings_channel_id] = message_id
        return True
