"""Runs the server's alert rules over simulated weeks, with no store: the worlds, their rollups, and the looks."""
