"""Writes and reads the rollups, which charts, summaries and alerts are made from."""
