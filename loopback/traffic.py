"""Generates synthetic chat, and compares the channel histories with the bot's database."""

import asyncio
from itertools import accumulate, product
from random import Random

from loopback.process import BotProcess, wait_until
from loopback.server import DEFAULT_TIMEOUT_SECONDS, LoopbackDiscord
from loopback.state import BOT_ID, MEMBER_ID, LoopbackChannel, LoopbackMessage

_WORDS = ["".join(letters) for letters in product("bdklmnprst", "aeiou", repeat=2)]
_CUMULATIVE_ZIPF_WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))
_BATCHES_PER_SECOND = 20


def generate_line(rng: Random) -> str:
    """Return 5 to 14 synthetic words with a Zipf distribution. The most frequent is "baba"."""
    word_count = rng.randint(5, 14)
    return " ".join(rng.choices(_WORDS, cum_weights=_CUMULATIVE_ZIPF_WEIGHTS, k=word_count))


def generate_lines(line_count: int, random_seed: int) -> str:
    """Return `line_count` lines of synthetic text, determined by `random_seed`."""
    rng = Random(random_seed)
    return "".join(f"{generate_line(rng)}.\n" for _ in range(line_count))


class TrafficGenerator:
    """A generator of messages, edits and deletes by 50 members in random channels."""

    def __init__(self, discord: LoopbackDiscord, random_seed: int = 0) -> None:
        self.discord = discord
        self.rng = Random(random_seed)
        self.posted_count = self.edited_count = self.deleted_count = 0

    def post_messages(self, message_count: int) -> list[LoopbackMessage]:
        """Post `message_count` synthetic messages, and return them."""
        rng, channels = self.rng, self.discord.channels
        encoded_messages = self.discord.encode_messages(
            (rng.choice(channels), generate_line(rng), MEMBER_ID + rng.randrange(50))
            for _ in range(message_count)
        )
        self.discord.post_encoded_messages(encoded_messages)
        self.posted_count += message_count
        return [message for message, _ in encoded_messages]

    async def generate_traffic(self, messages_per_second: float) -> None:
        """Post about `messages_per_second` until cancelled. Delete 5% and edit another 5%."""
        batch_size = max(round(messages_per_second / _BATCHES_PER_SECOND), 1)
        previous_batch: list[LoopbackMessage] = []
        while True:
            for message in previous_batch:
                if (random_value := self.rng.random()) < 0.05:
                    self.discord.delete_message(message)
                    self.deleted_count += 1
                elif random_value < 0.1:
                    self.discord.edit_message(message, generate_line(self.rng))
                    self.edited_count += 1
            previous_batch = self.post_messages(batch_size)
            await asyncio.sleep(1 / _BATCHES_PER_SECOND)

    def get_expected_ids(self, channels: list[LoopbackChannel] | None = None) -> set[int]:
        """Return the ids of the learnable messages in `channels`, by default in all channels."""
        return {
            message.id
            for channel in channels or self.discord.channels
            for message in channel.messages.values()
            if message.author_id != BOT_ID and not message.content.startswith("!")
        }

    async def wait_until_stored(
        self, bot: BotProcess, timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    ) -> None:
        """Wait up to `timeout_seconds` until `bot` stores exactly the expected messages."""
        expected_ids = self.get_expected_ids()
        try:
            await wait_until(lambda: bot.get_stored_ids() == expected_ids, timeout_seconds)
        except TimeoutError:
            stored_ids = bot.get_stored_ids()
            raise AssertionError(
                f"After {timeout_seconds} s, {len(expected_ids - stored_ids)} of "
                f"{len(expected_ids)} expected ids are missing, and "
                f"{len(stored_ids - expected_ids)} unexpected ids are stored."
            ) from None
