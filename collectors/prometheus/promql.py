"""As much of PromQL as it takes to tell a plain selector from an expression, and to apply a selector."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

Labels = Mapping[str, str]
# The label that holds the metric's name.
NAME = "__name__"

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`"""
_LABEL, _METRIC = r"[A-Za-z_]\w*", r"[A-Za-z_:][\w:]*"
# A string that stands alone is the metric's name.
_MATCHER = re.compile(rf"\s*(?:({_LABEL}|{_STRING})\s*(=~|!~|!=|=)\s*)?({_STRING})\s*(?:,|$)", re.ASCII)
_SELECTOR = re.compile(rf"({_METRIC})?\s*(\{{.*\}})?", re.ASCII | re.DOTALL)
_WORD = re.compile(_METRIC, re.ASCII)
_OVER_A_RANGE = {"increase", "delta", "histogram_quantile"}
_MIXING = {"sum", "avg", "min", "max"}


@dataclass(frozen=True, slots=True)
class Matcher:
    label: str
    operator: str
    value: str

    def fits(self, labels: Labels) -> bool:
        held = labels.get(self.label, "")
        same = bool(re.fullmatch(self.value, held)) if "~" in self.operator else held == self.value
        return same != self.operator.startswith("!")

    def __str__(self) -> str:
        return f"{quoted(self.label) if needs_quotes(self.label) else self.label}{self.operator}{quoted(self.value)}"


def needs_quotes(label: str) -> bool:
    """Such names are new in Prometheus 3."""
    return not re.fullmatch(_LABEL, label, re.ASCII)


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _unquoted(text: str) -> str:
    return text[1:-1] if text[0] == "`" else re.sub(r"""\\([\\"'])""", r"\1", text[1:-1])


def matchers(text: str) -> tuple[Matcher, ...]:
    """Reads `{job="gateway", "k8s.namespace"!="test"}`, with or without the braces."""
    rest = text.strip()
    rest = rest[1:-1].strip() if rest.startswith("{") and rest.endswith("}") else rest
    found = []
    while rest:
        if not (match := _MATCHER.match(rest)):
            raise ValueError(
                """must be label matchers with quoted values, like '{job="gateway", "a.dotted.name"="x"}'"""
            )
        label, operator, value = match[1] or NAME, match[2] or "=", _unquoted(match[3])
        label = _unquoted(label) if label[0] in "\"'`" else label
        try:
            re.compile(value if "~" in operator else "")
        except re.error as error:
            raise ValueError(f"the pattern for {label} is not valid: {error}") from None
        found.append(Matcher(label, operator, value))
        rest = rest[match.end() :].strip()
    return tuple(found)


@dataclass(frozen=True, slots=True)
class Query:
    """A metric's name with matchers, whose very samples can be read; or else an expression."""

    metric: str = ""
    matchers: tuple[Matcher, ...] = ()
    expression: str = ""

    @classmethod
    def of(cls, text: str) -> Query:
        """The name may come first, or among the matchers, as in `{"rag.answers", path="primary"}`."""
        if not text.strip():
            raise ValueError("must be a metric's name or PromQL")
        plain = _SELECTOR.fullmatch(text.strip())
        # `a{x="1"} + b{y="2"}` also starts with a name and ends with a brace.
        if not plain or re.sub(_STRING, "", plain[2] or "").count("}") > 1:
            return cls(expression=text.strip())
        if plain[1]:
            return cls(plain[1], matchers(plain[2] or ""))
        # What cannot be read here is left to the server, whose dialect may allow it.
        with suppress(ValueError):
            found = matchers(plain[2])
            if name := next((each for each in found if (each.label, each.operator) == (NAME, "=")), None):
                return cls(name.value, tuple(each for each in found if each != name))
        return cls(expression=text.strip())

    @property
    def has_quoted_names(self) -> bool:
        return not _WORD.fullmatch(self.metric) or any(needs_quotes(each.label) for each in self.matchers)

    @property
    def is_rate(self) -> bool:
        return bool(self._words & {"rate", "irate"})

    @property
    def _words(self) -> set[str]:
        return set(_WORD.findall(re.sub(_STRING, "", self.expression)))

    def check_countable(self) -> None:
        if misfits := self._words & _OVER_A_RANGE:
            raise ValueError(f"{min(misfits)}() cannot be added up over time; name the metric itself, or use rate()")
        if self._words & _MIXING and not self.is_rate:
            raise ValueError("summing counters hides one replica's restart; name the metric itself, or sum its rate()")

    def narrowed(self, more: tuple[Matcher, ...]) -> Query:
        return self if self.expression else Query(self.metric, (*self.matchers, *more))

    def with_suffix(self, suffix: str) -> Query:
        """A part of a histogram or summary, whichever of its parts was named."""
        family = re.sub(r"_(bucket|sum|count)$", "", self.metric)
        return self if self.expression else Query(family + suffix, self.matchers)

    def __str__(self) -> str:
        if self.expression:
            return self.expression
        name, within = self.metric, self.matchers
        # Every server takes a name in this way, also those that know no quoted names.
        if name and not _WORD.fullmatch(name):
            name, within = "", (Matcher(NAME, "=", name), *within)
        return name + (f"{{{','.join(map(str, within))}}}" if within else "")
