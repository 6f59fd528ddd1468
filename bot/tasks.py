"""A registry that owns background tasks and logs their exceptions."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Hashable
from typing import Any

from bot.errors import DatabaseLostError

log = logging.getLogger(__name__)


class TaskRegistry:
    """A set of named background tasks, with at most one running task per name."""

    def __init__(self) -> None:
        self._running_tasks: dict[Hashable, asyncio.Task[None]] = {}
        self._scheduled_names: set[Hashable] = set()
        self._is_closed = False

    def __len__(self) -> int:
        return len(self._running_tasks)

    def start(
        self, name: Hashable, coroutine_function: Callable[[], Coroutine[Any, Any, None]]
    ) -> None:
        """Run `coroutine_function` as the task `name`.

        If that task is running, schedule one more run, because it may be about to return.
        """
        self._scheduled_names.add(name)
        if name not in self._running_tasks and not self._is_closed:
            self._running_tasks[name] = asyncio.create_task(
                self._run_task(name, coroutine_function)
            )

    async def wait(self, timeout_seconds: float | None = None) -> None:
        """Wait up to `timeout_seconds` for the running tasks to finish."""
        if self._running_tasks:
            await asyncio.wait(self._running_tasks.values(), timeout=timeout_seconds)

    async def close(self) -> None:
        """Cancel all tasks, and ignore later calls of `start`."""
        self._is_closed = True
        for task in self._running_tasks.values():
            task.cancel()
        await self.wait()
        self._running_tasks.clear()

    async def _run_task(
        self, name: Hashable, coroutine_function: Callable[[], Coroutine[Any, Any, None]]
    ) -> None:
        try:
            while name in self._scheduled_names:
                self._scheduled_names.remove(name)
                await coroutine_function()
        except DatabaseLostError:
            pass  # The caller of `Application.wait_for_database_loss` reports it.
        except Exception:
            log.exception("Background task %s failed", name)
        finally:
            del self._running_tasks[name]
