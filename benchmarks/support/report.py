"""Prints a figure beside its baseline and its target, and ends with status 1 if a target was missed."""

import sys

_missed: list[str] = []


def figure(name: str, value: float, unit: str = "") -> None:
    print(f"{name}: {_number(value)} {unit}".rstrip(), flush=True)


def target(name: str, value: float, *, at_most: float | None = None, at_least: float | None = None) -> None:
    holds = (at_most is None or value <= at_most) and (at_least is None or value >= at_least)
    bounds = [
        f"{word} {bound:g}" for word, bound in (("at least", at_least), ("at most", at_most)) if bound is not None
    ]
    print(f"{name}: {_number(value)} (target {' and '.join(bounds)}: {'holds' if holds else 'MISSED'})", flush=True)
    if not holds:
        _missed.append(name)


def finish() -> None:
    sys.exit(f"missed: {', '.join(_missed)}" if _missed else 0)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
