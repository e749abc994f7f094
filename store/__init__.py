"""Reads and writes the database. All SQL is here, and no rule about what the data means."""
