"""Slash commands, help text, settings and component ids, as Discord receives them."""

import json

from tests.contract.helpers import assert_matches_file, find_row

SERVER_ASSIGNED_FIELDS = {"id", "application_id", "version"}
# Setting name: input text, stored name, stored JSON.
SETTINGS = {
    "chance": ("2.5", "chance", "2.5"),
    "cooldown": ("45", "cooldown", "45"),
    "replies": ("off", "replies", "false"),
    "source": ("all", "source", '"all"'),
    "webhooks": ("on", "webhooks", "true"),
    "max-words": ("12", "max_words", "12"),
    "order": ("2", "order", "2"),
    "keep-days": ("90 confirm", "keep_days", "90"),
    "learning": ("off", "learning", "false"),
}


def get_slash_payload(simulator):
    return {
        command["name"]: {key: command[key] for key in command.keys() - SERVER_ASSIGNED_FIELDS}
        for command in simulator.backend.commands[None].values()
    }


async def send_admin_command(simulator, text):
    return await simulator.send_message(f"!markov {text}", simulator.admin)


async def get_help_pages(simulator, topics):
    return {
        topic: (await send_admin_command(simulator, f"help {topic}")).splitlines()
        for topic in topics
    }


def read_setting_json(simulator, stored_name):
    row = find_row(simulator.config.database, stored_name, simulator.general.id)
    [stored_json] = [value for value in row if isinstance(value, str) and value != stored_name]
    return stored_json


async def test_slash_payload_matches_contract(simulator):
    assert_matches_file(get_slash_payload(simulator), "slash_commands.json")


async def test_command_help_matches_contract(simulator):
    groups = get_slash_payload(simulator).values()
    names = {option["name"] for group in groups for option in group.get("options", [])}
    pages = await get_help_pages(simulator, sorted(names))
    pages["(admin overview)"] = (await send_admin_command(simulator, "help")).splitlines()
    pages["(member overview)"] = (await simulator.send_message("!markov help")).splitlines()
    assert_matches_file(pages, "command_help.json")


async def test_setting_help_and_defaults_match_contract(simulator):
    pages = await get_help_pages(simulator, SETTINGS)
    pages["(defaults)"] = (await send_admin_command(simulator, "settings")).splitlines()
    channel_id = str(simulator.general.id)
    pages["(defaults)"] = [line.replace(channel_id, "ID") for line in pages["(defaults)"]]
    assert_matches_file(pages, "setting_help.json")


async def test_settings_are_stored_as_named_json_values(simulator):
    for name, (input_text, stored_name, expected_json) in SETTINGS.items():
        await send_admin_command(simulator, f"set {name} {input_text}")
        assert read_setting_json(simulator, stored_name) == expected_json


async def test_special_setting_values_are_stored_as_json(simulator):
    source_channel = simulator.create_channel()
    for arguments, expected_json in [
        ("order auto", "0"),
        ("order default", "null"),
        ("source here", '"here"'),
        (f"source {source_channel.mention}", f"[{source_channel.id}]"),
    ]:
        await send_admin_command(simulator, f"set {arguments}")
        assert read_setting_json(simulator, arguments.split()[0]) == expected_json


async def test_mute_expiry_is_stored_as_snowflake(simulator):
    await send_admin_command(simulator, "mute 10m")
    duration_ms = (json.loads(read_setting_json(simulator, "muted_until")) >> 22) - (
        simulator.backend.snowflake() >> 22
    )
    assert round(duration_ms / 60_000) == 10


async def test_optout_button_custom_ids_contain_action_and_user_id(simulator):
    await simulator.post_messages("a stored message")
    await simulator.send_message("!markov optout")
    [action_row] = simulator.get_bot_messages()[-1].components
    assert [button["custom_id"] for button in action_row["components"]] == [
        f"optout:erase:{simulator.member.id}",
        f"optout:cancel:{simulator.member.id}",
    ]
