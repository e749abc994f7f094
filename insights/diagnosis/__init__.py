"""What went wrong, since when, and its root cause."""
