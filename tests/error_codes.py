"""A log handler that records the code of each `UserError` that is reported to a user."""

import logging
from contextlib import contextmanager

from bot import errors


class ErrorCodeRecorder(logging.Handler):
    def __init__(self):
        super().__init__()
        self._codes = []

    def emit(self, record):
        self._codes.append(record.args[0])

    def take_codes(self):
        """Return the codes that were logged since the last call."""
        codes, self._codes = self._codes, []
        return codes


@contextmanager
def record_error_codes():
    """Yield an `ErrorCodeRecorder` that is attached to the `bot.errors` logger."""
    recorder, previous_level = ErrorCodeRecorder(), errors.log.level
    errors.log.addHandler(recorder)
    errors.log.setLevel(logging.DEBUG)
    try:
        yield recorder
    finally:
        errors.log.removeHandler(recorder)
        logging.Logger.setLevel(errors.log, previous_level)
