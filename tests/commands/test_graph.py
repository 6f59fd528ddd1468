"""The `graph` command, which renders the transition tree of a word."""

import io
import subprocess
import sys
import threading

import pytest
from PIL import Image

from bot.commands import drawing
from bot.services.queries.transition_tree import TransitionNode, TransitionTree
from cogs import EXTENSIONS
from tests.cli.fixtures import RHYME_PATH


@pytest.fixture
def rendered_trees(monkeypatch):
    """Record the arguments of `draw_tree`, and assert that it runs off the event loop thread."""
    trees, draw_tree = [], drawing.draw_tree

    def record_tree(tree):
        assert threading.current_thread() is not threading.main_thread()
        trees.append(tree)
        return draw_tree(tree)

    monkeypatch.setattr(drawing, "draw_tree", record_tree)
    return trees


def get_path_probabilities(tree):
    """Map each path in `tree` to the transition probability of its last edge."""
    probabilities = {}
    for child in tree.children:
        probabilities[child.word or "END"] = child.probability
        for grandchild in child.children:
            probabilities[f"{child.word} {grandchild.word or 'END'}"] = grandchild.probability
    return probabilities


def get_posted_images(simulator):
    return [
        Image.open(io.BytesIO(png))
        for _, png in simulator.get_attachments(simulator.get_bot_messages())
    ]


def render_word(word):
    return drawing.draw_tree(
        TransitionTree(
            "root", [TransitionNode(word, 1, [TransitionNode(word, 1)])], omitted_count=0
        )
    )


async def test_graph_renders_exact_probabilities(form_simulator, rendered_trees):
    await form_simulator.post_messages(RHYME_PATH.read_text())
    assert (
        await form_simulator.run_command("graph", word="JACK!")
        == "The likeliest two steps after “Jack”."
    )
    rare_paths = dict.fromkeys(["and broke", "and home", "and bound", "and brown"], 1 / 6)
    common_paths = {"and": 2 / 3, "and Jill": 1 / 3, "fell": 1 / 3, "fell down": 1}
    assert get_path_probabilities(rendered_trees[0]) == common_paths | rare_paths
    [image] = get_posted_images(form_simulator)
    assert image.format == "PNG"
    assert not image.has_transparency_data


async def test_graph_rejects_empty_model_and_unknown_word(form_simulator):
    assert await form_simulator.run_failing_command("graph", word="hello") == "empty_model"
    await form_simulator.post_messages("hello there")
    assert await form_simulator.run_failing_command("graph", word="unheard") == "unknown_word"
    assert not get_posted_images(form_simulator)


async def test_graph_word_option_autocompletes(simulator):
    await simulator.post_messages(RHYME_PATH.read_text())
    choices = await simulator.member.autocomplete(simulator.general, "markov graph", "word", "J")
    assert [choice["value"] for choice in choices] == ["jack", "jill"]


async def test_graph_includes_cycles_and_end_nodes(simulator, rendered_trees):
    await simulator.post_messages("ha ha")
    await simulator.run_command("graph", word="ha")
    assert get_path_probabilities(rendered_trees[0]) == {
        "END": 0.5,
        "ha": 0.5,
        "ha END": 0.5,
        "ha ha": 0.5,
    }


async def test_graph_counts_omitted_successors(simulator, rendered_trees):
    await simulator.post_messages(
        *[f"go {direction}" for direction in ["up", "down", "left", "right", "home"]]
    )
    await simulator.run_command("graph", word="go")
    await simulator.post_messages("go away", "now go away")
    await simulator.run_command("graph", word="go")
    assert [(len(tree.children), tree.omitted_count) for tree in rendered_trees] == [(5, 0), (4, 2)]
    assert rendered_trees[1].children[0][:2] == ("away", 2 / 7)


async def test_graph_uses_most_frequent_surface_form(simulator, rendered_trees):
    await simulator.post_messages("well then, IT IS", "it is hot", "it is cold")
    await simulator.run_command("graph", word="IT")
    assert (rendered_trees[0].word, rendered_trees[0].children[0].word) == ("it", "is")


async def test_graph_lists_each_unrenderable_word_once(form_simulator):
    await form_simulator.post_messages(
        f"שלום {form_simulator.other_member.mention} שלום", "שלום Ελλάδα 😂"
    )
    lines = (await form_simulator.run_command("graph", word="שלום")).splitlines()
    assert lines[1:] == ["1. שלום", f"2. {form_simulator.other_member.mention}", "3. 😂"]


@pytest.mark.parametrize(
    "word", ["naïve", "Việt", "cafe\u0301", "Łódź", "Ελλάδα", "привет", ":)", "€5", "configuration"]
)
def test_draw_tree_renders_supported_glyphs(word):
    assert render_word(word).legend_words == []


@pytest.mark.parametrize(
    "word",
    ["한국어", "مرحبا", "नमस्ते", "ไทย", "😂", "a★", "1\ufe0f\u20e3", "z\u0334", "<:blob:1>", "<#1>"],
)
def test_draw_tree_replaces_unsupported_word_with_number(word):
    assert render_word(word) == (render_word("日本語").png, [word])


def test_draw_tree_truncates_and_lists_long_word():
    assert render_word("W" * 100) == (render_word("W" * 50).png, ["W" * 100])


def test_format_percent_never_rounds_to_0_or_100():
    probabilities = [0.0004, 0.001, 0.0224, 0.0999, 2 / 3, 0.996, 1]
    expected_labels = ["<0.1%", "0.1%", "2.2%", "10%", "67%", ">99%", "100%"]
    assert list(map(drawing.format_percent, probabilities)) == expected_labels


async def test_graph_omits_path_that_forms_blocked_phrase(form_simulator, rendered_trees):
    await form_simulator.post_messages("big red bus", "a red button", "big dog")
    await form_simulator.run_command("block", phrase="big red button", confirm=True)
    await form_simulator.run_command("graph", word="big")
    assert set(get_path_probabilities(rendered_trees[0])) == {"red", "red bus", "dog", "dog END"}


async def test_graph_omits_mention_of_opted_out_member(form_simulator, rendered_trees):
    mention = form_simulator.other_member.mention
    await form_simulator.post_messages(f"ask {mention} today", f"please ask {mention}")
    assert mention in await form_simulator.run_command("graph", word="please")
    rendered_trees.clear()
    await form_simulator.run_command("optout", author=form_simulator.other_member)
    assert await form_simulator.run_failing_command("graph", word=mention) == "unknown_word"
    for word in ("please", "ask"):
        assert mention not in await form_simulator.run_command("graph", word=word)
    assert [get_path_probabilities(tree) for tree in rendered_trees] == [{"ask": 1}, {}]


async def test_graph_omits_stored_pii(simulator, rendered_trees, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("bot.text.tokenizer.find_private_tokens", lambda _: set())
        await simulator.post_messages("my card 4111 1111 1111 1111 works", "my card expired")
    assert "my card 4111 1111 1111 1111 works" in await simulator.get_learned_texts()
    assert await simulator.run_failing_command("graph", word="1111") == "unknown_word"
    await simulator.run_command("graph", word="my")
    assert set(get_path_probabilities(rendered_trees[0])) == {"card", "card expired"}


async def test_graph_is_refused_when_muted_blocked_or_missing_permission(form_simulator):
    await form_simulator.post_messages("hidden words")
    await form_simulator.run_command("graph", word="hidden")
    await form_simulator.run_command("mute")
    assert await form_simulator.run_failing_command("graph", word="hidden") == "muted"
    await form_simulator.run_command("unmute")
    await form_simulator.run_command(
        "block", phrase=form_simulator.other_member.mention, confirm=True
    )
    assert (
        await form_simulator.run_command("graph", author=form_simulator.other_member, word="hidden")
        == ""
    )
    form_simulator.set_overwrite(
        form_simulator.general, form_simulator.member, read_message_history=False
    )
    assert (
        await form_simulator.run_failing_command("graph", word="hidden")
        == "missing_read_permission"
    )
    assert len(get_posted_images(form_simulator)) == 1


async def test_graph_of_source_channel_obeys_visibility_rule(form_simulator):
    hidden_channel = form_simulator.create_channel("staff")
    await form_simulator.post_messages("hidden words", channel=hidden_channel)
    await form_simulator.run_command("set", name="source", value=hidden_channel.mention)
    assert "“hidden”" in await form_simulator.run_command("graph", word="hidden")
    form_simulator.set_overwrite(hidden_channel, form_simulator.other_member, view_channel=False)
    assert await form_simulator.run_failing_command("graph", word="hidden") == "source_not_allowed"
    assert len(get_posted_images(form_simulator)) == 1


def test_graph_subcommand_writes_png_file(run, rhyme, tmp_path):
    assert run("graph", "jack", "-o", "jack.png").exit_code == 0
    assert "graph.png" in run("graph", "jack").stderr
    assert (tmp_path / "jack.png").read_bytes() == (tmp_path / "graph.png").read_bytes()
    assert run("graph", "jack", "-o", "missing/graph.png").exit_code == 1
    assert run("graph", "unheard", "-o", "unheard.png").exit_code == 1
    assert run.take_error_codes()[-1] == "unknown_word"
    assert not (tmp_path / "unheard.png").exists()


@pytest.mark.parametrize(
    ("module_name", "is_imported"), [("bot.commands.router", False), (drawing.__name__, True)]
)
def test_pillow_is_imported_lazily(module_name, is_imported):
    module_names = ", ".join([*EXTENSIONS, "bot.cli.run", module_name])
    script = f"import sys, {module_names}; assert ('PIL' in sys.modules) is {is_imported}"
    subprocess.run([sys.executable, "-c", script], check=True)
