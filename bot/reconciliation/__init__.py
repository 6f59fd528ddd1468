"""Reconciliation of the models with Discord's message history.

A *gap* is an interval in which the bot may have missed gateway events. All work is stored as jobs
(`bot.storage.jobs`), so it resumes after a restart.
"""
