"""What the benchmarks share: simulated traffic and viewers, memory readings, and printing results."""
