"""In-memory corpora for testing sentence generation without a database."""

from collections import defaultdict
from itertools import count
from random import Random

from bot.markov.corpus import BOUNDARY_ID, MemoryCorpus, TokenSequence
from bot.markov.random_walk import Prompt
from bot.markov.sentence_generator import GenerationOptions, SentenceGenerator
from bot.text.tokenizer import BOUNDARY, join_tokens, normalize_token, tokenize_message


class InstrumentedCorpus(MemoryCorpus):
    """A corpus of `texts` that counts lookups, positions and tokens read in `step_count`."""

    def __init__(self, texts):
        self.token_ids = defaultdict(count(1).__next__, {BOUNDARY: BOUNDARY_ID})
        messages = {
            document_id: self._encode_tokens(tokenize_message(text))
            for document_id, text in enumerate(texts)
        }
        super().__init__([messages])
        self._texts = list(self.token_ids)
        self.step_count = 0
        self.rng = Random(1)

    def _encode_tokens(self, tokens):
        word_ids = tuple(self.token_ids[normalize_token(token)] for token in tokens)
        return TokenSequence(word_ids, tuple(self.token_ids[token] for token in tokens))

    def encode_words(self, text):
        return tuple(self.token_ids[word] for word in text.split())

    def decode_tokens(self, tokens):
        return join_tokens(
            self._texts[surface_form_id] for surface_form_id in tokens.surface_form_ids
        )

    def generate_sentence(self, prompt="", *, is_opening=False, render=None, **options):
        generator = SentenceGenerator(self, self, self.rng, GenerationOptions(**options))
        return generator.generate_sentence(
            Prompt(self.encode_words(prompt), is_opening), render or self.decode_tokens, ()
        )

    def get_message(self, document_id):
        tokens = super().get_message(document_id)
        self.step_count += 1 + len(tokens.word_ids)
        return tokens

    def get_postings(self, ngrams, near_positions=None):
        indexes, positions = super().get_postings(ngrams, near_positions)
        self.step_count += 1 + len(positions)
        return indexes, positions


def generate_messages(rng, message_count, vocabulary_size=300):
    """Return `message_count` synthetic messages with Zipf-distributed word frequencies."""
    words = [f"w{rank}" for rank in range(vocabulary_size)]
    weights = [1 / (rank + 1) for rank in range(vocabulary_size)]
    return [
        " ".join(rng.choices(words, weights, k=rng.randint(3, 16))) for _ in range(message_count)
    ]
