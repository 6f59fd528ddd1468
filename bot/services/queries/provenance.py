"""Loads the source messages that the sentence log recorded for a posted sentence."""

from collections.abc import Iterable
from typing import NamedTuple

from bot.services.snapshot import ModelSnapshot
from bot.storage import lexicon, messages, models
from bot.storage.messages import MessageOrigin
from bot.storage.posted_sentences import SourceKey
from bot.text.tokenizer import join_tokens


class SourceMessage(NamedTuple):
    """A source message that is still stored."""

    origin: MessageOrigin
    text: str
    """The stored text. Empty if it is unverified, or the output filter rejects it."""


def get_source_messages(
    snapshot: ModelSnapshot, source_keys: Iterable[SourceKey]
) -> list[SourceMessage]:
    """Return the messages of `source_keys` in order, omitting erased ones.

    `snapshot` must include the model of every key's channel.
    """
    connection, source_messages = snapshot.connection, []
    for channel_id, message_key in source_keys:
        model_ids = models.get_channel_model_ids(connection, [channel_id])
        rows = messages.get_stored_versions(
            connection, model_ids, [message_key] * len(model_ids)
        ).values()
        document_ids = [row.document_id for row in rows if not row.is_pending_delete]
        for origin in messages.get_origins(connection, document_ids):
            source_messages.append(
                SourceMessage(origin, _decode_message(snapshot, origin.document_id))
            )
    return source_messages


def _decode_message(snapshot: ModelSnapshot, document_id: int) -> str:
    tokens = snapshot.corpus.get_message(document_id)
    texts_by_id = lexicon.decode_tokens(snapshot.connection, tokens.surface_form_ids)
    token_texts = [texts_by_id[surface_form_id] for surface_form_id in tokens.surface_form_ids]
    text, output_filter = join_tokens(token_texts), snapshot.output_filter
    is_allowed = output_filter.is_text_allowed(text) and not output_filter.contains_private_word(
        tokens, token_texts
    )
    return text if is_allowed and not snapshot.find_unverified([document_id]) else ""
