"""`markov-bot setup`, and instructions for Discord's Developer Portal."""

import getpass
import re
import sys
from pathlib import Path

from bot import config
from bot.errors import SetupError

_PORTAL_URL = "https://discord.com/developers/applications"
_INVITE_PERMISSIONS = sum(1 << bit for bit in (10, 11, 15, 16, 20, 38))
"""View Channel, Send Messages, Attach Files, Read Message History, Connect (for a voice channel's
chat) and Send Messages in Threads."""

MISSING_TOKEN_ADVICE = f"""\
No Discord token is configured. To create one:
  1. Run: markov-bot setup (in a checkout: make setup)
  2. Follow its steps in {_PORTAL_URL}
  3. Paste the token there, or set the environment variable {config.TOKEN_VARIABLE}."""
REJECTED_TOKEN_ADVICE = f"""\
Discord rejected the token. To create a valid one:
  1. Open {_PORTAL_URL} and choose your application.
  2. Under Bot, press Reset Token and copy it (not the client secret or the public key).
  3. Run markov-bot setup and paste it. {config.TOKEN_VARIABLE}, if set, overrides that token."""
MISSING_INTENT_ADVICE = f"""\
The application lacks Message Content Intent, which is required to read messages. To enable it:
  1. Open {_PORTAL_URL} and choose your application.
  2. Under Bot, switch Message Content Intent on, and save.
  3. Start the bot again.
Once a bot reaches 10,000 users, which one large server can be, the switch is not enough: apply for
the intent in the portal within 90 days, and again each year, for Discord to review."""
_SETUP_INSTRUCTIONS = f"""\
Create your bot on Discord:
  1. Open {_PORTAL_URL}, press New Application and name it.
  2. Under Installation, set Install Link to None, and save.
  3. Under Bot, switch Public Bot off and Message Content Intent on, and save.
  4. On the same page, press Reset Token and copy the token.
The bot repeats what it learns. If that includes adult content, Discord requires the portal's
age-restricted label, and the bot's slash commands then work only in age-restricted channels.
"""
_IS_WINDOWS = sys.platform == "win32"
_TOKEN_PATTERN = re.compile(r"[\w-]+\.[\w-]+\.[\w-]+", re.ASCII)
_CTRL_V = "\x16"
_WINDOWS_PASTE_ADVICE = "To paste here, right-click: Ctrl+V may not work at a hidden prompt."


def build_invite_link(application_id: int) -> str:
    """Return the OAuth2 URL that adds the bot of `application_id` to a guild."""
    return (
        f"https://discord.com/oauth2/authorize?client_id={application_id}"
        f"&scope=bot+applications.commands&permissions={_INVITE_PERMISSIONS}"
    )


def run_setup(config_path: Path | None) -> None:
    """Prompt for the token, and save it in `config_path` or the default config file.

    The config is not loaded first, because it may be missing or contain a malformed token.
    """
    print(_SETUP_INSTRUCTIONS, file=sys.stderr)
    if _IS_WINDOWS:
        print(_WINDOWS_PASTE_ADVICE, file=sys.stderr)
    prompt = "Paste the token (it is not shown): "
    try:
        input_text = getpass.getpass(prompt) if sys.stdin.isatty() else sys.stdin.readline()
    except EOFError:
        input_text = ""
    token = input_text.replace(_CTRL_V, "").strip().strip("\"'").removeprefix("Bot ")
    if _CTRL_V in input_text and not token:
        raise SetupError(
            "Ctrl+V sent a control character instead of the token. "
            "Nothing was saved. Run markov-bot setup again, and paste "
            "with a right-click or Ctrl+Shift+V.",
            code="paste_failed",
        )
    if not _TOKEN_PATTERN.fullmatch(token):
        raise SetupError(
            "Malformed bot token: expected three dot-separated segments. Nothing was saved. "
            "Copy the token from Bot > Reset Token, and run markov-bot setup again.",
            code="malformed_token",
        )
    path = config_path or config.get_default_config_path()
    config.save_token(path, token)
    print(f"Saved the token in {path}, readable by you only.")
    command = f"markov-bot run --config {path}" if config_path else "markov-bot run (or: make run)"
    print(f"Start the bot, which prints its invite link, with: {command}")
