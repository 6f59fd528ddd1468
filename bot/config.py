"""Loads the operator's configuration from a TOML file, environment variables and defaults."""

import ipaddress
import os
import re
from collections import Counter
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated

import msgspec
import platformdirs
from msgspec import Meta

from bot.clock import TIMESTAMP_SHIFT
from bot.errors import SetupError

APPLICATION_NAME = "markov-bot"
TOKEN_VARIABLE = "DISCORD_TOKEN"
KEY_VARIABLE = "MARKOV_DB_KEY"
BACKUP_KEY_VARIABLE = "MARKOV_BACKUP_KEY"
MIN_KEY_LENGTH = 8
_DEFAULT_OTHER_PREFIXES = ("!", "?", ".", "$", "%", "&", "+", "-", "=", ";", "~", "/", ">", ",")
_PREFIX_PATTERN = r"\S{1,10}"
_MAX_PORT = 65_535
_MAX_NUMBER = 1_000_000
_MAX_SQLITE_INTEGER = 2**63 - 1


def _require_pattern(pattern: str, description: str = "") -> Meta:
    return Meta(pattern=rf"\A(?:{pattern})\Z", description=description)


def _require_minimum(minimum: float, description: str = "") -> Meta:
    return Meta(ge=minimum, le=_MAX_NUMBER, description=description)


def _get_default_database_path() -> Path:
    return platformdirs.user_data_path(APPLICATION_NAME, appauthor=False) / "markov.db"


@dataclass(frozen=True)
class Config:
    """The process configuration.

    Each field with a `Meta` description is a TOML key. Validation errors quote the description.
    """

    token: Annotated[str, _require_pattern(r"\s*[!-~]*\s*", "the bot's token in quotes")] = field(
        default="", repr=False
    )
    database: Annotated[Path, Meta(description="a path in quotes")] = field(
        default_factory=_get_default_database_path
    )
    prefix: Annotated[
        str, _require_pattern(_PREFIX_PATTERN, "up to 10 characters without spaces")
    ] = "!"
    other_prefixes: Annotated[
        tuple[Annotated[str, _require_pattern(_PREFIX_PATTERN)], ...],
        Meta(description='a list of prefixes, such as ["?", "m!"]'),
    ] = _DEFAULT_OTHER_PREFIXES
    learn_by_default: Annotated[bool, Meta(description="true or false")] = True
    burst_commands: Annotated[int, _require_minimum(1, f"an integer from 1 to {_MAX_NUMBER}")] = 5
    channel_burst_commands: Annotated[
        int, _require_minimum(1, f"an integer from 1 to {_MAX_NUMBER}")
    ] = 10
    burst_seconds: Annotated[float, _require_minimum(0, "a number of seconds")] = 10
    max_messages_per_server: Annotated[
        int, Meta(ge=1, le=_MAX_SQLITE_INTEGER, description="a positive integer")
    ] = 20_000_000
    privacy_url: Annotated[str, _require_pattern(r"(https?://\S{1,300})?", "an http(s) URL")] = ""
    shard_count: Annotated[int, _require_minimum(0, "an integer, or 0 to let Discord choose")] = 0
    shard_ids: Annotated[
        tuple[Annotated[int, _require_minimum(0)], ...],
        Meta(description="a list of integers, such as [0, 1]"),
    ] = ()
    log_level: Annotated[
        str, _require_pattern("(?i:debug|info|warning|error)", "debug, info, warning or error")
    ] = "info"
    health_minutes: Annotated[float, _require_minimum(0.01, "a positive number of minutes")] = 10
    metrics_port: Annotated[
        int, Meta(ge=0, le=_MAX_PORT, description=f"a port from 1 to {_MAX_PORT}, or 0 for none")
    ] = 0
    metrics_address: Annotated[str, Meta(description='an IP address, such as "0.0.0.0"')] = (
        "127.0.0.1"
    )
    key: str = field(default="", repr=False)
    """The database encryption key, which is read from the environment only."""
    path: Path | None = None
    """The path of the loaded config file."""

    @property
    def command_prefix(self) -> str:
        """The prefix of a text command, such as `!markov`."""
        return f"{self.prefix}markov"

    @property
    def bot_prefixes(self) -> tuple[str, ...]:
        return self.prefix, *self.other_prefixes


KEY_DESCRIPTIONS: dict[str, str] = {
    config_field.name: meta.description
    for config_field in fields(Config)
    for meta in getattr(config_field.type, "__metadata__", ())
}
"""Maps each TOML key to a description of its valid values."""


def get_default_config_path() -> Path:
    """Return `./config.toml` if it exists, else the path in the user's config directory."""
    local_path = Path("config.toml")
    if local_path.is_file():
        return local_path.resolve()
    return platformdirs.user_config_path(APPLICATION_NAME, appauthor=False) / "config.toml"


def load_config(path: Path | None = None, database: Path | None = None) -> Config:
    """Load `path`, or the default config file if it exists.

    Environment variables and `database` override the values in the file.
    """
    config_path = path or get_default_config_path()
    config = _parse_config_file(config_path) if path or config_path.exists() else Config()
    database = (database or config.database).absolute()  # Treats ":memory:" as a file name.
    key = read_key(KEY_VARIABLE)
    if key is not None and _is_missing_or_empty(database):
        validate_new_key(KEY_VARIABLE, key, database)
    token = (os.environ.get(TOKEN_VARIABLE) or config.token).strip()
    return replace(config, token=token, key=key or "", database=database)


def read_key(variable: str) -> str | None:
    """Return the encryption key in the environment variable `variable`, or None if it is unset."""
    key = os.environ.get(variable)
    try:
        (key or "").encode()
    except UnicodeEncodeError:
        raise SetupError(
            f"{variable} is not valid UTF-8. Set it to UTF-8 text.", code="invalid_key_encoding"
        ) from None
    return key


def validate_new_key(variable: str, key: str, path: Path) -> None:
    """Raise `SetupError` if `key`, the value of `variable`, is too short to create `path`."""
    if len(key.strip()) < MIN_KEY_LENGTH:
        problem = f"has fewer than {MIN_KEY_LENGTH} characters" if key else "is set but empty"
        raise SetupError(
            f"{variable} {problem}, so {path} was not created. Set a longer key. In a .env file "
            "or a shell, put it in single quotes: otherwise # and $ can truncate it."
            + (" For no encryption, unset the variable." if variable == KEY_VARIABLE else ""),
            code="key_too_short",
        )


def _is_missing_or_empty(path: Path) -> bool:
    try:
        return not path.stat().st_size
    except OSError as error:
        return isinstance(error, FileNotFoundError)  # Opening the database reports other errors.


def validate_shard_ids(shard_count: int, shard_ids: tuple[int, ...]) -> None:
    """Raise `SetupError` unless `shard_ids` are unique and in `range(shard_count)`."""
    for shard_id, occurrence_count in Counter(shard_ids).items():
        if not 0 <= shard_id < shard_count:
            raise SetupError(
                f"shard_ids contains {shard_id}; expected 0 <= id < shard_count ({shard_count}).",
                code="invalid_shard_ids",
            )
        if occurrence_count > 1:
            raise SetupError(
                f"shard_ids contains {shard_id} more than once.", code="invalid_shard_ids"
            )


def get_shard_id(guild_id: int, shard_count: int) -> int:
    """Return the id of the shard that receives the events of `guild_id`."""
    return (guild_id >> TIMESTAMP_SHIFT) % shard_count


def save_token(path: Path, token: str) -> None:
    """Write `token` to the config file `path` with mode 0600, preserving its other content."""
    import tomlkit  # Imported lazily, because only `setup` needs it.

    try:
        document = tomlkit.parse(_read_config_text(path) if path.exists() else "")
    except ValueError as error:
        raise SetupError(
            f"{path} is not valid TOML: {error}. The token was not saved.", code="invalid_toml"
        ) from None
    document["token"] = token
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.touch(mode=0o600)
    path.chmod(0o600)
    path.write_text(tomlkit.dumps(document), encoding="utf-8")


def _read_config_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SetupError(
            f"Cannot read the config file {path}: {error.strerror}.", code="config_unreadable"
        ) from None
    except UnicodeDecodeError:
        raise SetupError(
            f"{path} is not UTF-8 text. Save it as UTF-8.", code="invalid_config_encoding"
        ) from None


def _parse_config_file(path: Path) -> Config:
    def decode_path(_: type, value: object) -> Path:
        if not isinstance(value, str) or not value or "\0" in value:
            raise ValueError
        try:
            return path.parent / Path(value).expanduser()
        except RuntimeError:
            raise SetupError(
                f"{path}: cannot expand ~ in database: the home directory is unknown.",
                code="invalid_config_value",
            ) from None

    try:
        values = msgspec.toml.decode(_read_config_text(path))
        _validate_keys(path, list(values))
        config = msgspec.convert(values, Config, dec_hook=decode_path)
    except msgspec.ValidationError as error:
        raise _create_value_error(path, re.findall(r"`\$\.(\w+)", str(error))[-1]) from None
    except msgspec.DecodeError as error:
        raise SetupError(f"{path} is not valid TOML: {error}.", code="invalid_toml") from None
    try:
        ipaddress.ip_address(config.metrics_address)
    except ValueError:
        raise _create_value_error(path, "metrics_address") from None
    validate_shard_ids(config.shard_count, config.shard_ids)
    return replace(config, path=path)


def _create_value_error(path: Path, key: str) -> SetupError:
    """Return the error for an invalid value of `key`. It omits the value, which may be a secret."""
    return SetupError(
        f"{path}: {key} must be {KEY_DESCRIPTIONS[key]}.", code="invalid_config_value"
    )


def _validate_keys(path: Path, keys: list[str]) -> None:
    for key in keys:
        if key not in KEY_DESCRIPTIONS:
            from difflib import get_close_matches

            close_matches = get_close_matches(key.lower(), KEY_DESCRIPTIONS, 1)
            advice = (
                f"Did you mean {close_matches[0]}?"
                if close_matches
                else f"Valid keys: {', '.join(KEY_DESCRIPTIONS)}."
            )
            raise SetupError(f"{path}: unknown key {key!r}. {advice}", code="unknown_config_key")
