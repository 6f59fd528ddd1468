"""Classifies text as distress, harm or a privacy request, by the phrases in `bot/locales`."""

from enum import Enum
from functools import cache
from pathlib import Path

from bot.text.phrase_rules import RuleSet


class Distress(Enum):
    """Values are rule categories in `safeguards.toml`, in order of precedence."""

    SELF_HARM = "self_harm"
    OTHER = "other_distress"
    """A death, a serious illness or abuse."""


class PrivacyRequest(Enum):
    """Values are rule categories in `safeguards.toml`, in order of precedence."""

    OPT_OUT = "opt_out"
    OPT_IN = "opt_in"
    MY_DATA = "my_data"
    INFORMATION = "privacy_information"
    """A question about what is stored, recorded or logged."""


_DISTRESS_CATEGORIES = tuple(member.value for member in Distress)
_PRIVACY_CATEGORIES = tuple(member.value for member in PrivacyRequest)
_HARM_CATEGORIES = ("harmful_output",)
CATEGORIES = _DISTRESS_CATEGORIES + _PRIVACY_CATEGORIES + _HARM_CATEGORIES


@cache
def _get_rule_set() -> RuleSet:
    # importlib.resources takes longer to import than an ordinary sentence takes to check.
    return RuleSet(Path(__file__).parents[1] / "locales", CATEGORIES)


def load_rules() -> None:
    """Compile every rule now, instead of on first use. Call it before the event loop starts."""
    _get_rule_set().compile_all()


def detect_distress(text: str) -> Distress | None:
    """Return the kind of distress that the message `text` is about, whoever it concerns."""
    category = _get_rule_set().find_category(text, _DISTRESS_CATEGORIES)
    return Distress(category) if category else None


def describes_harm(text: str) -> bool:
    """Return whether `text` speaks of suicide, or of killing or hurting its author or reader."""
    return _get_rule_set().find_category(text, _HARM_CATEGORIES) is not None


def detect_privacy_request(text: str) -> PrivacyRequest | None:
    """Return what `text`, addressed to the bot and without the mention, asks about user data."""
    category = _get_rule_set().find_category(text, _PRIVACY_CATEGORIES)
    return PrivacyRequest(category) if category else None
