"""Detection of tokens that refer to a member."""

import re

from bot.text.cleaning import ATOMIC_TOKEN_PATTERN, NO_SPACE_MARKER

# A Discord member or role mention, or the `@name` form of import files.
_NAME_PATTERN = re.compile(r"<@[!&]?\d+>|(?<!\w)@\w")
# Chat systems without mentions use a `name:` prefix instead.
_LABEL_PATTERN = re.compile(r".*[^\W\d].*:")


def is_name(token: str) -> bool:
    """Return whether `token` contains a mention, such as `<@123>` or `@ann,`."""
    return "@" in token and bool(_NAME_PATTERN.search(token))


def is_label(token: str) -> bool:
    """Return whether the sentence-initial `token` is an addressee or topic label, like `ann:`."""
    token = token.removeprefix(NO_SPACE_MARKER)
    return (
        token.endswith(":")
        and bool(_LABEL_PATTERN.fullmatch(token))
        and not ATOMIC_TOKEN_PATTERN.fullmatch(token)
    )
