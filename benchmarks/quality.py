"""Measures the novelty, overlap and fluency of sentences, compared with markovify.

Fluency is SLOR under distilgpt2: per token, the model's log-probability minus the corpus's unigram
log-probability, averaged over the novel sentences of 8 to 20 words.
Overlap is the median fraction of a sentence of that length that occurs verbatim in one message.
The corpus files are concatenated, except for the table of replies (answers.py).
"""

import argparse
import asyncio
import math
import random
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from statistics import fmean, median, stdev
from typing import NamedTuple

import markovify
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.answers import SAFEGUARD_ERROR_CODES, measure_relevance, split_normalized_words
from benchmarks.corpus import format_table, import_messages, load_messages, run_subcommand
from bot.app import Application
from bot.cli.options import LOCAL_CHANNEL_ID
from bot.config import Config
from bot.errors import UserError
from bot.services.generation.pipeline import GenerationRequest
from bot.services.snapshot import ModelSet
from bot.text.postprocessing import compile_command_pattern
from bot.text.segmentation import is_unspaced
from bot.text.tokenizer import normalize_token, tokenize_message
from bot.types import ChannelLocation

DEFAULT_MODEL_SIZES = [50, 500, 1000, 5000, 50_000, 0]
_LANGUAGE_MODEL_NAME = "distilbert/distilgpt2"
_PROMPT_COUNT = 300
_MIN_COMMON_FREQUENCY = 5
_SCORED_WORD_COUNTS = range(8, 21)
_MIN_SCORED_SENTENCES = 30
_MAX_HELD_OUT_MESSAGES = 20_000
_COLUMNS = "Success", "New", "Distinct", "Median words", "Overlap", "SLOR", "Gap closed"


class FluencyScorer:
    """A SLOR scorer with the unigram counts of `texts`."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(_LANGUAGE_MODEL_NAME)
        self._model = AutoModelForCausalLM.from_pretrained(_LANGUAGE_MODEL_NAME).eval()
        self._token_counts: Counter[int] = Counter()
        for batch in batched(texts, 10_000, strict=False):
            for token_ids in self._tokenizer(list(batch), verbose=False)["input_ids"]:
                self._token_counts.update(token_ids)
        self._smoothed_total = self._token_counts.total() + len(self._tokenizer)

    @torch.inference_mode()
    def score_sentences(self, sentences: Sequence[str]) -> list[float]:
        """Return the SLOR of each of `sentences`."""
        encodings = self._tokenizer(list(sentences))["input_ids"] if sentences else []
        indexes_by_length = defaultdict(list)
        for index, token_ids in enumerate(encodings):
            indexes_by_length[len(token_ids)].append(index)
        scores, start_id = [0.0] * len(encodings), self._tokenizer.bos_token_id
        for length, indexes in indexes_by_length.items():
            batch = torch.tensor([[start_id, *encodings[index]] for index in indexes])
            log_probabilities = self._model(batch[:, :-1]).logits.log_softmax(-1)
            totals = log_probabilities.gather(2, batch[:, 1:, None]).sum((1, 2)).tolist()
            for index, total in zip(indexes, totals, strict=True):
                unigram_total = sum(
                    math.log((self._token_counts[token_id] + 1) / self._smoothed_total)
                    for token_id in encodings[index]
                )
                scores[index] = (total - unigram_total) / length
        return scores

    def compute_mean_score(self, sentences: Sequence[str]) -> tuple[float, float]:
        """Return the mean SLOR of `filter_by_length(sentences)`, and its standard error."""
        sentences = filter_by_length(sentences)
        if len(sentences) < _MIN_SCORED_SENTENCES:
            return math.nan, math.nan
        distinct_sentences = sorted(set(sentences))
        scores_by_sentence = dict(
            zip(distinct_sentences, self.score_sentences(distinct_sentences), strict=True)
        )
        scores = [scores_by_sentence[sentence] for sentence in sentences]
        return fmean(scores), stdev(scores) / math.sqrt(len(scores))


class QualityMetrics(NamedTuple):
    """The metrics of one generator's sentences."""

    generator_name: str
    success_rate: float
    novel_fraction: float
    distinct_fraction: float
    median_word_count: float
    median_overlap: float
    fluency: float
    fluency_standard_error: float

    def format_cells(self, baseline_fluency: float, real_fluency: float) -> list[str]:
        """Return a table row. "Gap closed" scales `fluency` between the two arguments."""
        fractions = self.success_rate, self.novel_fraction, self.distinct_fraction
        return [
            self.generator_name,
            *(f"{fraction:.1%}" for fraction in fractions),
            f"{self.median_word_count:g}",
            f"{self.median_overlap:.1%}",
            f"{self.fluency:.2f} ± {self.fluency_standard_error:.2f}",
            f"{(self.fluency - baseline_fluency) / (real_fluency - baseline_fluency):.0%}",
        ]


def filter_by_length(sentences: Sequence[str]) -> list[str]:
    """Return the `sentences` of 8 to 20 words, because fluency and overlap depend on length."""
    return [sentence for sentence in sentences if len(sentence.split()) in _SCORED_WORD_COUNTS]


def filter_novel_sentences(sentences: Sequence[str], texts: Sequence[str]) -> list[str]:
    """Return the `sentences` with no n-gram above the overlap limit in `texts`, by brute force.

    The comparison ignores punctuation as well as case, so it is stricter than the bot's check.
    """
    ngrams_by_prefix = defaultdict(list)
    for sentence in set(sentences):
        words = split_normalized_words(sentence)
        length = min(min(15, round(0.7 * len(words))) + 1, len(words))
        for start in range(len(words) - length + 1):
            ngram = words[start : start + length]
            ngrams_by_prefix[ngram[:2]].append((ngram, sentence))
    copied_sentences = set()
    for words in map(split_normalized_words, texts):
        for start in range(len(words)):
            for prefix in (words[start : start + 1], words[start : start + 2]):
                for ngram, sentence in ngrams_by_prefix.get(prefix, ()):
                    if words[start : start + len(ngram)] == ngram:
                        copied_sentences.add(sentence)
    return [sentence for sentence in sentences if sentence not in copied_sentences]


def compute_median_overlap(sentences: Sequence[str], texts: Sequence[str]) -> float:
    """Return the median fraction of a sentence covered by its longest n-gram from `texts`."""
    word_sequences = [split_normalized_words(sentence) for sentence in filter_by_length(sentences)]
    if len(word_sequences) < _MIN_SCORED_SENTENCES:
        return math.nan
    candidate_ngrams = {ngram for words in word_sequences for ngram in extract_all_ngrams(words)}
    shared_ngrams = set()
    for words in map(split_normalized_words, texts):
        for start in range(len(words)):
            for end in range(start + 1, len(words) + 1):
                if words[start:end] not in candidate_ngrams:
                    break
                shared_ngrams.add(words[start:end])
    return median(
        max(map(len, extract_all_ngrams(words) & shared_ngrams), default=0) / len(words)
        for words in word_sequences
    )


def extract_all_ngrams(words: tuple[str, ...]) -> set[tuple[str, ...]]:
    """Return every non-empty contiguous subsequence of `words`."""
    return {words[start:end] for end in range(len(words) + 1) for start in range(end)}


def compute_metrics(
    generator_name: str,
    sentences: list[str],
    request_count: int,
    texts: list[str],
    scorer: FluencyScorer,
) -> QualityMetrics:
    """Return the metrics of `sentences`, the results of `request_count` requests on `texts`."""
    novel_sentences = filter_novel_sentences(sentences, texts)
    return QualityMetrics(
        generator_name,
        len(sentences) / request_count,
        len(novel_sentences) / max(len(sentences), 1),
        len(set(sentences)) / request_count,
        median(len(sentence.split()) for sentence in sentences) if sentences else math.nan,
        compute_median_overlap(sentences, texts),
        *scorer.compute_mean_score(novel_sentences),
    )


def generate_sentences(database_path: Path, sentence_count: int) -> list[str]:
    """Return `sentence_count` sentences from `markov-bot say`, with a fixed random seed."""
    return run_subcommand(database_path, "say", "-n", sentence_count, "--seed", 1).splitlines()


async def generate_prompted_sentences(
    database_path: Path, prompts: Sequence[str], rng: random.Random
) -> list[str]:
    """Return one sentence for each of `prompts`; an empty one if a safeguard rejects the prompt."""
    channel, models, sentences = (
        ChannelLocation(LOCAL_CHANNEL_ID),
        ModelSet(0, [LOCAL_CHANNEL_ID]),
        [],
    )
    async with Application(Config(database=database_path), rng) as application:
        for prompt in prompts:
            request = GenerationRequest(models, prompt_text=prompt)
            try:
                sentence = await application.services.generation.generate_sentence(channel, request)
                sentences.append(sentence.text)
            except UserError as error:
                if error.code not in SAFEGUARD_ERROR_CODES:
                    raise
                sentences.append("")
    return sentences


def contains_word(sentence: str, word: str) -> bool:
    """Return whether `word` is a token of `sentence`, or in an unspaced script a substring."""
    if is_unspaced(word):
        return word in normalize_token(sentence)
    return word in map(normalize_token, tokenize_message(sentence))


def evaluate_prompts(database_path: Path, texts: list[str], rng: random.Random) -> str:
    """Report on prompts sampled uniformly from all words, and from the common words."""
    command_pattern = compile_command_pattern(Config().bot_prefixes)
    frequencies = Counter(
        normalize_token(token)
        for text in texts
        if not command_pattern.match(text)
        for token in tokenize_message(text)
        if token
    )
    hit_count, sentences_by_min_frequency = 0, {}
    for min_frequency in (1, _MIN_COMMON_FREQUENCY):
        words = sorted(
            word for word in frequencies if frequencies[word] >= min_frequency and word.isalpha()
        )
        prompts = rng.choices(words, k=_PROMPT_COUNT)
        sentences = asyncio.run(generate_prompted_sentences(database_path, prompts, rng))
        hit_count += sum(map(contains_word, sentences, prompts, strict=True))
        sentences_by_min_frequency[min_frequency] = sentences
    common_sentences = list(filter(None, sentences_by_min_frequency[_MIN_COMMON_FREQUENCY]))
    novel_count = len(filter_novel_sentences(common_sentences, texts))
    return (
        f"Prompts: {hit_count / (2 * _PROMPT_COUNT):.1%} of {2 * _PROMPT_COUNT} sentences contain "
        f"their word; {novel_count / _PROMPT_COUNT:.1%} are new for words with a frequency of at "
        f"least {_MIN_COMMON_FREQUENCY}."
    )


def main() -> None:
    """Print a table for each model size, the table of replies, and the `--unspaced` result."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="+", type=Path)
    parser.add_argument(
        "--sizes", nargs="+", type=int, default=DEFAULT_MODEL_SIZES, help="0 is the whole corpus"
    )
    parser.add_argument("--sentences", type=int, default=1000)
    parser.add_argument("--quick", action="store_true", help="skip markovify's order 3")
    parser.add_argument("--unspaced", type=Path, help="a corpus in a script without spaces")
    options = parser.parse_args()
    messages, request_count = load_messages(options.corpus), options.sentences
    all_texts = [message["content"] for message in messages]
    scorer, rng = FluencyScorer(all_texts), random.Random(1)
    random.seed(1)  # markovify uses the global generator.
    with tempfile.TemporaryDirectory() as directory:
        for size in (size or len(messages) for size in options.sizes):
            database_path = import_messages(Path(directory, f"{size}.db"), messages[:size])
            texts, sentences = all_texts[:size], generate_sentences(database_path, request_count)
            metrics = [compute_metrics("markov-bot", sentences, request_count, texts, scorer)]
            for order in (2,) if options.quick else (2, 3):
                model = markovify.NewlineText("\n".join(texts), order, well_formed=False)
                outputs = [text for _ in range(request_count) if (text := model.make_sentence())]
                name = f"markovify, order {order}"
                metrics.append(compute_metrics(name, outputs, request_count, texts, scorer))
            # At full size no message is held out, so the real messages are training messages.
            real_texts = filter_by_length(all_texts[size:][:_MAX_HELD_OUT_MESSAGES] or all_texts)
            real_fluency, standard_error = scorer.compute_mean_score(
                rng.sample(real_texts, request_count)
            )
            rows = [row.format_cells(metrics[1].fluency, real_fluency) for row in metrics]
            print(format_table([f"{size:,} messages", *_COLUMNS], rows))
            print(f"Real messages: SLOR {real_fluency:.2f} ± {standard_error:.2f}.")
            print(evaluate_prompts(database_path, texts, rng))
            print(*rng.sample(sentences, 5), "", sep="\n", flush=True)
        print(measure_relevance(options.corpus, request_count), flush=True)
        if options.unspaced:
            database_path = Path(directory, "unspaced.db")
            run_subcommand(database_path, "seed", options.unspaced)
            corpus_text = "\n".join(row["content"] for row in load_messages([options.unspaced]))
            sentences = generate_sentences(database_path, request_count)
            novel_fraction = sum(text not in corpus_text for text in sentences) / request_count
            print(f"{options.unspaced.name}: {novel_fraction:.1%} occur in no learned message.")
            print(*sentences[:5], sep="\n")


if __name__ == "__main__":
    main()
