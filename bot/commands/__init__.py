"""The command handlers, which are independent of discord.py.

Text commands, slash commands, terminal chat and the CLI each create a `CommandContext` and pass
it to `router.dispatch_command`. The `registry.command` decorator declares a command.
"""
