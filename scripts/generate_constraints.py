"""Write constraints.txt: the latest versions of the runtime, encryption and dev dependencies."""

import json
import subprocess
import sys
from pathlib import Path

PROJECT_ROOT = Path(__file__).parents[1]
HEADER = "# Exact versions for make, CI and the image. Regenerate with: make constraints\n"


def main() -> None:
    """Resolve the dependencies with pip, and write their versions to constraints.txt."""
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--dry-run", "--ignore-installed"]
    command += ["--report", "-", "--group", "dev", ".[encryption]"]
    report = json.loads(subprocess.check_output(command, cwd=PROJECT_ROOT))
    pins = sorted(
        (package["metadata"]["name"].lower().replace("_", "-"), package["metadata"]["version"])
        for package in report["install"]
        if not package["is_direct"]  # the project itself
    )
    lines = "".join(f"{name}=={version}\n" for name, version in pins)
    (PROJECT_ROOT / "constraints.txt").write_text(HEADER + lines, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main()
