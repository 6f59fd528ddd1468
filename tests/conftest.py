import signal

import pytest
from hypothesis import settings

from tests.error_codes import record_error_codes
from tests.harness import ServiceHarness
from tests.simulator import start_simulator

pytest_plugins = ["tests.cli.fixtures"]

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")
# A shell's background job ignores SIGINT, and the processes under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def isolate_environment(tmp_path, monkeypatch):
    """Hide the developer's token, keys, config file and database from the test."""
    for name in ("DISCORD_TOKEN", "MARKOV_DB_KEY", "MARKOV_BACKUP_KEY"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def error_code_recorder():
    with record_error_codes() as recorder:
        yield recorder


@pytest.fixture
async def simulator(tmp_path, monkeypatch):
    """Yield a `DiscordSimulator` whose reconciler has no request rate limits."""
    for rate_limit in ("RECHECK", "CHANNEL", "THREAD_LIST"):
        monkeypatch.setattr(
            f"bot.reconciliation.reconciler.{rate_limit}_REQUESTS_PER_SECOND", float("inf")
        )
    async with start_simulator(tmp_path / "data") as simulator:
        yield simulator


@pytest.fixture(params=["text", "slash"])
def form_simulator(request, simulator):
    """Return `simulator`, parametrized over the text and slash forms of `run_command`."""
    simulator.command_form = request.param
    return simulator


@pytest.fixture
async def harness(tmp_path):
    async with ServiceHarness(tmp_path / "data") as harness:
        yield harness


@pytest.fixture(params=["", "a key"], ids=["plain", "encrypted"])
async def cipher_harness(request, tmp_path):
    async with ServiceHarness(tmp_path / "data", request.param) as harness:
        yield harness
