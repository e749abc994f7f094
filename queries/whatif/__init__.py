"""Loads what a prediction needs, for another deadline or for forcing a breaker open."""
