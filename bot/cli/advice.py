"""Command-line advice for storage errors, whose own messages name only the cause."""

from bot.config import BACKUP_KEY_VARIABLE
from bot.errors import UserError

_FILE_UNCHANGED = "The file was not changed."
_REPLACE_FILE = f"Restore a backup, or choose another file with --db. {_FILE_UNCHANGED}"
_ADVICE_BY_CODE = {
    "database_in_use": "Stop the bot, then try again.",
    "database_lost": "To restore a backup, run: markov-bot restore FILE",
    "database_not_creatable": "Choose another file with --db.",
    "encryption_not_installed": 'Install it with: pip install ".[encryption]"',
    "foreign_database": _REPLACE_FILE,
    "newer_format": f"Upgrade markov-bot. {_FILE_UNCHANGED}",
    "sqlite_too_old": (
        "Install with uv, whose Python includes a newer SQLite: uv run --managed-python markov-bot"
    ),
}
_ADVICE_BY_SUBCODE = {
    "key_mismatch": _REPLACE_FILE,
    "unexpected_key": (
        f"Unset it. For an encrypted replacement, then put the key in {BACKUP_KEY_VARIABLE} "
        "and run: markov-bot backup --encrypt --final FILE"
    ),
    "unusable_file": _REPLACE_FILE,
}
"""`wrong_key` and `database_corrupt` each have several causes, which `subcode` distinguishes."""


def format_error_with_advice(error: UserError) -> str:
    """Return the message of `error`, followed by the advice for its code or subcode, if any."""
    subcode = getattr(error, "subcode", "")
    advice = _ADVICE_BY_CODE.get(error.code) or _ADVICE_BY_SUBCODE.get(subcode)
    return f"{error} {advice}" if advice else str(error)
