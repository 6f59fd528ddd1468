"""Text cleaning, tokenization, phrase matching and postprocessing, without database access."""
