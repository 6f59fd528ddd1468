"""The `graph` command, which posts an image of a word's transitions."""

import asyncio

from bot.commands.channel_selection import get_default_models
from bot.commands.context import CommandContext
from bot.commands.registry import HelpGroup, command
from bot.services.queries.transition_tree import TransitionTree, build_transition_tree


@command(
    "graph",
    "<word>",
    summary="A picture of the two steps after a word.",
    group=HelpGroup.LOOK,
    is_refused_while_muted=True,
    word="A word that I have learned",
)
async def handle_graph(context: CommandContext, word: str) -> None:
    """Post a PNG of the two-level transition tree of `word`."""
    models = await get_default_models(context)
    tree = await context.services.snapshots.query_snapshot(models, build_transition_tree, word)
    png, legend_words = await asyncio.to_thread(_render_tree, tree)
    escape_text = context.responder.escape_text
    lines = [f"The likeliest two steps after “{escape_text(tree.word)}”."]
    lines += [f"{number}. {escape_text(text)}" for number, text in enumerate(legend_words, 1)]
    await context.responder.send_image("\n".join(lines), "graph.png", png)


def _render_tree(tree: TransitionTree) -> tuple[bytes, list[str]]:
    """Render `tree`. The lazy import keeps Pillow out of startup and off the event loop."""
    from bot.commands import drawing

    return drawing.draw_tree(tree)
