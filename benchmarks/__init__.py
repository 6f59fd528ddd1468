"""Benchmarks of speed, memory, output quality and crash recovery."""
