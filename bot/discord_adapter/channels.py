"""Maps Discord channels to channel locations, and checks read permissions."""

import discord
from discord.abc import GuildChannel

from bot.discord_adapter.channel_details import OBFUSCATED_FLAG, ChannelDetails
from bot.types import ChannelLocation

ChatChannel = discord.TextChannel | discord.VoiceChannel | discord.StageChannel | discord.Thread
"""The guild channel types that contain messages."""


def get_channel_location(channel: object) -> ChannelLocation | None:
    """Return the location of `channel`, or None for a DM, a category or an uncached channel."""
    if isinstance(channel, discord.Thread):
        if channel.is_private():
            return ChannelLocation(channel.id, channel.guild.id, parent_id=channel.parent_id)
        return ChannelLocation(channel.parent_id, channel.guild.id, thread_id=channel.id)
    if isinstance(channel, ChatChannel | discord.ForumChannel):
        return ChannelLocation(channel.id, channel.guild.id)
    return None


def can_bot_view(channel: GuildChannel, details: ChannelDetails) -> bool:
    """Return whether the bot can view `channel`, and thus receives its events and overwrites."""
    is_unobfuscated = not details.has_flag(channel, OBFUSCATED_FLAG)
    return is_unobfuscated and channel.permissions_for(channel.guild.me).view_channel


def get_missing_read_permission(channel: GuildChannel, permissions: discord.Permissions) -> str:
    """Return the name of a permission needed to read `channel` and not in `permissions`, or ""."""
    if not permissions.view_channel:
        return "View Channel"
    if isinstance(channel, discord.VoiceChannel | discord.StageChannel) and not permissions.connect:
        return "Connect"
    return "" if permissions.read_message_history else "Read Message History"


def find_channels_by_name(
    guild: discord.Guild, name_or_id: int | str
) -> dict[int, list[ChannelLocation]]:
    """Map the id of each channel or category matching `name_or_id` to its channel locations."""
    if isinstance(name_or_id, int):
        matches = [guild.get_channel_or_thread(name_or_id)]
    else:
        matches = [
            channel
            for channel in guild.channels
            if _normalize_name(channel.name) == _normalize_name(name_or_id)
        ]
    locations_by_id = {}
    for match in filter(None, matches):
        channels = match.channels if isinstance(match, discord.CategoryChannel) else [match]
        locations_by_id[match.id] = list(filter(None, map(get_channel_location, channels)))
    return locations_by_id


def _normalize_name(name: str) -> str:
    """Case-fold `name` and strip decoration: "━ 🎮 GAMES ━" becomes "games"."""
    return "".join(filter(str.isalnum, name.casefold())) or name
