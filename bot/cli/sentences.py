"""`markov-bot say`, which has more options than the `!markov` command."""

from dataclasses import replace

from bot.cli.terminal import TerminalContext, print_diagnostic
from bot.commands.generation import build_generation_request, format_footer
from bot.errors import UserError
from bot.services.generation import pipeline
from bot.services.settings_schema import ORDER_CONVERTER


async def print_sentences(
    context: TerminalContext,
    *,
    prompt_text: str,
    sentence_count: int,
    is_prefix: bool,
    input_text: str | None,
    order: str | None,
    max_words: int | None,
    is_raw: bool,
) -> None:
    """Print `sentence_count` sentences that contain `prompt_text`, or that reply to `input_text`.

    `is_prefix` makes them start with `prompt_text`, and `is_raw` prints plain random walks.
    `order` and `max_words` override the channel's settings unless they are None.
    """
    if is_prefix and not prompt_text:
        raise UserError("--start requires at least one WORD argument.", code="missing_opening")
    if input_text is not None and (prompt_text or is_raw):
        raise UserError(
            "--reply cannot be combined with WORD arguments or --raw. Quote its TEXT value.",
            code="conflicting_options",
        )
    request = await build_generation_request(context)
    options = request.options
    if isinstance(parsed_order := ORDER_CONVERTER.parse(order or ""), int):
        options = replace(options, order=parsed_order)
    if max_words is not None:
        options = replace(options, max_words=max_words)
    request = replace(
        request,
        options=options,
        prompt_text=prompt_text,
        prompt_mode="start" if is_prefix else "about",
    )
    if input_text is not None:
        request = replace(request, prompt_text=input_text, prompt_mode="reply")
    generation = context.services.generation
    if is_raw:
        walks = await context.services.snapshots.query_snapshot(
            request.models, pipeline.generate_raw_walks, request, generation.rng, sentence_count
        )
        print(*walks, sep="\n")
        return
    footers = set()
    for _ in range(sentence_count):
        sentence = await generation.generate_sentence(context.channel, request)
        print(sentence.text)
        footers.add(format_footer(request, sentence))
    if footer := max(footers, key=len):
        print_diagnostic(footer)
