"""The Prometheus endpoint. Import this module only if `metrics_port` is set.

It runs on the event loop, which also updates the counters, so each scrape is consistent.
"""

import errno
import logging
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.aiohttp import make_aiohttp_handler
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector
from yarl import URL

from bot.discord_adapter.health import HealthStatistics
from bot.errors import SetupError

log = logging.getLogger(__name__)

_METRICS_PATH = "/metrics"
_SHUTDOWN_TIMEOUT_SECONDS = 1
_DISABLED_LOGGER = logging.Logger("metrics.requests", logging.CRITICAL)
"""aiohttp would log each malformed request at error level, including its content."""


class _HealthCollector(Collector):
    def __init__(self, get_statistics: Callable[[], HealthStatistics]) -> None:
        self._get_statistics = get_statistics

    def collect(self) -> Iterator[Metric]:
        statistics = self._get_statistics()
        yield _create_counter(
            "markov_messages",
            "Live messages and edits, by ingest outcome.",
            "outcome",
            {
                "learned": statistics.learned_count,
                "skipped": statistics.skipped_count,
                "shed": statistics.shed_count,
            },
        )
        yield GaugeMetricFamily(
            "markov_queued_messages", "Messages in the event queue.", statistics.queued_count
        )
        yield GaugeMetricFamily(
            "markov_sentence_p50_seconds",
            "Median latency of recent sentence generation.",
            statistics.sentence_p50_seconds,
        )
        yield GaugeMetricFamily(
            "markov_sentence_p99_seconds",
            "99th percentile latency of recent sentence generation.",
            statistics.sentence_p99_seconds,
        )
        yield _create_counter(
            "markov_log_lines",
            "Warning and error log records.",
            "level",
            {"warning": statistics.warning_count, "error": statistics.error_count},
        )


def _create_counter(name: str, description: str, label_name: str, counts: dict[str, int]) -> Metric:
    counter = CounterMetricFamily(name, description, labels=[label_name])
    for label_value, count in counts.items():
        counter.add_metric([label_value], count)
    return counter


@asynccontextmanager
async def serve_metrics(
    address: str, port: int, get_statistics: Callable[[], HealthStatistics]
) -> AsyncIterator[None]:
    """Serve metrics until the context exits. Raise `SetupError` if `port` cannot be bound."""
    registry = CollectorRegistry()
    registry.register(_HealthCollector(get_statistics))
    ProcessCollector(registry=registry)
    app = web.Application()
    app.router.add_get(_METRICS_PATH, make_aiohttp_handler(registry))
    runner = web.AppRunner(
        app, access_log=None, logger=_DISABLED_LOGGER, shutdown_timeout=_SHUTDOWN_TIMEOUT_SECONDS
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address, port).start()
        except OSError as error:
            raise _create_bind_error(error, address, port) from None
        log.info(
            "Metrics: %s", URL.build(scheme="http", host=address, port=port, path=_METRICS_PATH)
        )
        yield
    finally:
        await runner.cleanup()


def _create_bind_error(error: OSError, address: str, port: int) -> SetupError:
    if error.errno == errno.EADDRINUSE:
        return SetupError(
            f"metrics_port {port} is already in use on {address}. "
            "Set a different metrics_port for each process.",
            code="metrics_port_in_use",
        )
    cause = os.strerror(error.errno) if error.errno else error
    return SetupError(
        f"Cannot serve metrics on {address}, port {port}: {cause}. "
        "Change metrics_address or metrics_port.",
        code="metrics_bind_failed",
    )
