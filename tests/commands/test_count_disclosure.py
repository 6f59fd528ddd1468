"""Non-interference: no response depends on a channel that its recipients cannot read."""

import re
from datetime import timedelta

import pytest

from tests.simulator import start_simulator

COMMANDS = [
    ("block", {"phrase": "firing d*"}),
    ("block", {"phrase": "firing", "confirm": True}),
    ("forget", {"what": "firing dave", "all": True}),
    ("forget", {"what": "hate you", "all": True, "confirm": True}),
    ("forget", {"what": "firing dave"}),
    ("forget", {"what": "{author}", "all": True}),
    ("off", {"all": True}),
    ("on", {"all": True}),
    ("set", {"name": "chance", "value": "0.001", "all": True}),
    ("set", {"name": "chance", "value": "0.001"}),
    ("settings", {"all": True}),
    ("unseed", {}),
    ("unseed", {"all": True}),
    ("reset", {}),
    ("reset", {"all": True}),
    ("set", {"name": "keep-days", "value": "1"}),
    ("set", {"name": "keep-days", "value": "1", "all": True}),
]
SECRET_TEXTS = [
    "firing dave on monday",
    "the firing confirm button",
    "i hate you all confirm",
    "dave is great",
]


def create_hidden_channel(simulator, restriction):
    """Return a channel that `simulator.admin` cannot read, and the channel for commands."""
    if restriction == "private thread":
        return simulator.create_thread(private=True), simulator.general
    channel = simulator.create_hidden_channel("staff", simulator.other_member)
    if restriction == "no view":
        simulator.set_overwrite(channel, simulator.admin, view_channel=False)
    elif restriction != "staff only":
        simulator.set_overwrite(
            channel, simulator.admin, view_channel=True, read_message_history=False
        )
    return channel, channel if restriction == "no history here" else simulator.general


async def record_responses(directory, command_form, restriction, has_secrets):
    """Return the responses to `COMMANDS` and to their confirmations, with ids replaced."""
    async with start_simulator(directory) as simulator:
        simulator.command_form = command_form
        hidden_channel, channel = create_hidden_channel(simulator, restriction)
        responses = []
        for name, option_templates in COMMANDS:
            # `settings all` is private, so it may count what only the caller can read.
            if (restriction, name) == ("staff only", "settings"):
                continue
            if has_secrets:
                await add_secret_messages(simulator, hidden_channel)
            if "keep-days" in option_templates.values():
                simulator.clock_offset += timedelta(days=2)
            options = {
                key: value.format(author=simulator.other_member.mention) if key == "what" else value
                for key, value in option_templates.items()
            }
            responses.append(await run_and_confirm_command(simulator, channel, name, options))
        assert await simulator.get_learned_texts(hidden_channel) == []
        return [re.sub(r"[0-9]{10,}", "ID", response) for response in responses]


async def add_secret_messages(simulator, channel):
    await simulator.post_messages(*SECRET_TEXTS, author=simulator.other_member, channel=channel)
    await simulator.import_as_operator(channel, f"seeded line {simulator.backend.snowflake():x}")
    assert await simulator.get_learned_texts(channel)


async def run_and_confirm_command(simulator, channel, name, options):
    response = await simulator.run_command(name, channel=channel, **options)
    if name == "settings":
        return (
            simulator.get_private_replies(simulator.admin)[-1].content
            if simulator.command_form == "text"
            else response
        )
    labels = str(simulator.get_bot_messages(channel)[-1].components)
    if label := next((label for label in ("Erase", "Block") if f"'{label}'" in labels), None):
        response += await simulator.press_button(label, channel=channel)
    if name == "block":
        await simulator.run_command("unblock", channel=channel, phrase=options["phrase"])
    if "keep-days" in options.values():
        await simulator.run_command(name, channel=channel, **options | {"value": "default"})
    return response


@pytest.mark.parametrize(
    ("command_form", "restriction"),
    [
        *(("text", restriction) for restriction in ("no view", "no history here", "staff only")),
        *(("slash", restriction) for restriction in ("no history", "private thread")),
    ],
)
async def test_responses_are_independent_of_hidden_content(tmp_path, command_form, restriction):
    expected_responses = await record_responses(
        tmp_path / "empty", command_form, restriction, has_secrets=False
    )
    assert (
        await record_responses(tmp_path / "secrets", command_form, restriction, has_secrets=True)
        == expected_responses
    )
    assert "not counted" in expected_responses[0]
    assert "Blocked" in expected_responses[0]


async def test_count_includes_readable_channels_and_erasure_includes_all(form_simulator):
    other_channel, hidden_channel = (
        form_simulator.create_channel(),
        form_simulator.create_hidden_channel(),
    )
    unreadable_channel, _ = create_hidden_channel(form_simulator, "no view")
    channels = [form_simulator.general, other_channel, hidden_channel, unreadable_channel]
    for channel in channels:
        await form_simulator.post_messages("firing dave", channel=channel)
    # Only the slash response is private, so only it counts `hidden_channel`.
    expected_count = 2 if form_simulator.command_form == "text" else 3

    assert f"erases {expected_count} messages" in await form_simulator.run_command(
        "block", phrase="firing"
    )
    assert f"Erased {expected_count} messages" in await form_simulator.press_button("Erase")
    assert [await form_simulator.get_learned_texts(channel) for channel in channels] == [[]] * 4


async def test_override_count_omits_hidden_channels(form_simulator):
    for channel in (form_simulator.create_channel(), form_simulator.create_hidden_channel()):
        await form_simulator.run_command("on", channel=channel)
    assert "except 1 " in await form_simulator.run_command("off", all=True)


async def test_public_slash_response_omits_channel_that_only_caller_can_read(simulator):
    simulator.command_form = "slash"
    await simulator.post_messages("public")
    await simulator.post_messages("secret", channel=simulator.create_hidden_channel())
    await simulator.run_command("reset", all=True, confirm=True)
    assert "Erased 1 message " in simulator.get_public_text()


async def test_erasure_in_readable_channel_has_no_hidden_channel_notice(form_simulator):
    await form_simulator.post_messages(
        "firing dave", channel=form_simulator.create_hidden_channel()
    )
    response = await form_simulator.run_command("forget", what="firing")
    assert "Erased 0 messages" in response
    assert "not counted" not in response
    assert "not counted" in await form_simulator.run_command("forget", what="firing", all=True)
