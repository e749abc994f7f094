"""One import, on a thread of its own: a click or a refresh on the page must not cut it short."""

from __future__ import annotations

import io
import logging
import threading
from collections.abc import Callable
from functools import partial

from collectors.files.errors import BadFile
from collectors.files.importer import AlreadyImported, ImportTarget, Phase, import_file
from collectors.files.options import ImportOptions
from collectors.files.report import ImportReport
from model.errors import LimitReached, Refused, StoreUnavailable

_GO_ON = "Import the file again to go on; what is stored already is not added twice"


class ImportJob:
    """Once it is done, it has a report or a problem."""

    def __init__(
        self, name: str, content: bytes, options: ImportOptions, target: ImportTarget | None, *, replace: bool = False
    ) -> None:
        self.options = options
        self.is_dry = target is None
        self.phase: Phase = "Reading"
        self.share = 0.0
        self.report: ImportReport | None = None
        self.problem = ""
        # Whether the problem is only that an earlier import read the file another way.
        self.may_replace = False
        work = partial(import_file, io.BytesIO(content), name, options, target, self._note, replace=replace)
        self._thread = threading.Thread(None, self._run, "import", (work,), daemon=True)
        self._thread.start()

    @property
    def is_done(self) -> bool:
        return not self._thread.is_alive()

    def wait(self, seconds: float) -> None:
        self._thread.join(seconds)

    def _run(self, work: Callable[[], ImportReport]) -> None:
        try:
            self.report = work()
        except (BadFile, Refused, LimitReached) as problem:
            self.problem, self.may_replace = str(problem), isinstance(problem, AlreadyImported)
        except StoreUnavailable as error:
            self.problem = f"the store cannot be reached ({error}). {_GO_ON}"
        except Exception:
            logging.getLogger("breakerboard").exception("an uploaded file could not be imported")
            self.problem = f"the import failed, and the server's log has the cause. {_GO_ON}"

    def _note(self, phase: Phase, share: float) -> None:
        self.phase, self.share = phase, share
