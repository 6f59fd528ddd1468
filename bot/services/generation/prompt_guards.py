"""Refuses the prompts that a generated sentence must not answer."""

from bot.errors import UserError
from bot.text.safeguards import Distress, detect_distress, detect_privacy_request

_DISTRESS_RESPONSES = {
    Distress.SELF_HARM: (
        "I am only a bot that remixes this chat, and this deserves a real person. Please talk to "
        "someone you trust, or find a free, confidential helpline at https://findahelpline.com"
    ),
    Distress.OTHER: (
        "I am sorry. I am only a bot that remixes this chat, so I cannot give this the answer "
        "that it deserves. I hope that you can talk to someone you trust."
    ),
}


class DistressError(UserError):
    """The prompt is about self-harm, a death, illness or abuse. The message is a fixed reply."""


def check_no_distress(prompt: str) -> None:
    """Raise `DistressError` if `prompt` is about self-harm, a death, illness or abuse."""
    if distress := detect_distress(prompt):
        raise DistressError(_DISTRESS_RESPONSES[distress], code="distress")


def check_no_privacy_request(message: str) -> None:
    """Raise `UserError` if `message` is a request about the sender's data."""
    if detect_privacy_request(message):
        raise UserError(
            "The prompt is a privacy request, so no sentence was generated. `privacy` lists the "
            "stored data, and `optout` erases your messages.",
            code="privacy_request",
        )
