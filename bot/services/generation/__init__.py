"""Generates one sentence or reply from a snapshot. The entry point is `pipeline`."""
