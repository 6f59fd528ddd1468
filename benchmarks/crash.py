"""Rounds of SIGKILL under messages, edits and deletes: python -m benchmarks.crash --rounds 50."""

import argparse
import asyncio
import tempfile
from pathlib import Path

from loopback.crash import run_crash_rounds

MAX_ROUNDS = 1000


def main() -> None:
    """Run `--rounds` crash rounds in a temporary directory."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0, help="random seed")
    options = parser.parse_args()
    if not 1 <= options.rounds <= MAX_ROUNDS:
        parser.error(f"--rounds is {options.rounds}; expected 1 to {MAX_ROUNDS}.")
    with tempfile.TemporaryDirectory() as directory:
        asyncio.run(run_crash_rounds(Path(directory), options.rounds, options.seed))


if __name__ == "__main__":
    main()
