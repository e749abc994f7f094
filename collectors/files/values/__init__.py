"""Parses the numbers and dates in cells, however they are spelled."""
