"""Passes on what the engine says: notes to the log, warnings, and progress."""

import logging
import sys
import time
import warnings
from collections.abc import Callable

from .errors import EcholithWarning

Progress = bool | Callable[[float], object] | None

_LOG = logging.getLogger("echolith")
_BAR_WIDTH = 30
# So that the quick calls of an optimiser's loop draw nothing.
_QUIET_S = 1.0
_REDRAW_S = 0.2


class Listener:
    def __init__(self, progress: Progress = False) -> None:
        self.notes: list[str] = []
        self._callback = progress if callable(progress) else None
        is_watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self._draws = is_watched if progress is None else progress is True
        self._next_s = time.monotonic() + (0 if progress is True else _QUIET_S)
        self._drawn, self._told = 0, 0.0

    def __enter__(self) -> "Listener":
        return self

    def __exit__(self, *_: object) -> None:
        self._draw("")

    def note(self, text: str) -> None:
        self.notes.append(text)
        _LOG.info("%s", text)

    def warn(self, text: str) -> None:
        self._draw("")
        self.notes.append(f"warning: {text}")
        warnings.warn(text, EcholithWarning, stacklevel=3)

    def advance(self, fraction: float, shots: int, shots_total: int) -> None:
        if self._callback and fraction > self._told:
            self._told = fraction
            self._callback(fraction)
        if self._draws and time.monotonic() >= self._next_s:
            self._next_s = time.monotonic() + _REDRAW_S
            bar = "#" * round(_BAR_WIDTH * fraction)
            self._draw(f"[{bar:<{_BAR_WIDTH}}] {fraction:4.0%}, {shots}/{shots_total} shots")

    def _draw(self, line: str) -> None:
        # A carriage return is all that terminals and notebooks both understand.
        if line or self._drawn:
            print(f"\r{line:<{self._drawn}}", end="" if line else "\r", file=sys.stderr, flush=True)
            self._drawn = len(line)
