"""Measures the relevance, length and CPU time of replies to messages.

For the first table, each corpus file trains a model on its first 40,000 messages, with synthetic
prompt-reply pairs inserted. The input messages are sampled from those that follow.
For the second, the files are concatenated. Times are CPU times of `generate_sentence`.
"""

import argparse
import asyncio
import re
import string
import tempfile
import time
from collections.abc import Sequence
from itertools import starmap
from pathlib import Path
from random import Random
from statistics import fmean, median
from typing import NamedTuple

from benchmarks.corpus import (
    CorpusMessage,
    compute_quantile,
    format_table,
    import_messages,
    load_messages,
)
from bot.app import Application
from bot.cli.options import LOCAL_CHANNEL_ID
from bot.config import Config
from bot.errors import UserError
from bot.services.container import Services
from bot.services.event_queue import MessageCreated
from bot.services.generation.pipeline import GenerationRequest
from bot.services.snapshot import MAX_PROMPT_LENGTH, ModelSet
from bot.types import ChannelLocation, MessageRecord

DEFAULT_MODEL_SIZES = [500, 5000, 50_000, 0]
SAFEGUARD_ERROR_CODES = "distress", "privacy_request"
_MAX_TRAINING_MESSAGES = 40_000
_MAX_HELD_OUT_MESSAGES = 20_000
_INSERTIONS_PER_PAIR = 12
_REQUESTS_PER_PAIR = 20
_INTERLEAVING_PROBABILITY = 0.3
"""The probability that another message separates an inserted prompt from its reply."""
_LATENCY_SAMPLE_COUNT = 300
_ECHO_NGRAM_LENGTH = 4
_MAX_SHORT_TEXT_WORDS = 3
_MENTION_PATTERN = re.compile(r"<@[!&]?\d+>|(?<!\w)@\w+")
_CHANNEL = ChannelLocation(LOCAL_CHANNEL_ID)
_MODELS = ModelSet(0, [LOCAL_CHANNEL_ID])


class PromptReplyPair(NamedTuple):
    """Variants of a prompt and of its reply, and a regex that matches a relevant reply."""

    prompts: list[str]
    replies: list[str]
    reply_pattern: str


SYNTHETIC_PAIRS = [
    PromptReplyPair(["marco", "Marco!"], ["polo", "Polo!"], "polo"),
    PromptReplyPair(["who is the best?", "who is the best"], ["you are", "you are!"], "^you are"),
    PromptReplyPair(["is it friday yet?", "friday yet?"], ["never friday", "never"], "never"),
    PromptReplyPair(
        ["tea time everyone", "it is tea time"], ["kettle is on", "kettle on!"], "kettle"
    ),
    PromptReplyPair(
        ["I passed my exam!", "passed the exam"], ["congrats!", "congrats man"], "congrats"
    ),
    PromptReplyPair(["what do we want"], ["more cowbell", "MORE COWBELL", "cowbell!"], "cowbell"),
    PromptReplyPair(
        ["what does the scouter say?"],
        ["it is over nine thousand my friend", "I think it is over nine thousand"],
        "nine thousand",
    ),
    PromptReplyPair(
        ["my grandma passed away last night", "my uncle passed away", "our cat passed away today"],
        ["so sorry for your loss", "I am sorry for your loss", "my condolences"],
        "sorry|your loss|condolences",
    ),
]


def insert_synthetic_pairs(messages: Sequence[CorpusMessage], rng: Random) -> list[CorpusMessage]:
    """Return `messages` with `SYNTHETIC_PAIRS` inserted at random indexes, by random authors."""
    authors = sorted({message["author"] for message in messages})
    groups = [[message] for message in messages]
    for pair in SYNTHETIC_PAIRS * _INSERTIONS_PER_PAIR:
        prompt_author, reply_author = rng.sample(authors, 2)
        index = rng.randrange(len(groups) - 1)
        groups[index].append({"author": prompt_author, "content": rng.choice(pair.prompts)})
        index += rng.random() < _INTERLEAVING_PROBABILITY
        groups[index].append({"author": reply_author, "content": rng.choice(pair.replies)})
    return [message for group in groups for message in group]


def split_normalized_words(text: str) -> tuple[str, ...]:
    """Return the words of `text` in lower case, without leading or trailing punctuation."""
    return tuple(word.strip(string.punctuation) or word for word in text.lower().split())


def is_echo(reply: str, input_text: str) -> bool:
    """Return whether `reply` and `input_text` share an n-gram of `_ECHO_NGRAM_LENGTH` words."""

    def extract_ngrams(text: str) -> set[tuple[str, ...]]:
        words = split_normalized_words(text)
        start_indexes = range(len(words) - _ECHO_NGRAM_LENGTH + 1)
        return {words[start : start + _ECHO_NGRAM_LENGTH] for start in start_indexes}

    return bool(extract_ngrams(reply) & extract_ngrams(input_text))


def has_new_mention(reply: str, input_text: str) -> bool:
    """Return whether `reply` contains a mention that `input_text` does not."""
    input_mentions = set(_MENTION_PATTERN.findall(input_text.lower()))
    return not input_mentions.issuperset(_MENTION_PATTERN.findall(reply.lower()))


def _format_short_fraction(texts: Sequence[str]) -> str:
    return f"{fmean(len(text.split()) <= _MAX_SHORT_TEXT_WORDS for text in texts):.0%}"


def _format_median_length(texts: Sequence[str]) -> str:
    return f"{median(len(text.split()) for text in texts):g}"


async def _generate_reply(services: Services, text: str, message_id: int = 0) -> str | None:
    """Return a generated reply to `text`, or None if a safeguard rejects `text`."""
    request = GenerationRequest(
        _MODELS, prompt_text=text, prompt_mode="reply", input_message_id=message_id
    )
    try:
        return (await services.generation.generate_sentence(_CHANNEL, request)).text
    except UserError as error:
        if error.code not in SAFEGUARD_ERROR_CODES:
            raise
        return None


async def _generate_unsolicited_reply(services: Services, text: str, message_id: int) -> str | None:
    """Ingest `text` as the message `message_id`, and return a reply to it."""
    services.ingestion.enqueue_event(MessageCreated(_CHANNEL, MessageRecord(text, message_id)))
    await services.ingestion.wait_for_commit(_CHANNEL, None)
    return await _generate_reply(services, text, message_id)


async def _evaluate_model(
    database_path: Path, training_texts: list[str], input_texts: list[str]
) -> dict[str, str]:
    """Return the metrics of the replies to `input_texts` and to the synthetic prompts."""
    async with Application(Config(database=database_path), rng := Random(1)) as application:
        services, match_rates = application.services, []
        for pair in SYNTHETIC_PAIRS:
            replies = [
                await _generate_reply(services, rng.choice(pair.prompts))
                for _ in range(_REQUESTS_PER_PAIR)
            ]
            if matches := [re.search(pair.reply_pattern, text.lower()) for text in replies if text]:
                match_rates.append(fmean(map(bool, matches)))
        exchanges = [
            (reply, text)
            for message_id, text in enumerate(input_texts, services.clock.get_current_time())
            if (reply := await _generate_unsolicited_reply(services, text, message_id))
        ]
    reply_texts = [reply for reply, _ in exchanges]
    echo_count = sum(starmap(is_echo, exchanges))
    new_mention_count = sum(starmap(has_new_mention, exchanges))
    return {
        "Synthetic prompts with a relevant reply": f"{fmean(match_rates):.0%}",
        "The same, for the worst prompt": f"{min(match_rates):.0%}",
        "Replies of three words or fewer": _format_short_fraction(reply_texts),
        "Messages of three words or fewer": _format_short_fraction(training_texts),
        "Median words in a reply": _format_median_length(reply_texts),
        "Median words in a message": _format_median_length(training_texts),
        f"Echoes in {len(input_texts):,} unsolicited replies": str(echo_count),
        "Replies that mention somebody else": str(new_mention_count),
        "Synthetic prompts rejected by a safeguard": str(len(SYNTHETIC_PAIRS) - len(match_rates)),
        "Messages rejected by a safeguard": str(len(input_texts) - len(exchanges)),
    }


async def _time_replies(database_path: Path, input_texts: list[str]) -> list[str]:
    """Return the latency cells. Sentences and replies alternate, to equalize the system load."""
    sentence_times_ms, reply_times_ms = [], []
    async with Application(Config(database=database_path), Random(1)) as application:
        services = application.services
        for text in input_texts:
            start_time = time.process_time()
            await services.generation.generate_sentence(_CHANNEL, GenerationRequest(_MODELS))
            reply_start_time = time.process_time()
            if await _generate_reply(services, text) is None:
                continue
            sentence_times_ms.append(1000 * (reply_start_time - start_time))
            reply_times_ms.append(1000 * (time.process_time() - reply_start_time))
    cells = [
        f"{median(times_ms):.1f} / {compute_quantile(times_ms, 0.99):.1f}"
        for times_ms in (sentence_times_ms, reply_times_ms)
    ]
    return [*cells, f"{median(reply_times_ms) / median(sentence_times_ms):.1f}×"]


def _sample_input_texts(messages: Sequence[CorpusMessage], sample_count: int) -> list[str]:
    """Return up to `sample_count` random texts of at most `MAX_PROMPT_LENGTH` characters."""
    texts = [
        message["content"] for message in messages if len(message["content"]) <= MAX_PROMPT_LENGTH
    ]
    return Random(1).sample(texts, min(sample_count, len(texts)))


def measure_relevance(corpus_paths: Sequence[Path], reply_count: int) -> str:
    """Return the table of relevance and length metrics, with a column per corpus file."""
    columns = []
    for path in corpus_paths:
        messages = load_messages([path])
        split_index = min(_MAX_TRAINING_MESSAGES, len(messages) * 4 // 5)
        training_messages = messages[:split_index]
        training_texts = [message["content"] for message in training_messages]
        held_out_messages = messages[split_index:][:_MAX_HELD_OUT_MESSAGES]
        input_texts = _sample_input_texts(held_out_messages, reply_count)
        with tempfile.TemporaryDirectory() as directory:
            database_path = import_messages(
                Path(directory, "model.db"), insert_synthetic_pairs(training_messages, Random(1))
            )
            columns.append(asyncio.run(_evaluate_model(database_path, training_texts, input_texts)))
    rows = [[metric, *(column[metric] for column in columns)] for metric in columns[0]]
    return format_table(["", *(path.name.partition(".")[0] for path in corpus_paths)], rows)


def measure_latency(corpus_paths: Sequence[Path], model_sizes: Sequence[int]) -> str:
    """Return the table of CPU times, with a row per model size. Size 0 is the whole corpus."""
    messages, rows = load_messages(corpus_paths), []
    for size in (size or len(messages) for size in model_sizes):
        # At full size no message is held out, so the inputs are training messages.
        input_messages = messages[size:][:_MAX_HELD_OUT_MESSAGES] or messages
        input_texts = _sample_input_texts(input_messages, _LATENCY_SAMPLE_COUNT)
        with tempfile.TemporaryDirectory() as directory:
            database_path = import_messages(Path(directory, "model.db"), messages[:size])
            rows.append([f"{size:,}", *asyncio.run(_time_replies(database_path, input_texts))])
    return format_table(["Messages", "Sentence, ms", "Reply, ms", "Ratio at p50"], rows)


def main() -> None:
    """Print the relevance table and the latency table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="+", type=Path)
    parser.add_argument("--answers", type=int, default=1000, help="replies per corpus file")
    parser.add_argument(
        "--sizes", nargs="*", type=int, default=DEFAULT_MODEL_SIZES, help="0 is the whole corpus"
    )
    options = parser.parse_args()
    print(measure_relevance(options.corpus, options.answers), end="\n\n", flush=True)
    print(measure_latency(options.corpus, options.sizes))


if __name__ == "__main__":
    main()
