"""The discord.py extensions. Each one handles the events of one responsibility."""

EXTENSIONS = (
    "cogs.ingestion",
    "cogs.commands",
    "cogs.replies",
    "cogs.guild_lifecycle",
    "cogs.channel_access",
    "cogs.maintenance",
)
"""In load order, which is also the order of the message handlers.

`cogs.ingestion` is first, because a message must be enqueued before another handler awaits.
"""
