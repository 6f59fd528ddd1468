"""Application services: ingestion, generation and erasure. They do not depend on discord.py."""
