"""`block` with members, roles, lists and files, and the parsing of ambiguous commands."""

import gzip

import pytest

from bot.commands import blocklist_parser
from bot.storage import rules
from tests.simulator import SAMPLE_MESSAGES


async def test_block_member_erases_after_confirmation_and_ignores_member(form_simulator):
    blocked_member = form_simulator.other_member
    await form_simulator.post_messages("said by the troll", author=blocked_member)
    await form_simulator.post_messages("said by a member")
    prompt = await form_simulator.run_command("block", phrase=blocked_member.mention)
    assert f"the member {blocked_member.mention}" in prompt
    assert "erases 1 message " in prompt
    assert len(await form_simulator.get_learned_texts()) == 2
    assert "Erased 1 message" in await form_simulator.press_button("Erase")
    await form_simulator.post_messages("the troll again", author=blocked_member)
    await form_simulator.run_command("seed")
    assert await form_simulator.get_learned_texts() == ["said by a member"]
    assert (
        await form_simulator.run_command(author=blocked_member)
        == await form_simulator.send_message(f"<@{form_simulator.bot.user.id}>", blocked_member)
        == ""
    )
    assert (
        await blocked_member.autocomplete(form_simulator.general, "markov next", "word", "sa") == []
    )
    assert "I store" in await form_simulator.run_command("privacy", author=blocked_member)
    await form_simulator.run_command("unblock", phrase=blocked_member.mention)
    await form_simulator.post_messages("forgiven now", author=blocked_member)
    assert "forgiven now" in await form_simulator.get_learned_texts()
    assert await form_simulator.run_command(author=blocked_member)


async def test_block_role_prevents_ingestion_and_replies(form_simulator):
    role = form_simulator.create_role("muted")
    blocked_member = form_simulator.add_member("troll", role)
    assert f"the role {role.mention}" in await form_simulator.run_command(
        "block", phrase=role.mention, confirm=True
    )
    await form_simulator.post_messages("said live", author=blocked_member)
    await form_simulator.post_messages("said by a member")
    async with form_simulator.simulate_downtime():
        form_simulator.add_history("said while away", author=blocked_member)
    await form_simulator.run_command("seed")
    assert await form_simulator.get_learned_texts() == ["said by a member"]
    await form_simulator.run_command("set", name="chance", value="100")
    assert (
        await form_simulator.run_command(author=blocked_member)
        == await form_simulator.send_message("a member", blocked_member)
        == ""
    )
    assert "no longer learn" in await form_simulator.run_command("optout", author=blocked_member)


async def test_blocked_admin_can_unblock_self(simulator):
    await simulator.run_command("block", phrase=simulator.admin.mention, confirm=True)
    await simulator.post_messages("while blocked", author=simulator.admin)
    await simulator.run_command("unblock", phrase=simulator.admin.mention)
    await simulator.post_messages("after unblock", author=simulator.admin)
    assert await simulator.get_learned_texts() == ["after unblock"]


@pytest.mark.parametrize(
    "input_text",
    ["apples, red pears", "apples\nred pears", "- apples\n- red pears", 'apples;"red pears"'],
)
async def test_block_list_blocks_each_entry(form_simulator, input_text):
    await form_simulator.post_messages("I like apples", "I like red pears", "I like red wine")
    prompt = await form_simulator.run_command("block", phrase=input_text)
    assert "“||apples||”, “||red pears||”" in prompt
    assert "erases 2 messages" in prompt
    assert "“||apples||”, “||red pears||”" in await form_simulator.press_button("Erase")
    assert await form_simulator.get_learned_texts() == ["I like red wine"]


@pytest.mark.parametrize(
    "file_content",
    [
        "café\ndingus*\n".encode(),
        "Banned words:\r\n\r\nword\r\nCAFÉ\r\n\r\ndingus*".encode("utf-8-sig"),
        "café,dingus*".encode("utf-16"),
        'Our list\n""\nword\ncafé\ndingus*\n'.encode(),
        "Added by;Word;Why\ndingo;café;a word\ndingo;dingus*;\n".encode(),
        '"café"\n"dingus*"\n'.encode(),
    ],
    ids=["plain", "with a title", "utf-16", "titled table", "more columns", "all in quotes"],
)
async def test_block_reads_entries_from_attachment(form_simulator, file_content):
    await form_simulator.post_messages("the cafe is shut", "what Dinguses they are", "a dingo word")
    prompt = await form_simulator.run_command("block", file=("words.txt", file_content))
    assert "words beginning with “||dingus||”" in prompt
    assert "erases 2 messages" in prompt
    await form_simulator.press_button("Erase")
    await form_simulator.post_messages("dingusy again", "undingus")
    assert await form_simulator.get_learned_texts() == ["a dingo word", "undingus"]


@pytest.mark.parametrize(
    "text", ["foo\nword\nbar\n", "foo, word, bar\n", "foo\n\nword\n\nbar\n\n"], ids=repr
)
def test_heading_word_is_parsed_as_entry_outside_header_row(text):
    assert list(blocklist_parser.split_entries(blocklist_parser.extract_file_entries(text))) == [
        "foo",
        "word",
        "bar",
    ]


@pytest.mark.parametrize(
    ("phrase", "message_text"),
    [("kırmızı", "KIRMIZI"), ("KIRMIZI", "kırmızı"), ("istanbul", "İSTANBUL"), ("οδός", "ΟΔΟΣ")],
)
async def test_block_matches_locale_specific_case_variants(simulator, phrase, message_text):
    await simulator.post_messages(f"bir {message_text} araba")
    assert "Erased 1 message" in await simulator.run_command("block", phrase=phrase, confirm=True)
    await simulator.post_messages(f"yine {message_text}", "control")
    assert await simulator.get_learned_texts() == ["control"]


@pytest.mark.parametrize(
    ("entry", "expected_code"),
    [
        ("@someone", "unresolved_mention"),
        ("@everyone", "cannot_block_everyone"),
        ("*dingus", "invalid_wildcard"),
        ("<#5>", "cannot_block_channel"),
    ],
)
async def test_block_rejects_invalid_entry(simulator, entry, expected_code):
    assert await simulator.run_failing_command("block", phrase=entry, confirm=True) == expected_code


@pytest.mark.parametrize("template", ["<@&{}>", "apples, <@&{}>", "{}"])
async def test_block_rejects_everyone_role_by_id(form_simulator, template):
    error_code = await form_simulator.run_failing_command(
        "block", phrase=template.format(form_simulator.guild.id), confirm=True
    )
    assert error_code == "cannot_block_everyone"
    await form_simulator.post_messages("still learned")
    assert await form_simulator.get_learned_texts() == ["still learned"]


@pytest.mark.parametrize(
    ("command", "options"),
    [("block", {"phrase": "rude"}), ("unblock", {"phrase": "rude"}), ("reset", {"all": True})],
)
async def test_guild_command_permission_error_names_only_manage_server(
    form_simulator, command, options
):
    form_simulator.show_admin_commands_to_everyone()
    response = await form_simulator.run_command(command, author=form_simulator.member, **options)
    assert "Manage Server" in response
    assert "Manage Channel" not in response
    assert "Manage Channel" in await form_simulator.run_command(
        "reset", author=form_simulator.member
    )


async def test_stored_everyone_role_block_has_no_effect(simulator):
    role = simulator.create_role("muted")
    role_member = simulator.add_member("troll", role)
    entries = [
        rules.BlockedMember(role_id, is_role=True) for role_id in (simulator.guild.id, role.id)
    ]
    await simulator.application._database.run_durable_transaction(
        rules.block_members, simulator.guild.id, entries
    )
    await simulator.restart()
    await simulator.post_messages("said by a member")
    await simulator.post_messages("said by the troll", author=role_member)
    assert await simulator.get_learned_texts() == ["said by a member"]
    assert "said by a member" in await simulator.run_command()
    await simulator.run_command("blocked")
    assert simulator.get_private_replies(simulator.admin)[-1].content.endswith(
        f":\n- the role {role.mention}"
    )


@pytest.mark.parametrize("command", ["block", "unblock"])
@pytest.mark.parametrize(
    ("template", "separator"), [("w{}*", "\n"), ("1{:017}", "\n"), ("1{:017}", " ")]
)
async def test_list_over_entry_limit_is_rejected_before_later_entries_are_parsed(
    simulator, command, template, separator
):
    text = separator.join(map(template.format, range(5001))) + "\n@invalid"
    assert (
        await simulator.run_failing_command(command, file=("list.txt", text.encode()))
        == "too_many_blocks"
    )


async def test_list_at_entry_limit_is_accepted_with_duplicates(simulator):
    await simulator.post_messages("w4999x is blocked", "w5000x is blocked by w500", "harmless")
    file = ("list.txt", "".join(f"w{index}*\n" * 2 for index in range(5000)).encode())
    assert "5,000 entries" in await simulator.run_command("block", file=file, confirm=True)
    await simulator.post_messages("w12x again")
    assert await simulator.get_learned_texts() == ["harmless"]
    assert "Unblocked 5,000 entries" in await simulator.run_command("unblock", file=file)


@pytest.mark.parametrize("encode", [bytes, gzip.compress], ids=["plain", "gzip"])
async def test_list_size_limit_applies_to_all_attachments_together(simulator, encode):
    file = ("list.txt", encode(f"{'a' * 199}\n".encode() * 3000))
    assert (
        await simulator.send_failing_message(
            "!markov block", simulator.admin, attachments=[file] * 2
        )
        == "list_too_large"
    )
    assert "This blocks" in await simulator.send_message(
        "!markov block", simulator.admin, attachments=[file]
    )


@pytest.mark.parametrize("quotation_mark", "„«「")
def test_split_entries_handles_unclosed_quotation_marks(quotation_mark):
    """A quadratic parser needs minutes for this input."""
    entries = list(
        blocklist_parser.split_entries(
            f"{quotation_mark}wort, " * 100_000 + f"\n{quotation_mark}a, b»"
        )
    )
    assert entries == [f"{quotation_mark}wort"] * 100_000 + [f"{quotation_mark}a, b»"]


async def test_ambiguous_trailing_confirm_prompts_for_interpretation(simulator):
    await simulator.post_messages("please confirm your order", "pass the salt please")
    prompt = await simulator.send_message("!markov block please confirm", simulator.admin)
    assert "“||please confirm||”, erasing 1 message" in prompt
    assert "“||please||”, erasing 2 messages" in prompt
    assert len(await simulator.get_learned_texts()) == 2
    await simulator.press_button("1")
    assert await simulator.get_learned_texts() == ["pass the salt please"]
    assert "Erased 1 message" in await simulator.send_message(
        "!markov block salt confirm", simulator.admin
    )


async def test_ambiguous_trailing_all_prompts_for_interpretation(simulator):
    await simulator.post_messages("i hate you all", "i hate you sometimes")
    await simulator.post_messages(
        "i hate you too", channel=(other_channel := simulator.create_channel())
    )
    for input_text in ("i hate you all", "i hate you all confirm"):
        prompt = await simulator.send_message(f"!markov forget {input_text}", simulator.admin)
        assert "1 message with “||i hate you all||”, from this channel" in prompt
        assert "3 messages with “||i hate you||”, from this server" in prompt
    await simulator.press_button("1")
    assert await simulator.get_learned_texts() == ["i hate you sometimes"]
    assert "Erased 2 " in await simulator.send_message(
        "!markov forget i hate you all confirm", simulator.admin
    )
    assert await simulator.get_learned_texts(other_channel) == []


async def test_quoted_phrase_is_parsed_literally(simulator):
    await simulator.post_messages(
        "i hate you all", "i hate you sometimes", "please confirm it", "please do"
    )
    assert "Erased 1 " in await simulator.send_message(
        '!markov forget "i hate you all" confirm', simulator.admin
    )
    assert "erases 1 message" in await simulator.send_message(
        "!markov block “please confirm”", simulator.admin
    )


@pytest.mark.parametrize(
    "input_text",
    ["opt out", "Opt-Out", "forget me", "delete my data", "please delete my messages!"],
)
async def test_natural_language_request_runs_optout(simulator, input_text):
    await simulator.post_messages(*SAMPLE_MESSAGES[:2])
    for text in (f"!markov {input_text}", f"<@{simulator.bot.user.id}> {input_text}"):
        assert "erases 2 messages of yours" in await simulator.send_message(text)
    assert "no longer learn from you" in await simulator.press_button("Erase", simulator.member)
    await simulator.other_member.user.send_dm(input_text)
    assert "no longer learn from you" in simulator.other_member.user.dm_channel.last_message.content
