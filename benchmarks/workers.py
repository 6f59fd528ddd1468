"""Runs one function in its own process: `python -m benchmarks.workers FUNCTION ARGUMENT…`.

It prints the result as JSON. Imports are local, so that no library's measurement includes the
import time or memory of another.
"""

import json
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any


def _read_texts(corpus_path: str) -> list[str]:
    with Path(corpus_path).open(encoding="utf-8") as file:
        return [json.loads(line)["content"] for line in file]


def _time_calls(function: Callable[[Any], object], arguments: Iterable[Any]) -> list[float]:
    """Return the seconds that `function` takes for each of `arguments`."""
    latencies = []
    for argument in arguments:
        start_time = time.perf_counter()
        function(argument)
        latencies.append(time.perf_counter() - start_time)
    return latencies


def _train_markovify(corpus_path: str) -> Any:
    import markovify

    return markovify.NewlineText("\n".join(_read_texts(corpus_path)), well_formed=False)


def build_markovify_model(corpus_path: str, model_path: str) -> None:
    """Train markovify on `corpus_path`, and save the model to `model_path`."""
    model = _train_markovify(corpus_path)
    Path(model_path).write_text(model.to_json())


def generate_markovify_sentence(model_path: str) -> str:
    """Load the markovify model in `model_path`, and return one sentence."""
    import markovify

    return markovify.NewlineText.from_json(Path(model_path).read_text()).make_sentence()


def time_markovify_sentences(
    corpus_path: str, sentence_count: str, keywords_json: str = "{}"
) -> dict[str, Any]:
    """Return the memory usage, and the latencies per mode and per keyword category."""
    import markovify
    import psutil

    model, indexes = _train_markovify(corpus_path), range(int(sentence_count))

    def generate_from_keyword(keyword: str) -> None:
        with suppress(markovify.text.ParamError):  # The latency of a failure counts too.
            model.make_sentence_with_start(keyword, strict=False)

    return {
        "memory_bytes": psutil.Process().memory_info().rss,
        "default": _time_calls(lambda _: model.make_sentence(), indexes),
        "unchecked": _time_calls(lambda _: model.make_sentence(test_output=False), indexes),
    } | {
        category: _time_calls(generate_from_keyword, keywords)
        for category, keywords in json.loads(keywords_json).items()
    }


def build_cobe_model(corpus_path: str, model_path: str) -> None:
    """Train a new cobe model in `model_path` on `corpus_path`, in batch mode."""
    from cobe.brain import Brain

    model = Brain(model_path)
    model.start_batch_learning()
    for text in _read_texts(corpus_path):
        model.learn(text)
    model.stop_batch_learning()


def measure_cobe_throughput(corpus_path: str, model_path: str) -> float:
    """Return the messages per second that a new cobe model learns, with one commit each."""
    from cobe.brain import Brain

    latencies = _time_calls(Brain(model_path).learn, _read_texts(corpus_path))
    return len(latencies) / sum(latencies)


def time_bot_sentences(database_path: str, channel_id: str, prompts_json: str) -> list[float]:
    """Return the latency of `generate_sentence` for each prompt in `prompts_json`.

    A message is committed before each call and deleted after it, as in an active channel.
    """
    import asyncio

    from bot.app import Application
    from bot.config import Config
    from bot.services.event_queue import MessageCreated, MessagesDeleted
    from bot.services.generation.pipeline import GenerationRequest
    from bot.services.snapshot import ModelSet
    from bot.types import MessageRecord

    async def measure_latencies() -> list[float]:
        latencies = []
        async with Application(Config(database=Path(database_path))) as application:
            services = application.services
            channel = await services.models.locate_channel(int(channel_id))
            models = ModelSet(channel.guild_id, [channel.id])
            for message_id, prompt in enumerate(
                json.loads(prompts_json), services.clock.get_current_time()
            ):
                record = MessageRecord("does anyone here know how to fix this?", message_id)
                services.ingestion.enqueue_event(MessageCreated(channel, record))
                await services.ingestion.wait_for_commit(channel)
                request = GenerationRequest(models, prompt_text=prompt)
                start_time = time.perf_counter()
                await services.generation.generate_sentence(channel, request)
                latencies.append(time.perf_counter() - start_time)
                services.ingestion.enqueue_event(MessagesDeleted(channel.guild_id, [message_id]))
        return latencies

    return asyncio.run(measure_latencies())


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
