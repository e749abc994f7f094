"""How an app declares a path."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Generic, Literal, Never, Required, TypedDict, Unpack, overload

from breakerboard import _validate as validate
from breakerboard._numbers import make_plain
from breakerboard._policies.breaker import BreakerSettings
from breakerboard._policies.cache import Cache
from breakerboard._policies.retry import Retry
from breakerboard._runtime.stage import Stage

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    # With these defaults, a cache or a path with no function leaves the service's types to the other paths.
    R_contra = TypeVar("R_contra", contravariant=True, default=Any)
    T_co = TypeVar("T_co", covariant=True, default=Never)
else:
    from typing import TypeVar

    R_contra = TypeVar("R_contra", contravariant=True)
    T_co = TypeVar("T_co", covariant=True)

_TEXT = (str, bytes)


class _PathOptions(TypedDict, total=False):
    deadline_ms: Required[float]
    breaker: BreakerSettings | None
    is_empty: Callable[[Any], object] | None
    when: Callable[[Any], object] | None
    retry: Retry | None
    stages: Sequence[Stage]
    notice: str | None
    commit_on: Callable[[Any], object] | None
    stall_ms: float | None
    score_rate: float | None
    finish_rate: float
    shadow_rate: float
    max_threads: int
    hedge_after_ms: float | None
    hedge: Literal["prefer", "race"]


@dataclass(frozen=True, eq=False)
class Path(Generic[R_contra, T_co]):
    """One way to answer. The first path of a service is its primary, and the others are its fallbacks.

    `function` takes the request, and may be plain or `async def` whichever way the service is called. It may also be
    a `Cache`, or left out by an app that runs its own fallbacks. The request moves on to the next path when it raises,
    returns an empty answer or passes `deadline_ms`.

    - `is_empty(value)` replaces the test for None, blank text and empty collections.
    - `when(request)` returning false skips the path.
    - `stages` are those it cannot do without: it is skipped while the breaker of one is open.
    - `notice` replaces the text that a degraded answer carries for the end user.
    - `commit_on(chunk)` picks the chunk that commits a stream. `stall_ms` limits each pause after that, and defaults
      to the deadline.
    - `score_rate` is the share of its answers that go to the service's scorer: by default 0.05 for the primary and
      0.25 for a fallback.
    - `finish_rate` is the share of its cut-off calls that are left to finish, to learn how long they take.
    - `shadow_rate` is the share of requests that are also sent to this fallback afterwards, to prove that it works.
    - `max_threads` bounds the threads of a plain function. The path is `saturated` when all are busy, or when cut-off
      calls hold a quarter of them.
    - `hedge_after_ms` starts the next path beside this one, if it has not answered by then. `hedge="prefer"` still
      waits for this one until its deadline, and `"race"` takes the first good answer. Both paths may run to their
      end, so use it only for paths with no side effects.
    """

    name: str
    function: Callable[[R_contra], Awaitable[T_co] | T_co] | Cache | None = None
    _: KW_ONLY
    deadline_ms: float
    breaker: BreakerSettings | None = None
    is_empty: Callable[[Any], object] | None = None
    when: Callable[[Any], object] | None = None
    retry: Retry | None = None
    stages: Sequence[Stage] = ()
    notice: str | None = None
    commit_on: Callable[[Any], object] | None = None
    stall_ms: float | None = None
    score_rate: float | None = None
    finish_rate: float = 0
    shadow_rate: float = 0
    max_threads: int = 256
    hedge_after_ms: float | None = None
    hedge: Literal["prefer", "race"] = "prefer"

    if TYPE_CHECKING:
        # From the field's union alone, a type checker cannot tell what an `async def` answers with.
        @overload
        def __init__(
            self, name: str, function: Callable[[R_contra], Awaitable[T_co]], **options: Unpack[_PathOptions]
        ) -> None: ...
        @overload
        def __init__(
            self, name: str, function: Callable[[R_contra], T_co] | Cache | None = None, **options: Unpack[_PathOptions]
        ) -> None: ...
        def __init__(self, name: str, function: Any = None, **options: Any) -> None: ...

    def __post_init__(self) -> None:
        make_plain(self)
        validate.name("a path's name", self.name)
        owner = f"Path {self.name!r}"
        for name in ("deadline_ms", "finish_rate", "shadow_rate", "hedge"):
            validate.setting(owner, name, getattr(self, name))
        for name in ("stall_ms", "score_rate", "hedge_after_ms"):
            validate.setting(owner, name, getattr(self, name), optional=True)
        for name in ("is_empty", "when", "commit_on"):
            validate.function(owner, name, getattr(self, name), plain=True)
        if not isinstance(self.function, Cache):
            validate.function(owner, "function", self.function)
        if not isinstance(self.notice, str | None):
            raise TypeError(f"{owner}: notice must be text to show an end user, not {self.notice!r:.60}")
        validate.instance(owner, "breaker", self.breaker, BreakerSettings)
        validate.instance(owner, "retry", self.retry, Retry)
        validate.number(owner, "max_threads", self.max_threads, 1, 10_000, whole=True)
        object.__setattr__(self, "stages", validate.listed(owner, "stages", self.stages, Stage))


def is_empty(value: Any) -> bool:
    """The default test. 0 and False are answers."""
    if isinstance(value, _TEXT):
        return not value or value.isspace()
    try:
        return value is None or (hasattr(value, "__len__") and len(value) == 0)
    except TypeError:  # An array of no dimensions has the method but no length.
        return False
