"""Whether a change would leave users with no way to an answer, or do less than its maker expects."""

from __future__ import annotations

from collections.abc import Mapping

from model import formats
from model.changes.change import Change
from model.errors import Refused
from queries.service import ServiceView, usable_paths


def check(view: ServiceView, change: Change, force: bool) -> list[str]:
    """Returns warnings. Raises `no_path_left` unless forced."""
    warnings = _unheard(view, change)
    danger = None
    if change.name == "forced":
        danger = _all_blocked(view, change)
    elif change.name in ("deadline_ms", "budget_ms"):
        danger, more = _budget_spent(view, change)
        warnings += more
    if danger and not force:
        raise Refused("no_path_left", f"{danger}. Use force to do it anyway")
    return [danger, *warnings] if danger else warnings


def starved_paths(deadlines_ms: Mapping[str, float | None], budget_ms: float | None) -> list[str]:
    """The paths that get none of the budget when each path before them runs to its deadline."""
    starved, spent_ms = [], 0.0
    for path, deadline_ms in deadlines_ms.items():
        if budget_ms is not None and spent_ms >= budget_ms:
            starved.append(path)
        spent_ms += deadline_ms or 0
    return starved


def _all_blocked(view: ServiceView, change: Change) -> str | None:
    in_chain = any(change.target in view.chain.breakers_of(path) for path in view.chain.paths)
    takes_one_away = change.value == "open" or (change.value is None and bool(usable_paths(view, {})))
    if in_chain and takes_one_away and not usable_paths(view, {change.target: change.value}):
        return "Every path would be open, so no request would get an answer"
    return None


def _budget_spent(view: ServiceView, change: Change) -> tuple[str | None, list[str]]:
    setting = view.config.get((change.name, change.target))
    value = setting.code_value if setting and change.value is None else change.value
    new_ms, old_ms = None if isinstance(value, str) else value, view.number(change.name, change.target)
    paths = list(view.chain.paths)
    deadlines_ms = {path: view.number("deadline_ms", path) for path in paths}
    budget_ms = new_ms if change.name == "budget_ms" else view.number("budget_ms")
    if change.target in deadlines_ms:
        deadlines_ms[change.target] = new_ms
    starved = starved_paths(deadlines_ms, budget_ms)
    if not starved or new_ms is None:
        return None, []
    position = paths.index(change.target) + 1 if change.target in paths else 1
    # A step towards safety is never refused.
    is_worse = old_ms is None or (new_ms < old_ms if change.name == "budget_ms" else new_ms > old_ms)
    budget = formats.millis(budget_ms)
    message = f"When the paths before it run to their deadlines, {{}} gets none of the {budget} budget"
    if is_worse and position < len(paths) and paths[position] in starved:
        return message.format(paths[position]), []
    return None, [message.format(starved[0])]


def _unheard(view: ServiceView, change: Change) -> list[str]:
    if not any(instance.is_live(view.now) for instance in view.instances):
        return ["No instance is connected, so this takes effect only when one connects"]
    setting = view.config.get((change.name, change.target))
    if change.value is not None and not (setting and setting.declared):
        return ["No running instance declares this setting, so it may have no effect"]
    return []
