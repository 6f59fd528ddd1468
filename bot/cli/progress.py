"""Terminal output for the progress of an import."""

import threading
from collections.abc import Awaitable, Callable

from bot.errors import UserError
from bot.imports.progress import ImportProgress, ProgressReporter


class ProgressBarReporter(ProgressReporter):
    """Displays a progress bar, and passes the final summary to `send_reply`."""

    def __init__(self, send_reply: Callable[..., Awaitable[None]]) -> None:
        from tqdm import tqdm  # Imported lazily: other subcommands do not use it.

        tqdm.set_lock(threading.RLock())  # The default lock starts a resource tracker process.
        self._progress_bar = tqdm(unit=" messages", unit_scale=True, disable=None, leave=False)
        self._send_reply = send_reply

    async def update_progress(self, progress: ImportProgress) -> None:
        self._progress_bar.total = progress.total_count
        self._progress_bar.update(progress.read_count - self._progress_bar.n)

    async def finish_progress(self, progress: ImportProgress) -> None:
        self._progress_bar.close()
        summary = progress.format_summary()
        if progress.error or progress.is_stopped:
            stop_message = f"The seed was stopped by `reset`, `unseed` or `seed cancel`. {summary}"
            raise UserError(progress.error or stop_message, code="import_failed")
        data = {
            "read": progress.read_count,
            "learned": progress.learned_count,
            "skipped": progress.skipped_counts,
            "source": progress.source_description,
        }
        await self._send_reply(summary, data=data)
