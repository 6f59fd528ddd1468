"""The commands that generate a sentence, and generated replies to messages."""

from dataclasses import replace

from bot.commands import formatting
from bot.commands.channel_selection import get_default_models, select_models
from bot.commands.context import CommandContext
from bot.commands.registry import Option, command
from bot.errors import UserError
from bot.services.generation.imitation import ImitationError
from bot.services.generation.pipeline import GeneratedSentence, GenerationRequest
from bot.services.settings_schema import SourceChannels


@command(
    "about", "<words>", summary="A sentence that holds the words.", is_refused_while_muted=True
)
@command(
    "say",
    "[<words>]",
    summary="A new sentence, holding the words if you give any.",
    is_refused_while_muted=True,
)
async def handle_say(context: CommandContext, prompt_text: str = "") -> None:
    """Post a sentence that contains the words of `prompt_text`."""
    request = await build_generation_request(context)
    await post_sentence(context, replace(request, prompt_text=prompt_text))


@command(
    "start", "<words>", summary="A sentence that opens with the words.", is_refused_while_muted=True
)
async def handle_start(context: CommandContext, prompt_text: str) -> None:
    """Post a sentence that starts with `prompt_text`."""
    request = await build_generation_request(context)
    await post_sentence(context, replace(request, prompt_text=prompt_text, prompt_mode="start"))


@command(
    "from",
    "<channels> [<words>]",
    summary="A sentence from other channels.",
    details="Everyone who reads this channel must be able to read those.",
    is_refused_while_muted=True,
    channels=Option("Some #channels, or all", "source_channels"),
)
async def handle_from(
    context: CommandContext, source_channels: SourceChannels, prompt_text: str = ""
) -> None:
    """Post a sentence from the models of `source_channels`."""
    request = await build_generation_request(context, source_channels)
    await post_sentence(context, replace(request, prompt_text=prompt_text))


@command("me", "[<words>]", summary="A sentence in your style.", is_refused_while_muted=True)
async def handle_me(context: CommandContext, prompt_text: str = "") -> None:
    """Post a sentence that imitates the caller."""
    if not context.caller_id:
        raise UserError(
            "`me` requires a Discord member: terminal input has no author.",
            code="requires_member",
        )
    await handle_like(context, context.caller_id, prompt_text=prompt_text)


@command(
    "like",
    "<member> [<other>] [<words>]",
    summary="A sentence in the style of one or two members who allow it.",
    details="They allow it with `mimic on`.",
    is_refused_while_muted=True,
    member=Option("Whom to imitate", "member_id"),
    other=Option("Whom to mix in", "other_member_id"),
)
async def handle_like(
    context: CommandContext,
    member_id: int,
    other_member_id: int | None = None,
    prompt_text: str = "",
) -> None:
    """Post a sentence that imitates `member_id` and, if specified, `other_member_id`."""
    member_ids = tuple(dict.fromkeys(filter(None, (member_id, other_member_id))))
    request = await build_generation_request(context)
    try:
        await post_sentence(
            context, replace(request, imitated_member_ids=member_ids, prompt_text=prompt_text)
        )
    except ImitationError as error:
        mentions = " and ".join(f"<@{member_id}>" for member_id in error.member_ids)
        raise UserError(f"{mentions}: {error}", code=error.code) from None


@command(
    "guess",
    summary="A game: vote on whether a member or I wrote a sentence.",
    details="A real one comes from this channel's history. I never say who wrote it, and keep no "
    "scores.",
    is_refused_while_muted=True,
)
async def handle_guess(context: CommandContext) -> None:
    """Run a poll on whether a sentence is real or generated.

    Both candidates exist before one is selected, so that an error does not reveal the answer.
    """
    generation = context.services.generation
    request = await build_generation_request(context, "here")
    if not (sentences := await generation.generate_sentence_pair(context.channel, request)):
        raise UserError(
            "`guess` found no usable sentence pair in this channel; seeded files are excluded. An "
            f"admin can import the channel's history with `{context.command_prefix} seed`.",
            code="too_few_messages",
        )
    answer_index = generation.rng.randrange(len(sentences))
    quotation = f"> {context.responder.escape_text(sentences[answer_index])}"

    def format_result(vote_counts: list[int]) -> str:
        answer = ("A member wrote that.", "I made that up.")[answer_index]
        score = f"{vote_counts[answer_index]} of {sum(vote_counts)} got it right."
        return f"{quotation}\n**{answer}** {score if any(vote_counts) else 'Nobody voted.'}"

    await context.responder.run_poll(
        f"{quotation}\nA member, or me?", ("Member", "Bot"), format_result
    )


async def send_generated_reply(
    context: CommandContext, message: str, *, is_addressed: bool
) -> None:
    """Post a reply to `message`. The caller is recorded as its requester if `is_addressed`."""
    request = replace(
        await build_generation_request(context),
        requester_id=context.caller_id if is_addressed else 0,
        prompt_text=message,
        prompt_mode="reply",
        input_message_id=context.sent_at,
    )
    await post_sentence(context, request)


async def build_generation_request(
    context: CommandContext, source_channels: SourceChannels | None = None
) -> GenerationRequest:
    """Return a request with the channel's settings. `source_channels` overrides `source`."""
    models = await (
        select_models(context, source_channels) if source_channels else get_default_models(context)
    )
    return GenerationRequest(
        models, context.settings.generation_options, requester_id=context.caller_id
    )


async def post_sentence(context: CommandContext, request: GenerationRequest) -> None:
    """Generate a sentence for `request`, post it, and record its provenance."""
    sentence = await context.services.generation.generate_sentence(context.channel, request)
    if message_id := await context.responder.send_sentence(
        sentence.text, format_footer(request, sentence)
    ):
        context.services.sentence_log.record_sentence(
            context.channel, message_id, request.requester_id, sentence.sources
        )


def format_footer(request: GenerationRequest, sentence: GeneratedSentence) -> str:
    """Return the notes that accompany `sentence`, or an empty string."""
    notes = []
    if sentence.is_opening_truncated:
        notes.append("Nobody here has said all of that opening, so I use only its beginning.")
    if request.imitated_member_ids:
        mentions = " and ".join(f"<@{member_id}>" for member_id in request.imitated_member_ids)
        notes.append(
            f"Generated in the style of {mentions}; not a real message."
            if sentence.is_novel
            else f"Mostly copied from what {mentions} really wrote."
        )
    if not sentence.is_novel:
        notes.append(formatting.SMALL_MODEL_NOTICE)
    return " ".join(notes)
