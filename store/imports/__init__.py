"""Imports, and taking one out again."""
