"""Reads about changes: their rollout, their impact, and the overrides in force."""
