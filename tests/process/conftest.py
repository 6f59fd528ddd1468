import pytest

from loopback import LoopbackDiscord
from loopback.traffic import TrafficGenerator


def pytest_itemcollected(item):
    """Mark `item` as slow. pytest calls this hook only for tests in this directory."""
    item.add_marker(pytest.mark.slow)


@pytest.fixture
async def discord():
    async with LoopbackDiscord(guild_count=2, channels_per_guild=2) as discord:
        yield discord
    assert not discord.unknown_routes


@pytest.fixture
def traffic(discord):
    return TrafficGenerator(discord)
