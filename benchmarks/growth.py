"""Latency, memory and disk usage by model size, and on other kinds of text."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.corpus import compute_quantile, format_table, select_keywords
from benchmarks.measurement import (
    Workspace,
    call_worker,
    format_latencies,
    format_megabytes,
    measure_cli,
    measure_sentence_latencies,
    measure_worker,
    run_bot,
)
from loopback import LoopbackChannel, LoopbackDiscord

_MODEL_SIZES = 500, 5000, 50_000, 4_000_000
"""Message counts, in addition to that of the corpus."""
_SMALL_MODEL_COUNT = 10_000
_GUILD_COUNT = 100
_MIN_WARMUP_COMMANDS = 2000

LatenciesBySize = dict[int, list[float]]


async def measure_model_sizes(workspace: Workspace, plot_path: Path | None) -> str:
    """Return a table with a row per model size, and plot the latencies to `plot_path` if set."""
    rows = []
    bot_latencies: LatenciesBySize = {}
    markovify_latencies: LatenciesBySize = {}
    for size in sorted({*_MODEL_SIZES, len(workspace.messages)}):
        directory, corpus_path = workspace.create_directory(), workspace.get_corpus_file(size)
        database_path = directory / "markov.db"
        async with LoopbackDiscord() as discord:
            channel_id = discord.channels[0].id
            import_run = measure_cli(database_path, "seed", corpus_path, "--channel", channel_id)
            bot_latencies[size] = measure_sentence_latencies(database_path, [""] * 1000, channel_id)
            keywords = select_keywords(workspace.messages[:size], 50)
            keyword_latencies = measure_sentence_latencies(
                database_path, keywords["rare"] + keywords["common"], channel_id
            )
            memory_bytes = await _measure_serving_memory(discord, directory, discord.channels)
        markovify_cell = "not run"
        if size <= len(workspace.messages):
            markovify_latencies[size] = _measure_markovify_latencies(corpus_path)
            markovify_cell = format_latencies(markovify_latencies[size])
        rows.append(
            [
                f"{size:,}",
                format_latencies(bot_latencies[size]),
                markovify_cell,
                format_latencies(keyword_latencies),
                f"{import_run.seconds:.3g} s",
                f"{import_run.seconds / size * 1e6:,.1f} µs",
                format_megabytes(import_run.peak_memory_bytes),
                format_megabytes(memory_bytes),
                f"{database_path.stat().st_size / size:.0f} B",
            ]
        )
    if plot_path:
        _plot_latencies({"markov-bot": bot_latencies, "markovify": markovify_latencies}, plot_path)
    header = ["Messages", "Sentence, ms", "markovify, ms", "Keyword, ms", "Seed", "per message"]
    table = format_table([*header, "Seeding", "Serving", "Disk per message"], rows)
    return f"{table}\n\n{await _measure_small_models(workspace)}"


def measure_text_files(workspace: Workspace, paths: Sequence[Path]) -> str:
    """Return a table of import time and sentence latency, with a row for each of `paths`.

    markovify is trained on the bot's export, so that both have the same sentences.
    """
    rows = []
    for path in paths:
        directory = workspace.create_directory()
        database_path, export_path = directory / "markov.db", directory / "export.jsonl"
        import_run = measure_cli(database_path, "seed", path)
        export_path.write_text(measure_cli(database_path, "export").stdout, encoding="utf-8")
        build_run = measure_worker("build_markovify_model", export_path, directory / "model.json")
        rows.append(
            [
                path.name,
                f"{import_run.seconds:.2f} s",
                f"{build_run.seconds:.2f} s",
                format_latencies(measure_sentence_latencies(database_path, [""] * 500)),
                format_latencies(_measure_markovify_latencies(export_path)),
            ]
        )
    return format_table(["Text", "Seed", "markovify", "Sentence, ms", "markovify, ms"], rows)


def _measure_markovify_latencies(corpus_path: Path) -> list[float]:
    return call_worker("time_markovify_sentences", corpus_path, 300)["default"]


async def _measure_serving_memory(
    discord: LoopbackDiscord, data_directory: Path, channels: list[LoopbackChannel]
) -> int:
    """Return the bot's resident bytes after messages and commands in each of `channels`."""
    async with run_bot(discord, data_directory) as bot:
        for index in range(max(len(channels), _MIN_WARMUP_COMMANDS)):
            channel = channels[index % len(channels)]
            discord.post_message(channel, f"is anyone here able to help me with number {index}?")
            await discord.send_command(channel, "!markov")
        return bot.get_memory_usage()


async def _measure_small_models(workspace: Workspace) -> str:
    """Compare the memory usage of one large model and of many small ones of equal total size.

    Both bots are in the same guilds, so that discord.py's channel caches have the same size.
    """
    small_size = max(len(workspace.messages) // _SMALL_MODEL_COUNT, 1)
    total_size, memory_usages = small_size * _SMALL_MODEL_COUNT, []
    for model_count in (1, _SMALL_MODEL_COUNT):
        directory = workspace.create_directory()
        async with LoopbackDiscord(_GUILD_COUNT, _SMALL_MODEL_COUNT // _GUILD_COUNT) as discord:
            channels = discord.channels[:model_count]
            message_counts = dict.fromkeys(channels, total_size // model_count)
            await workspace.populate_channels(directory, message_counts)
            memory_bytes = await _measure_serving_memory(discord, directory, channels)
            memory_usages.append(format_megabytes(memory_bytes))
    return (
        f"Serving one model of {total_size:,} messages takes {memory_usages[0]}; "
        f"{_SMALL_MODEL_COUNT:,} models of {small_size} take {memory_usages[1]}."
    )


def _plot_latencies(series_by_name: dict[str, LatenciesBySize], plot_path: Path) -> None:
    from matplotlib.figure import Figure

    axes = (figure := Figure((6.4, 3.8), layout="constrained")).subplots()
    for (name, series), color in zip(series_by_name.items(), ("#0b6bcb", "#c2571a"), strict=True):
        for label, quantile, line_style in (("p50", 0.5, "-o"), ("p99", 0.99, "--")):
            values = [compute_quantile(latencies, quantile) * 1000 for latencies in series.values()]
            axes.loglog(list(series), values, line_style, color=color, label=f"{name}, {label}")
    axes.set(xlabel="Messages in the model", ylabel="Milliseconds for a new sentence")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(plot_path, dpi=110)
