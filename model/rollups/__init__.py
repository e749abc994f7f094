"""What rollups hold: counts and latency histograms for each bucket of time."""
