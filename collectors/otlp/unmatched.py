"""The spans that matched no rule: noted as they come, and listed with a rule that would match them."""

from __future__ import annotations

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from breakerboard._protocol.fields import NAME_LENGTH, NAME_PATTERN, UNPRINTABLE
from collectors.otlp.config import OtlpRule
from model.access import Identity
from model.times import from_ms, to_ms
from queries.reader import Reader
from store.engine.database import Store
from store.requests import span_shapes
from store.requests.span_shapes import SpanShape

# Lists are flattened into keys, such as `llm.input_messages.7.message.role`. Their first items stand for the rest.
_LATER_ITEM = re.compile(r"\.[1-9]\d*(\.|$)")
_UNPRINTABLE = re.compile(f"[{UNPRINTABLE}]")
# What the key of an attribute that names a path is likely to hold, best first.
_TELLING = ("fallback", "tier", "model", "backend", "provider", "route", "path")
_NAMING_THE_PRIMARY = '# paths = { "YOUR-MAIN-MODEL" = "primary" }\n'
_RECORDS_WITHIN = timedelta(minutes=10)


@dataclass(slots=True)
class SeenSpans:
    """The spans of one export, by their names."""

    rules: Sequence[OtlpRule] = ()
    _keys: dict[tuple[str, str, bool], set[str]] = field(default_factory=lambda: defaultdict(set))
    _calls: set[tuple[str, str, bool]] = field(default_factory=set)

    def add(self, service: str, name: str, keys: Collection[str], *, matched: bool, is_model_call: bool) -> None:
        # The name stays a pattern that fits the span.
        name = _UNPRINTABLE.sub("?", name if len(name) <= NAME_LENGTH else f"{name[: NAME_LENGTH - 1]}*")
        self._keys[service, name, matched].update(() if matched else keys)
        if is_model_call:
            self._calls.add((service, name, matched))

    def note(self, store: Store, now: datetime) -> None:
        if not self._keys:
            return
        digest, now_ms = _digest(self.rules), to_ms(now)
        seen = [SpanShape(*key, key in self._calls, _shown(keys), digest, now_ms) for key, keys in self._keys.items()]
        with store.read() as session:
            if not any(span_shapes.changes(session, seen, now_ms)):
                return
        with store.write() as session:
            span_shapes.note(session, seen, now_ms)


@dataclass(frozen=True, slots=True)
class UnmatchedSpan:
    service: str
    name: str
    attribute_keys: tuple[str, ...]
    is_model_call: bool
    seen_at: datetime
    # Whether it is a model call that a preset would count, but for its `span` or `where`.
    is_left_out: bool

    @property
    def rule(self) -> str | None:
        """TOML for the config file. None if it has a rule already, or no attribute that could name a path."""
        if self.is_model_call:
            return None if self.is_left_out else _toml(service=self.service, preset="genai") + _NAMING_THE_PRIMARY
        telling = (key for word in _TELLING for key in self.attribute_keys if word in key.lower())
        path_from = next(telling, None) or next(iter(self.attribute_keys), None)
        return path_from and _toml(service=self.service, span=self.name, path_from=path_from)


def unmatched_spans(reader: Reader, who: Identity, rules: Sequence[OtlpRule]) -> list[UnmatchedSpan]:
    """Those that may be requests which are not being counted. Model calls come first."""
    who.require("read")
    now, digest = reader.clock(), _digest(rules)
    by_service: dict[str, list[SpanShape]] = defaultdict(list)
    with reader.store.read() as session:
        for shape in span_shapes.every(session):
            if who.covers(shape.service) and shape.seen_ms >= to_ms(now - span_shapes.KEPT):
                by_service[shape.service].append(shape)
        recorded = span_shapes.sending_records(session, by_service, to_ms(now - _RECORDS_WITHIN))
    found = []
    for service, shapes in by_service.items():
        # No values are kept, so other rules than those that a span met can only be judged by its name and keys.
        expected = [each for each in shapes if not each.matched and each.rules != digest and _may_match(each, rules)]
        has_preset = any(rule.preset and rule.covers(service) for rule in rules)
        for shape in shapes:
            if shape.matched or shape in expected:
                continue
            since = (each for each in shapes if each.rules == shape.rules or each.seen_ms >= shape.seen_ms)
            counted = [*expected, *(each for each in since if each.matched)]
            # Where requests are counted, all else is their parts. Only if they are calls can a call be missing.
            # A preset misses none, but leaves some out on purpose.
            if shape.is_model_call and not has_preset:
                is_part = any(not each.is_model_call for each in counted)
            else:
                is_part = bool(counted) or service in recorded
            if not is_part:
                seen = shape.name, shape.attribute_keys, shape.is_model_call, from_ms(shape.seen_ms)
                found.append(UnmatchedSpan(service, *seen, is_left_out=shape.is_model_call and has_preset))
    return sorted(found, key=lambda each: (not each.is_model_call, each.service, each.name))


def _may_match(shape: SpanShape, rules: Sequence[OtlpRule]) -> bool:
    return any(rule.may_pick(shape.service, shape.name, shape.attribute_keys, shape.is_model_call) for rule in rules)


def _shown(keys: Collection[str]) -> tuple[str, ...]:
    fit = (key for key in keys if NAME_PATTERN.fullmatch(key) and not _LATER_ITEM.search(key))
    return tuple(sorted(fit)[: span_shapes.MOST_KEYS])


def _digest(rules: Sequence[OtlpRule]) -> str:
    return hashlib.blake2b("".join(rule.model_dump_json() for rule in rules).encode(), digest_size=8).hexdigest()


def _toml(**values: str) -> str:
    """With no control characters in it, a JSON string is a TOML string."""
    return "[[otlp]]\n" + "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in values.items())
