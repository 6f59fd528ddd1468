"""Platform-specific diagnostics of `markov-bot setup` and `markov-bot run`."""

import ssl
from types import SimpleNamespace
from unittest.mock import Mock

import aiohttp
import pytest

from bot import config
from loopback import TOKEN

CTRL_V = "\x16"


@pytest.mark.parametrize("platform", ["darwin", "linux"])
def test_certificate_error_is_not_reported_as_network_error(run, monkeypatch, platform):
    cause = ssl.SSLCertVerificationError()
    cause.verify_message = "unable to get local issuer certificate"
    error = aiohttp.ClientConnectorCertificateError(None, cause)
    fake_sys = SimpleNamespace(platform=platform, version_info=SimpleNamespace(major=3, minor=12))
    monkeypatch.setattr("bot.cli.run.sys", fake_sys)
    monkeypatch.setattr("bot.cli.run._lock_and_run", Mock(side_effect=error))
    monkeypatch.setenv("DISCORD_TOKEN", TOKEN)
    exit_code, _, stderr = run("run")
    assert (exit_code, run.take_error_codes()) == (1, ["untrusted_certificate"])
    assert "local issuer" in stderr and "clock" in stderr and "network" not in stderr
    assert ("Python 3.12/Install Certificates.command" in stderr) == (platform == "darwin")


@pytest.mark.parametrize("platform", ["win32", "linux"])
def test_setup_prints_paste_instructions_only_on_windows(run, monkeypatch, tmp_path, platform):
    monkeypatch.setattr("bot.cli.portal._IS_WINDOWS", platform == "win32")
    exit_code, _, stderr = run("setup", "--config", tmp_path / "new.toml", stdin=TOKEN)
    assert exit_code == 0 and ("right-click" in stderr) == (platform == "win32")


def test_setup_rejects_bare_ctrl_v_and_strips_ctrl_v_prefix(run, tmp_path):
    config_path = tmp_path / "new.toml"
    exit_code, _, stderr = run("setup", "--config", config_path, stdin=CTRL_V * 2)
    assert (exit_code, run.take_error_codes()) == (78, ["paste_failed"])
    assert "Ctrl+V" in stderr and not config_path.exists()
    assert run("setup", "--config", config_path, stdin=CTRL_V + TOKEN).exit_code == 0
    assert config.load_config(config_path).token == TOKEN


def test_setup_mentions_age_restricted_label(run, tmp_path):
    exit_code, _, stderr = run("setup", "--config", tmp_path / "new.toml", stdin=TOKEN)
    assert exit_code == 0 and "age-restricted" in stderr


def test_eof_error_is_not_reported_as_interrupt(run, monkeypatch):
    monkeypatch.setenv("DISCORD_TOKEN", TOKEN)
    monkeypatch.setattr("bot.cli.run._lock_and_run", Mock(side_effect=KeyboardInterrupt))
    assert run("run").exit_code == 130
    monkeypatch.setattr("bot.cli.run._lock_and_run", Mock(side_effect=EOFError("truncated stream")))
    with pytest.raises(EOFError, match="truncated stream"):
        run("run")
