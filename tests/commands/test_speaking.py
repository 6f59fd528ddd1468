"""The commands that generate sentences or report model statistics."""

from tests.simulator import SAMPLE_MESSAGES

RHYME = """Jack and Jill went up the hill
Jack fell down
Jack and Jill came home"""


async def test_empty_model_error_suggests_seed_command(form_simulator):
    assert await form_simulator.run_failing_command() == "empty_model"
    assert (
        await form_simulator.send_failing_message(f"<@{form_simulator.bot.user.id}>")
        == "empty_model"
    )
    assert all("`!markov seed`" in message.content for message in form_simulator.get_bot_messages())


async def test_say_generates_distinct_novel_sentences(form_simulator):
    await form_simulator.post_messages(*SAMPLE_MESSAGES)
    responses = {await form_simulator.run_command() for _ in range(5)}
    assert len(responses) == 5
    assert not responses & set(SAMPLE_MESSAGES)
    assert all(response.startswith("the ") for response in responses)


async def test_prompt_words_constrain_sentence(form_simulator):
    await form_simulator.post_messages(*SAMPLE_MESSAGES)
    assert "barn" in await form_simulator.run_command(words="BARN!")
    assert "near the gate" in await form_simulator.run_command("about", words="near the gate")
    assert "owl" in await form_simulator.run_command("about", words="the unheard owl")
    assert (await form_simulator.run_command("start", words="near the")).startswith("near the ")
    assert await form_simulator.run_failing_command("about", words="unheard") == "unknown_word"
    assert await form_simulator.run_failing_command("start", words="unheard") == "unknown_word"


async def test_reply_contains_rarest_known_input_word(simulator):
    await simulator.post_messages(*SAMPLE_MESSAGES, "the heron waits near the gate")
    assert "heron" in await simulator.send_message(
        f"<@{simulator.bot.user.id}> is the heron unheard?"
    )
    response = simulator.general.last_message
    assert response.reference
    assert "heron" in await simulator.send_message("the heron again", reply_to=response)
    assert (await simulator.send_message(f"<@{simulator.bot.user.id}> unheard")).startswith("the ")


async def test_mention_is_answered_without_read_history_permission(simulator):
    await simulator.post_messages("hello there")
    simulator.set_overwrite(
        simulator.general, simulator.backend.bot_user, read_message_history=False
    )
    assert "hello there" in await simulator.send_message(f"<@{simulator.bot.user.id}>")


async def test_next_shows_counts_percentages_and_bars(form_simulator):
    await form_simulator.post_messages(RHYME)
    response = await form_simulator.run_command("next", word="jack")
    assert response.splitlines() == ["███████░░░ 66.7% (2) and", "███░░░░░░░ 33.3% (1) fell"]
    assert await form_simulator.run_failing_command("next", word="unheard") == "unknown_word"


async def test_next_word_option_autocompletes_only_in_guild(simulator):
    await simulator.post_messages(RHYME)
    choices = await simulator.member.autocomplete(simulator.general, "markov next", "word", "J")
    assert [choice["value"] for choice in choices] == ["jack", "jill"]
    assert await simulator.member.user.autocomplete("markov next", "word", "J") == []


async def test_explain_reports_transition_probabilities(form_simulator):
    await form_simulator.post_messages(RHYME)
    assert await form_simulator.run_failing_command("explain") == "no_recent_sentence"
    assert (
        await form_simulator.run_command("explain", sentence="Jack and Jill came")
    ).splitlines() == [
        "Average 72.2%. Whole sentence 33.3% (1 in 3).",
        "66.7% Jack → and",
        "100% and → Jill",
        "50% Jill → came",
    ]
    first_word, second_word, *_ = (await form_simulator.run_command()).split()
    assert f"{first_word} → {second_word}" in await form_simulator.run_command("explain")


async def test_stats_reports_counts_and_learning_state(form_simulator):
    await form_simulator.post_messages(RHYME)
    response = await form_simulator.run_command("stats")
    assert "1 message, 3 sentences, 11 different words" in response
    assert "Jack (3)" in response
    assert "Learning is on" in response
    assert "I skip" in response
    await form_simulator.run_command("off")
    assert "Learning is off" in await form_simulator.run_command("stats")


async def test_from_combines_source_channels(form_simulator):
    first_channel, second_channel = (
        form_simulator.create_channel("one"),
        form_simulator.create_channel("two"),
    )
    await form_simulator.post_messages("apples grow on trees", channel=first_channel)
    await form_simulator.post_messages("boats float on water", channel=second_channel)
    for channels in (f"{first_channel.mention} {second_channel.mention}", "all"):
        responses = " ".join(
            [await form_simulator.run_command("from", channels=channels) for _ in range(8)]
        )
        assert "apples" in responses
        assert "boats" in responses
    assert "boats" not in await form_simulator.run_command("from", channels=first_channel.mention)


async def test_imitation_requires_consent_and_has_footer(form_simulator):
    await form_simulator.post_messages("apples grow on trees")
    await form_simulator.post_messages("boats float on water", author=form_simulator.other_member)
    await form_simulator.post_messages("cows eat grass", channel=form_simulator.create_channel())
    for _ in range(4):
        assert (await form_simulator.run_command("me")).startswith(
            "apples grow on trees\n-# Mostly copied"
        )
    assert (
        await form_simulator.run_failing_command("like", member=form_simulator.other_member)
        == "imitation_not_allowed"
    )
    await form_simulator.run_command("mimic", author=form_simulator.other_member, state="on")
    assert (
        await form_simulator.run_command("like", member=form_simulator.other_member)
    ).startswith("boats float on water\n")
    assert "boats float" in await form_simulator.send_message(
        f"!markov {form_simulator.other_member.mention}"
    )
    combined_responses = [
        await form_simulator.run_command(
            "like", member=form_simulator.member, other=form_simulator.other_member
        )
        for _ in range(8)
    ]
    assert {response.split()[0] for response in combined_responses} == {"apples", "boats"}
    await form_simulator.run_command("mimic", author=form_simulator.other_member, state="off")
    assert (
        await form_simulator.run_failing_command(
            "like", member=form_simulator.member, other=form_simulator.other_member
        )
        == "imitation_not_allowed"
    )
    assert (
        await form_simulator.run_failing_command("me", author=form_simulator.admin)
        == "no_messages_by_member"
    )


async def test_me_error_mentions_imported_files_only_if_present(form_simulator):
    await form_simulator.post_messages("boats float on water", author=form_simulator.other_member)
    assert "file" not in await form_simulator.run_command("me")
    await form_simulator.import_as_operator(form_simulator.general, "apples grow on trees")
    assert "file" in await form_simulator.run_command("me")
    assert form_simulator.take_error_codes() == ["no_messages_by_member"] * 2


async def test_model_commands_require_read_message_history(form_simulator):
    await form_simulator.post_messages("hidden words here")
    assert await form_simulator.member.autocomplete(
        form_simulator.general, "markov next", "word", "h"
    )
    for member in (form_simulator.member, form_simulator.admin):
        form_simulator.set_overwrite(form_simulator.general, member, read_message_history=False)
    for name, options in (
        ("say", {}),
        ("start", {"words": "hidden"}),
        ("next", {"word": "hidden"}),
        ("explain", {"sentence": "hidden words"}),
        ("from", {"channels": "all"}),
        ("stats", {}),
        ("me", {}),
        ("export", {}),
    ):
        assert (
            await form_simulator.run_failing_command(name, **options) == "missing_read_permission"
        ), name
    assert (
        await form_simulator.send_failing_message(f"<@{form_simulator.bot.user.id}>")
        == "missing_read_permission"
    )
    assert (
        await form_simulator.member.autocomplete(form_simulator.general, "markov next", "word", "h")
        == []
    )


async def test_imitation_and_source_commands_accept_prompt(form_simulator):
    await form_simulator.post_messages(*SAMPLE_MESSAGES, "I like pizza a lot")
    await form_simulator.post_messages(
        "we had pizza today",
        *SAMPLE_MESSAGES,
        channel=(other_channel := form_simulator.create_channel()),
    )
    assert "like pizza" in await form_simulator.run_command("me", words="pizza")
    assert "like pizza" in await form_simulator.run_command(
        "like", member=form_simulator.member, words="pizza"
    )
    assert "had pizza" in await form_simulator.run_command(
        "from", channels=other_channel.mention, words="pizza"
    )
