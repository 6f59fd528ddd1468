"""The progress of an import, and the interface that displays it."""

from collections import Counter
from typing import NamedTuple, Self

from bot.services.ingest_rules import IngestOutcome
from bot.storage.import_runs import ImportRun
from bot.storage.quota import BYTES_PER_UNIT, TOKENS_PER_UNIT


class ImportProgress(NamedTuple):
    """The counters and the status of one import."""

    source_description: str
    """The user-facing description of the input, such as its file format."""
    total_count: int | None
    outcome_counts: Counter[str]
    erased_count: int
    """The number of stored messages that were erased because Discord no longer has them."""
    unreadable_count: int
    """The number of channels and threads that the bot lacks permission to read."""
    is_stopped: bool
    error: str = ""

    @classmethod
    def from_row(cls, row: ImportRun, error: str = "") -> Self:
        return cls(
            row.source_description,
            row.total_count,
            row.outcome_counts,
            row.erased_count,
            row.unreadable_count,
            row.is_stopped,
            error,
        )

    @property
    def read_count(self) -> int:
        return self.outcome_counts.total()

    @property
    def learned_count(self) -> int:
        return self.outcome_counts[IngestOutcome.LEARNED]

    @property
    def skipped_counts(self) -> dict[str, int]:
        return {
            reason: count
            for reason, count in self.outcome_counts.most_common()
            if reason != IngestOutcome.LEARNED
        }

    def format_summary(self) -> str:
        """Return the user-facing summary of all nonzero counters."""
        sentences = [
            f"Read {self.read_count:,} from {self.source_description}, "
            f"learned {self.learned_count:,}."
        ]
        if self.skipped_counts:
            reasons = ", ".join(
                f"{count:,} {reason}" for reason, count in self.skipped_counts.items()
            )
            sentences.append(f"Skipped: {reasons}.")
        if self.outcome_counts[IngestOutcome.QUOTA_EXCEEDED]:
            sentences.append(
                "That limit, `max_messages_per_server`, counts a message once for every "
                f"{TOKENS_PER_UNIT} tokens or {BYTES_PER_UNIT} bytes."
            )
        if self.erased_count:
            sentences.append(f"Erased {self.erased_count:,} that Discord no longer has.")
        if self.unreadable_count:
            sentences.append(
                f"I lack Read Message History in {self.unreadable_count} of the channels and "
                "threads."
            )
        return " ".join(sentences)


class ProgressReporter:
    """Displays the progress of one import. The methods of this base class are no-ops."""

    async def start_progress(self) -> int:
        """Start the display. Return the id of its Discord message, or 0 if there is none."""
        return 0

    async def update_progress(self, progress: ImportProgress) -> None:
        """Display `progress`. This is called after every batch or page."""

    async def finish_progress(self, progress: ImportProgress) -> None:
        """Display the final `progress`, after completion, cancellation or failure."""
