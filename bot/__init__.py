"""A Markov chat bot for Discord."""
