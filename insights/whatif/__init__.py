"""Predicts what another deadline, or a breaker forced open, would do."""
