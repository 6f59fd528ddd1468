"""Exceptions whose message is shown to the user verbatim."""

import logging
from functools import partial

log = logging.getLogger(__name__)


class UserError(Exception):
    """An error that the user can correct.

    The message names the cause. `code` identifies the cause in logs and tests, whatever the
    wording of the message.
    """

    def __init__(self, message: str, *, code: str) -> None:
        super().__init__(message)
        self.code = code

    def __reduce__(self) -> tuple[object, ...]:
        """Support pickling, with which the file reader process reports its errors."""
        return partial(type(self), code=self.code), self.args


class SetupError(UserError):
    """A fatal configuration or environment error, which persists across restarts."""


class FileError(UserError):
    """An input file is corrupt, exceeds a limit or has no known format."""


class StorageError(UserError):
    """The database is temporarily unwritable, for example because it is locked or full."""


class DatabaseLostError(SetupError):
    """The database file was deleted or replaced while it was open."""


def log_user_error(error: UserError) -> None:
    """Log the code of `error` when it is shown. The message may quote a user, so it is omitted."""
    log.debug("A request failed with error code %s", error.code)
