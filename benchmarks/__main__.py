"""Runs the speed benchmarks, and prints Markdown tables; docs/performance.md has the method."""

import argparse
import asyncio
import gc
import os
import platform
import sqlite3
import tempfile
from pathlib import Path

from benchmarks import commands, corpus, growth, neighbours, peers
from benchmarks.measurement import Workspace

BENCHMARK_NAMES = ["peers", "growth", "commands", "erasing", "neighbours"]


async def main() -> None:
    """Run the benchmarks that `--only` selects, by default all of them."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("corpus", nargs="+", type=Path, help="JSON Lines with author and content")
    parser.add_argument("--only", nargs="*", choices=BENCHMARK_NAMES, default=BENCHMARK_NAMES)
    parser.add_argument("--other", nargs="+", type=Path, default=[], help="additional text files")
    parser.add_argument("--plot", type=Path, help="output file for the plot of latency by size")
    options = parser.parse_args()
    print(
        f"{os.cpu_count()} cores, Python {platform.python_version()}, "
        f"SQLite {sqlite3.sqlite_version}"
    )
    with tempfile.TemporaryDirectory() as directory:
        workspace = Workspace(corpus.load_messages(options.corpus), Path(directory))
        gc.freeze()  # Garbage collection of the corpus would distort the timings.
        benchmarks = {
            "peers": lambda: peers.compare_with_peers(workspace),
            "growth": lambda: growth.measure_model_sizes(workspace, options.plot),
            "commands": lambda: commands.measure_commands(workspace),
            "erasing": lambda: commands.measure_erasures(workspace),
            "neighbours": lambda: neighbours.measure_interference(workspace),
        }
        for name in options.only:
            print(f"\n{await benchmarks[name]()}", flush=True)
        if options.other:
            print(f"\n{growth.measure_text_files(workspace, options.other)}")


if __name__ == "__main__":
    asyncio.run(main())
