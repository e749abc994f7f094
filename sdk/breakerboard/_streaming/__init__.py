"""Streamed answers: the iterators that the app gets, and reading on after the first chunk."""
