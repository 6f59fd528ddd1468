"""Decodes a candidate sentence to text, and applies the output filter."""

import re
from collections.abc import Callable, Container
from dataclasses import dataclass

from bot.markov.corpus import TokenSequence, WordIds
from bot.markov.sentence_generator import MAX_CHARACTERS
from bot.services.snapshot import ModelSnapshot
from bot.storage import lexicon
from bot.text.names import is_name
from bot.text.postprocessing import postprocess_sentence
from bot.text.tokenizer import join_tokens


def decode_candidate(snapshot: ModelSnapshot, tokens: TokenSequence) -> list[str]:
    """Return the surface form of each token in `tokens`."""
    texts = lexicon.decode_tokens(snapshot.connection, tokens.surface_form_ids)
    return [texts[surface_form_id] for surface_form_id in tokens.surface_form_ids]


@dataclass(frozen=True)
class CandidateRenderer:
    """Renders the candidates of one request. A rejected candidate renders as an empty string."""

    snapshot: ModelSnapshot
    command_pattern: re.Pattern[str]
    requested_word_ids: Container[int]
    """The words of the request. A member's name is allowed only if it is one of them."""
    is_echo: Callable[[WordIds], bool] = lambda _: False

    def render(self, tokens: TokenSequence) -> str:
        """Return the text of `tokens`, rejecting it if it contains an unrequested name."""
        token_texts = decode_candidate(self.snapshot, tokens)
        if self._find_name_indexes(tokens, token_texts):
            return ""
        return self._render_filtered(tokens, token_texts, omitted_indexes=set())

    def render_without_names(self, tokens: TokenSequence) -> str:
        """Return the text of `tokens`, omitting each unrequested name."""
        token_texts = decode_candidate(self.snapshot, tokens)
        name_indexes = self._find_name_indexes(tokens, token_texts)
        return self._render_filtered(tokens, token_texts, name_indexes)

    def _find_name_indexes(self, tokens: TokenSequence, token_texts: list[str]) -> set[int]:
        return {
            index
            for index, token_text in enumerate(token_texts)
            if is_name(token_text) and tokens.word_ids[index] not in self.requested_word_ids
        }

    def _render_filtered(
        self, tokens: TokenSequence, token_texts: list[str], omitted_indexes: set[int]
    ) -> str:
        output_filter = self.snapshot.output_filter
        indexes = [index for index in range(len(token_texts)) if index not in omitted_indexes]
        word_ids = tuple(tokens.word_ids[index] for index in indexes)
        if self.is_echo(word_ids) or output_filter.contains_private_word(tokens, token_texts):
            return ""
        output_texts = [token_texts[index] for index in indexes]
        while (
            len(text := postprocess_sentence(output_texts, self.command_pattern)) > MAX_CHARACTERS
        ):
            output_texts.pop()
        text = text or join_tokens(output_texts)  # It consists of unpaired brackets, as in `)))`.
        return text if output_filter.is_text_allowed(text) else ""
