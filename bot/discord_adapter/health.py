"""The statistics that the health log line and the metrics endpoint report."""

import logging
from typing import NamedTuple

from bot.services.container import Services


class HealthStatistics(NamedTuple):
    """Counters since startup, the queue length, and recent generation latency percentiles."""

    learned_count: int
    skipped_count: int
    shed_count: int
    queued_count: int
    sentence_p50_seconds: float
    sentence_p99_seconds: float
    warning_count: int
    error_count: int

    def format_line(self) -> str:
        return (
            f"learned={self.learned_count} skipped={self.skipped_count} "
            f"shed={self.shed_count} queued={self.queued_count} "
            f"sentence_p50_ms={self.sentence_p50_seconds * 1000:.1f} "
            f"sentence_p99_ms={self.sentence_p99_seconds * 1000:.1f} "
            f"warnings={self.warning_count} errors={self.error_count}"
        )


class LogLevelCounter(logging.Handler):
    """A logging handler that counts warning and error records."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.warning_count = self.error_count = 0

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.ERROR:
            self.error_count += 1
        else:
            self.warning_count += 1


def collect_health_statistics(services: Services, log_counter: LogLevelCounter) -> HealthStatistics:
    """Return the current statistics of `services` and `log_counter`."""
    ingestion_statistics = services.ingestion.get_statistics()
    latencies = sorted(services.generation.latency_seconds) or [0]
    return HealthStatistics(
        learned_count=ingestion_statistics.learned_count,
        skipped_count=ingestion_statistics.skipped_count,
        shed_count=ingestion_statistics.shed_count,
        queued_count=ingestion_statistics.queued_count,
        sentence_p50_seconds=latencies[len(latencies) // 2],
        sentence_p99_seconds=latencies[len(latencies) * 99 // 100],
        warning_count=log_counter.warning_count,
        error_count=log_counter.error_count,
    )
