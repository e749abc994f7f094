"""Reads CSV, JSON and JSON Lines as rows of named cells."""
