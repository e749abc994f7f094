"""Threads, event loops, clocks and forks, which let one chain serve sync, async and streaming calls."""
