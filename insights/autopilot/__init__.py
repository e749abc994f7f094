"""A deadline that tunes itself: what it aims at, what it proposes, and when it moves."""
