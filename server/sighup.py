"""SIGHUP asks a server to read its config file, and never ends it. Windows has no such signal."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def ignore() -> None:
    """For as long as the server starts or stops. No edit is lost by that, since the file is watched as well."""
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, signal.SIG_IGN)


@contextmanager
def calling(handler: Callable[[], object]) -> Iterator[None]:
    """Not through the event loop, which on closing would make the signal deadly again."""
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, lambda *_: handler())
    try:
        yield
    finally:
        ignore()
