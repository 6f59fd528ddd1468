"""Import of history, files and text into models. The user-facing term is "seed"."""
