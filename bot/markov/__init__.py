"""Sentence generation from a positional bigram index. No module performs I/O.

In reading order:

    corpus              the corpus interface and phrase queries
    random_walk         Markov chain sampling, one word per step
    crossover           splicing of two corpus sentences at a shared n-gram
    fluency_scoring     scoring of crossovers
    novelty             overlap check against the corpus
    spam_filter         downsampling of duplicate and repetitive text
    budget              limit on the corpus reads of one request
    paths               validation of a requested prefix against the chain
    sentence_generator  candidate generation and selection

Reply generation also uses:

    similarity_search   retrieval of similar messages and topic words
    association         log-likelihood ratio test
    topic_crossover     topic-preserving crossover of the sentences that `lines` extracts
    relevance_scoring   scoring of topic crossovers

`batch` tokenizes messages into arrays for indexing.
"""
