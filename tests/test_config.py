import os
import re
import tomllib
from dataclasses import fields, replace

import pytest

from bot import config
from bot.config import KEY_DESCRIPTIONS, Config
from bot.errors import SetupError


def test_example_config_and_docs_list_every_key_and_default(pytestconfig):
    example_path = pytestconfig.rootpath / "config.example.toml"
    assert config.load_config(example_path) == replace(Config(), path=example_path)
    uncommented_text = re.sub(r"(?m)^# (?=\w+ = )", "", example_path.read_text("utf-8"))
    assert tomllib.loads(uncommented_text).keys() == KEY_DESCRIPTIONS.keys()
    assert {field.name for field in fields(Config)} - KEY_DESCRIPTIONS.keys() == {"key", "path"}
    docs_text = (pytestconfig.rootpath / "docs" / "configuration.md").read_text("utf-8")
    for key, default in tomllib.loads(example_path.read_text("utf-8")).items():
        [documented_default] = re.findall(rf"(?m)^\| `{key}` \| `(.*?)` \|", docs_text)
        assert tomllib.loads(f"value = {documented_default}")["value"] == default
    assert "| `database` |" in docs_text


def assert_config_error(tmp_path, text, expected_code, expected_fragment):
    """Assert that loading `text` fails with `expected_code`, without quoting a secret value."""
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(SetupError, match=re.escape(expected_fragment)) as raised:
        config.load_config()
    assert raised.value.code == expected_code
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "expected_code", "expected_fragment"),
    [
        ('prefx = "?"', "unknown_config_key", "Did you mean prefix?"),
        ("[discord]", "unknown_config_key", "unknown key 'discord'"),
        ('key = "secret"', "unknown_config_key", "unknown key 'key'"),
        ("token = secret", "invalid_toml", "config.toml"),
        pytest.param(
            'database = "~nobody-by-this-name/markov.db"',
            "invalid_config_value",
            "database",
            marks=pytest.mark.skipif(os.name != "posix", reason="Windows expands any ~user"),
        ),
        ("shard_ids = [0]", "invalid_shard_ids", "shard_count (0)"),
        ("shard_count = 2\nshard_ids = [2]", "invalid_shard_ids", "shard_count (2)"),
        ("shard_count = 2\nshard_ids = [1, 1]", "invalid_shard_ids", "1 more than once"),
    ],
)
def test_load_config_rejects_invalid_file(tmp_path, text, expected_code, expected_fragment):
    assert_config_error(tmp_path, text, expected_code, expected_fragment)


@pytest.mark.parametrize(
    ("key", "invalid_value", "valid_value"),
    [
        ("token", '"sec ret"', '"a.b.c"'),
        ("database", '""', '"bot.db"'),
        ("prefix", '""', '"?"'),
        ("other_prefixes", '"?"', '["?"]'),
        ("learn_by_default", '"no"', "false"),
        ("burst_commands", "true", "1"),
        ("burst_seconds", "nan", "0.5"),
        ("max_messages_per_server", "0", "1"),
        ("max_messages_per_server", "2e7", "30_000_000"),
        ("privacy_url", '"example"', '"https://example.com"'),
        ("shard_count", "-1", "2"),
        ("log_level", '"loud"', '"debug"'),
        ("health_minutes", "0", "1"),
        ("metrics_port", "65536", "65535"),
        ("metrics_address", '""', '"::1"'),
        ("metrics_address", '"secret:9100"', '"::1"'),
    ],
)
def test_load_config_validates_value(tmp_path, key, invalid_value, valid_value):
    assert_config_error(
        tmp_path, f"{key} = {invalid_value}", "invalid_config_value", f"{key} must be"
    )
    (tmp_path / "config.toml").write_text(f"{key} = {valid_value}")
    assert getattr(config.load_config(), key) != getattr(Config(), key)


def test_load_config_accepts_utf8_bom_and_rejects_utf16(tmp_path):
    (tmp_path / "config.toml").write_text('prefix = "¡"\r\n', "utf-8-sig")
    assert config.load_config().prefix == "¡"
    (tmp_path / "config.toml").write_text('prefix = "¡"', "utf-16")
    with pytest.raises(SetupError) as raised:
        config.load_config()
    assert raised.value.code == "invalid_config_encoding"


def test_load_config_prefers_arguments_and_environment_over_file(tmp_path, monkeypatch):
    assert config.load_config().database.is_relative_to(tmp_path / "home")
    (config_path := tmp_path / "etc" / "bot.toml").parent.mkdir()
    config_path.write_text('token = "from.the.file"\ndatabase = "bot.db"')
    assert config.load_config(config_path).database == tmp_path / "etc" / "bot.db"
    assert config.load_config(config_path, tmp_path / "other.db").database == tmp_path / "other.db"
    assert config.load_config(config_path).token == "from.the.file"
    monkeypatch.setenv("DISCORD_TOKEN", "from.the.variable\r\n")
    monkeypatch.setenv("MARKOV_DB_KEY", "hidden key")
    assert config.load_config(config_path).token == "from.the.variable"
    assert not re.search("the.variable|hidden key", repr(config.load_config(config_path)))


@pytest.mark.parametrize("token", ["a.b\n.c", "a.b.\udcff", "“a.b.c”"], ids=ascii)
def test_run_rejects_malformed_token_variable_without_printing_value(run, monkeypatch, token):
    monkeypatch.setenv("DISCORD_TOKEN", token)
    exit_code, _, stderr = run("run")
    assert exit_code == 78 and "DISCORD_TOKEN" in stderr and "a.b" not in stderr
