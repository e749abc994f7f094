"""What became of requests: outcomes, summaries, series over time, and a service's status."""
