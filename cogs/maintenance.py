"""Periodic tasks: purging erased text from disk, retention, retries and the health log line.

This cog also starts the metrics endpoint, which reports the same statistics as that line.
"""

import logging
from collections.abc import Awaitable
from contextlib import AsyncExitStack

from discord.ext import tasks

from bot.discord_adapter.client import BaseCog, MarkovBot
from bot.discord_adapter.health import HealthStatistics, LogLevelCounter, collect_health_statistics
from bot.errors import UserError

log = logging.getLogger(__name__)

MAINTENANCE_INTERVAL_SECONDS = 15
RETENTION_INTERVAL_MINUTES = 10


class MaintenanceCog(BaseCog):
    """Owns the periodic task loops and the metrics endpoint."""

    async def cog_load(self) -> None:
        config = self.bot.app.config
        self._log_counter = LogLevelCounter()
        self._exit_stack = AsyncExitStack()
        if config.metrics_port:
            from bot.discord_adapter import metrics

            metrics_server = metrics.serve_metrics(
                config.metrics_address, config.metrics_port, self._collect_statistics
            )
            await self._exit_stack.enter_async_context(metrics_server)
        logging.getLogger().addHandler(self._log_counter)
        self.log_health.change_interval(minutes=config.health_minutes)
        for loop in (self.run_maintenance, self.enforce_retention, self.log_health):
            loop.start()

    async def cog_unload(self) -> None:
        for loop in (self.run_maintenance, self.enforce_retention, self.log_health):
            loop.cancel()
        logging.getLogger().removeHandler(self._log_counter)
        await self._exit_stack.aclose()

    @tasks.loop(seconds=MAINTENANCE_INTERVAL_SECONDS)
    async def run_maintenance(self) -> None:
        await _run_and_log_errors(self.services.maintenance.run_maintenance())
        await _run_and_log_errors(self.bot.guild_tracker.run_maintenance(self.bot.user_id))
        await _run_and_log_errors(self.bot.resume_imports())

    @tasks.loop(minutes=RETENTION_INTERVAL_MINUTES)
    async def enforce_retention(self) -> None:
        await _run_and_log_errors(
            self.services.maintenance.enforce_retention(self.bot.is_guild_served)
        )

    @tasks.loop()
    async def log_health(self) -> None:
        if self.log_health.current_loop:
            log.info("health: %s", self._collect_statistics().format_line())

    def _collect_statistics(self) -> HealthStatistics:
        return collect_health_statistics(self.services, self._log_counter)


async def _run_and_log_errors(operation: Awaitable[object]) -> None:
    """Await `operation` and log any exception, which would otherwise stop the task loop."""
    try:
        await operation
    except UserError as error:
        log.debug("Maintenance postponed: %s", error)  # The writer logs a storage fault once.
    except Exception:
        log.exception("Maintenance failed")


async def setup(bot: MarkovBot) -> None:
    """Add `MaintenanceCog` to `bot`."""
    await bot.add_cog(MaintenanceCog(bot))
