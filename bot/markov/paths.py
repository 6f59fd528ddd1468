"""Validation of a word sequence as a path in the chain, so that users cannot dictate output."""

from bot.markov.corpus import Corpus, TokenSequence, WordIds, find_phrase_positions, get_sentence_at
from bot.markov.random_walk import splice_sentences

PATH_NGRAM_LENGTH = 3


def find_longest_path(
    corpus: Corpus, word_ids: WordIds, ngram_length: int = PATH_NGRAM_LENGTH
) -> TokenSequence:
    """Return the longest prefix of `word_ids` whose n-grams all occur in `corpus`.

    The result uses the surface forms of `corpus`, never those of the user input.
    """
    path = TokenSequence((), ())
    for end in range(1, len(word_ids) + 1):
        start = max(end - ngram_length, 0)
        positions = find_phrase_positions(corpus, word_ids[start:end])
        if not len(positions):
            break
        sentence, index = get_sentence_at(corpus, int(positions.max()))
        head = sentence.slice_tokens(0, index + end - start)
        path = splice_sentences(path, start, head, index) if start else head.slice_tokens(index)
    return path
