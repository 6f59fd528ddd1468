"""Creates the services of one database, and shuts them down in order."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from random import Random

from bot.clock import Clock
from bot.config import Config
from bot.errors import UserError
from bot.services.erasure_service import ErasureService
from bot.services.event_queue import EventQueue
from bot.services.generation_service import GenerationService
from bot.services.ingestion_service import IngestionService
from bot.services.learning_policy import LearningPolicyService
from bot.services.maintenance_service import MaintenanceService
from bot.services.model_service import ModelService
from bot.services.reply_sampler import UnsolicitedReplySampler
from bot.services.rule_service import RuleService
from bot.services.sentence_log import SentenceLog
from bot.services.settings_service import SettingsService
from bot.services.snapshot_service import SnapshotService
from bot.services.verification import GapTracker
from bot.storage.database import Database

_SHUTDOWN_COMMIT_TIMEOUT = 10
"""Seconds that a graceful shutdown waits for queued events."""


@dataclass(frozen=True)
class Services:
    """The application services. This container has no behaviour of its own."""

    clock: Clock
    settings: SettingsService
    gap_tracker: GapTracker
    sentence_log: SentenceLog
    ingestion: IngestionService
    snapshots: SnapshotService
    generation: GenerationService
    reply_sampler: UnsolicitedReplySampler
    erasure: ErasureService
    learning_policy: LearningPolicyService
    rules: RuleService
    models: ModelService
    maintenance: MaintenanceService


@asynccontextmanager
async def open_services(
    database: Database, clock: Clock, rng: Random, config: Config
) -> AsyncIterator[Services]:
    """Yield the services of the open `database`. On exit, commit their queued work."""
    settings, sentence_log = SettingsService(database, clock), SentenceLog(database, clock)
    gap_tracker = GapTracker()
    event_queue = EventQueue(database, clock, gap_tracker, config.max_messages_per_server)
    ingestion = IngestionService(event_queue, settings, config)
    snapshots = SnapshotService(database, event_queue, gap_tracker)
    erasure = ErasureService(database, clock, event_queue, settings)
    models = ModelService(database, ingestion)
    await settings.refresh()
    try:
        yield Services(
            clock=clock,
            settings=settings,
            gap_tracker=gap_tracker,
            sentence_log=sentence_log,
            ingestion=ingestion,
            snapshots=snapshots,
            generation=GenerationService(
                snapshots, event_queue, database.scheduler, rng, ingestion.command_pattern
            ),
            reply_sampler=UnsolicitedReplySampler(settings, rng),
            erasure=erasure,
            learning_policy=LearningPolicyService(clock, settings, models, erasure),
            rules=RuleService(database, clock, event_queue, settings),
            models=models,
            maintenance=MaintenanceService(
                database, clock, settings, erasure, models, sentence_log
            ),
        )
    finally:
        await event_queue.close(_SHUTDOWN_COMMIT_TIMEOUT)
        await erasure.close()
        with suppress(UserError):
            await sentence_log.flush()
