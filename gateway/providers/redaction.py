"""Takes the providers' keys out of what they send back."""

import re
from collections.abc import Iterable
from typing import Any

MASK = "[redacted]"
# A shorter key is a placeholder for a local model, such as "EMPTY", and may well be a word of an answer.
SHORTEST_REAL_KEY = 12


class Redactor:
    def __init__(self, keys: Iterable[str]) -> None:
        # Longest first, in case one key is the start of another.
        self._keys = sorted(set(keys), key=len, reverse=True)
        real = [key for key in self._keys if len(key) >= SHORTEST_REAL_KEY]
        self._spellings = list(dict.fromkeys(each.encode() for key in real for each in (key, key.replace("/", r"\/"))))

    def answer(self, data: bytes) -> bytes:
        for spelling in self._spellings:
            data = data.replace(spelling, MASK.encode())
        return data

    def error(self, value: Any) -> Any:
        """Text or decoded JSON, in which no escape can hide a key."""
        if isinstance(value, dict):
            return {
                self.answer(name.encode(errors="replace")).decode(): self.error(each) for name, each in value.items()
            }
        if isinstance(value, list):
            return [self.error(each) for each in value]
        if isinstance(value, str):
            for key in self._keys:
                value = value.replace(key, MASK) if len(key) >= SHORTEST_REAL_KEY else _without_word(value, key)
        return value


def _without_word(text: str, word: str) -> str:
    """A key such as "x" must not spoil "context_length_exceeded"."""
    return re.sub(rf"(?<!\w){re.escape(word)}(?!\w)", MASK, text)
