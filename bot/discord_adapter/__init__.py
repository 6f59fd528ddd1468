"""Converts discord.py objects to core types, and command replies to Discord requests."""
