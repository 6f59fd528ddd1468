"""Platform-independent checks of file permissions."""

import os


def is_owner_only(path):
    """Return whether `path` has mode 0600. Always return True on non-POSIX platforms."""
    return path.stat().st_mode & 0o777 == 0o600 or os.name != "posix"
