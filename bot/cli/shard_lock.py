"""File locks that prevent two processes on one host from running the same shards of a bot.

Each process holds a lock on a file that lists its shards. The file name contains a hash of the
token. An unlocked file is stale, because its process has exited.
"""

import hashlib
import logging
import os
import random
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock
import msgspec

from bot.config import APPLICATION_NAME, Config
from bot.errors import SetupError

log = logging.getLogger(__name__)

_MAX_ATTEMPTS, _MAX_BACKOFF_SECONDS = 6, 0.2
"""Processes that start concurrently detect each other. A random backoff lets one succeed."""
_LOCKED_BYTE = b"\n"
"""The first byte of a lock file. On Windows, the lock makes it unreadable to other processes."""
_MAX_LOCK_FILE_BYTES = 1 << 20


class ShardClaim(msgspec.Struct):
    """The JSON content of a lock file. Other processes read it, so its keys must not change."""

    process_id: int = msgspec.field(name="process")
    shard_count: int
    shard_ids: frozenset[int]
    """Empty if the process runs all shards."""

    def __str__(self) -> str:
        if not self.shard_ids:
            return "all shards"
        return f"shard_ids {sorted(self.shard_ids)} with shard_count {self.shard_count}"

    def has_conflict(self, other: ShardClaim) -> bool:
        """Return whether this claim and `other` can cover the same guild."""
        if not (self.shard_ids and other.shard_ids) or self.shard_count != other.shard_count:
            return True
        return bool(self.shard_ids & other.shard_ids)


def get_host_lock_directory() -> Path:
    """Return a world-writable directory. On Linux it is not /tmp, which is private to a service."""
    if sys.platform == "win32":
        return Path(os.environ.get("PROGRAMDATA", r"C:\ProgramData"))
    return Path("/dev/shm" if sys.platform == "linux" else "/var/tmp")


@contextmanager
def claim_shards(config: Config) -> Iterator[None]:
    """Lock the shards of `config`, or raise `SetupError` if another process holds any of them.

    A second lock file is in the database's directory, the only one that two containers share.
    """
    claim = ShardClaim(os.getpid(), config.shard_count, frozenset(config.shard_ids))
    prefix = f"{APPLICATION_NAME}.{hashlib.sha256(config.token.encode()).hexdigest()[:16]}"
    with suppress(OSError):  # Opening the database reports this error.
        config.database.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    directories = get_host_lock_directory().resolve(), config.database.resolve().parent
    with ExitStack() as stack:
        for directory in dict.fromkeys(directories):
            try:
                stack.enter_context(_acquire_lock(directory, prefix, claim))
            except OSError as error:
                log.warning(
                    "Cannot create a lock file in %s (%s). A second process may go unnoticed.",
                    directory,
                    error.strerror,
                )
        yield


def _acquire_lock(directory: Path, prefix: str, claim: ShardClaim) -> ExitStack:
    """Lock `claim` in `directory`, and return the context manager that releases it.

    Each process writes its claim before it reads the others, so no conflict is undetected.
    """
    for remaining_attempts in reversed(range(_MAX_ATTEMPTS)):
        with ExitStack() as stack:
            own_path = directory / f"{prefix}.{secrets.token_hex(4)}.claim"
            is_locked = stack.enter_context(_create_lock_file(own_path, claim))
            conflicts = {
                path: other
                for path in directory.glob(f"{prefix}.*.claim")
                if path != own_path and (other := _read_claim(path)) and other.has_conflict(claim)
            }
            if is_locked and not conflicts:
                return stack.pop_all()
        if conflicts and not remaining_attempts:
            path, other = conflicts.popitem()
            raise SetupError(
                f"This bot is already running: process {other.process_id} has the same token and "
                f"{other}. A second process with {claim} could send duplicate replies. Stop that "
                "process, or configure both with the same shard_count and disjoint shard_ids. "
                f"Lock file: {path}",
                code="already_running",
            )
        time.sleep(random.uniform(0, _MAX_BACKOFF_SECONDS))
    raise OSError(0, f"locking failed in {_MAX_ATTEMPTS} attempts")


@contextmanager
def _create_lock_file(path: Path, claim: ShardClaim) -> Iterator[bool]:
    """Write `claim` to `path` and lock it. Yield False if another process treated it as stale."""
    try:
        with path.open("xb", buffering=0) as file:
            file.write(_LOCKED_BYTE + msgspec.json.encode(claim))
            with suppress(OSError):
                path.chmod(0o644)  # Other accounts must read it, regardless of the umask.
            yield filelock.lock_descriptor(file.fileno(), blocking=False) and path.exists()
    finally:
        with suppress(OSError):
            path.unlink()


def _read_claim(path: Path) -> ShardClaim | None:
    """Return the claim in `path` if the file is locked. Otherwise delete it, if permitted."""
    with suppress(OSError, msgspec.DecodeError):
        if not path.is_file():
            return None
        with path.open("rb", buffering=0) as file:
            if not filelock.lock_descriptor(file.fileno(), blocking=False):
                file.seek(len(_LOCKED_BYTE))
                return msgspec.json.decode(file.read(_MAX_LOCK_FILE_BYTES), type=ShardClaim)
            if sys.platform != "win32":
                path.unlink()  # Unlink under the lock, so that its creator detects the deletion.
                return None
        path.unlink()  # Windows cannot delete an open file.
    return None
