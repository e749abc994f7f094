"""How well the deadline what-if predicts what then happens. It is seeded and times nothing."""
