"""The systemd unit, the Compose file and the container entry point."""

import asyncio
import os
import shutil
import subprocess
import sys
from asyncio.subprocess import PIPE

import pytest

from bot.cli import EXIT_SETUP
from bot.config import BACKUP_KEY_VARIABLE, KEY_VARIABLE
from loopback.process import wait_until_blocked


def test_systemd_unit_prevents_restart_after_setup_error(pytestconfig):
    unit = (pytestconfig.rootpath / "deploy" / "markov-bot.service").read_text("utf-8")
    assert f"\nRestartPreventExitStatus={EXIT_SETUP}\n" in unit


@pytest.mark.parametrize("variable", [KEY_VARIABLE, BACKUP_KEY_VARIABLE])
def test_compose_passes_key_without_defaulting_to_empty(pytestconfig, variable):
    compose_file = (pytestconfig.rootpath / "compose.yaml").read_text("utf-8")
    assert f"\n      {variable}:\n" in compose_file


def test_scripts_keep_lf_line_endings_with_autocrlf(pytestconfig):
    project_root = pytestconfig.rootpath
    if not (shutil.which("git") and (project_root / ".git").exists()):
        pytest.skip("requires a git checkout")
    for path in ("deploy/container-run.sh", "deploy/markov-bot.service", ".ci/run"):
        command = ["git", "-c", "core.autocrlf=true", "cat-file", "--filters", f":{path}"]
        content = subprocess.check_output(command, cwd=project_root)
        assert b"\n" in content and b"\r" not in content


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc; the container runs Linux")
@pytest.mark.parametrize(
    ("stub_script", "expected_output", "expected_exit_code"),
    [
        ("trap 'exit 0' TERM; echo ready >&2; while sleep 0.05; do :; done", b"ready", 0),
        (f"exit {EXIT_SETUP}", b"Fix the above", EXIT_SETUP),
        ("exit 1", b"Waiting 120 seconds", 1),
    ],
)
async def test_container_entry_point_blocks_until_sigterm(
    pytestconfig, tmp_path, stub_script, expected_output, expected_exit_code
):
    (stub_path := tmp_path / "markov-bot").write_text(f"#!/bin/sh\n{stub_script}\n")
    stub_path.chmod(0o700)
    entry_point = pytestconfig.rootpath / "deploy" / "container-run.sh"
    process = await asyncio.create_subprocess_exec(
        "sh", entry_point, stderr=PIPE, env={"PATH": f"{tmp_path}:{os.defpath}"}
    )
    async with asyncio.timeout(30):
        assert expected_output in await process.stderr.readline()
        # The shell next sleeps in `wait`, after it has installed its signal handler.
        await wait_until_blocked(process)
        assert process.returncode is None
        process.terminate()
        await process.communicate()
    assert process.returncode == expected_exit_code
