"""Where shots are fired and recorded."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arguments import Doubles, Fixed, count, fixed, real, shaped
from .errors import InputError
from .volume import Grid

if TYPE_CHECKING:
    from _echolith.native import _Shot

_MOST_SAMPLES = 1 << 24


class Survey(Fixed):
    """Stations and their sampling. A position is (x, z) or (x, y, z), in metres with z down.

    `sources` has a position for each shot. `receivers` has one for each receiver, which all shots
    share; or such a list for each shot. Where shots differ in their receivers, rows of NaN fill the
    shorter lists, and those traces are zero. `start_s` is the time of the first sample: one
    number, or one for each (shot, receiver).
    """

    def __init__(
        self,
        sources: ArrayLike,
        receivers: ArrayLike,
        samples: int,
        interval_s: float,
        start_s: ArrayLike = 0.0,
    ) -> None:
        self.sources: Doubles = fixed(np.atleast_2d(real("sources", sources, np.float64)))
        if self.sources.shape[1:] not in [(2,), (3,)] or not self.sources.size:
            raise InputError(
                f"sources has the shape {self.sources.shape}; expected (shots, 2) or (shots, 3)"
            )
        (shots, axes), given = (
            self.sources.shape,
            np.array(real("receivers", receivers, float), ndmin=2),
        )
        if given.shape[-1] != axes or given.shape[:-2] not in [(), (shots,)] or not given.size:
            raise InputError(
                f"receivers has the shape {given.shape}; expected (receivers, {axes}), or "
                f"({shots}, receivers, {axes}) by shot"
            )
        self.receivers: Doubles = np.broadcast_to(given, (shots, *given.shape[-2:]))
        self.samples = count("samples", samples, _MOST_SAMPLES)
        self.interval_s = float(interval_s)
        starts_s = real("start_s", start_s, np.float64).copy()
        if starts_s.shape not in [(), self.shape[:2]]:
            raise InputError(
                f"start_s has the shape {starts_s.shape}; expected one number, or {self.shape[:2]}"
            )
        self.start_s: Doubles = np.broadcast_to(starts_s, self.shape[:2])
        self._is_present: NDArray[np.bool_] = np.asarray(~np.isnan(self.receivers).all(axis=-1))

    @property
    def shape(self) -> tuple[int, int, int]:
        """That of its traces: (shot, receiver, sample)."""
        return len(self.sources), self.receivers.shape[1], self.samples

    def __repr__(self) -> str:
        shots, receivers, samples = self.shape
        return f"<Survey: {shots} shots, {receivers} receivers, {samples} x {self.interval_s} s>"

    def _check_inside(self, grid: Grid) -> None:
        """Names a station that is well outside as the caller's arrays do."""
        axes = f"({', '.join(grid.dims)})"
        if self.sources.shape[1] != len(grid.shape):
            count = self.sources.shape[1]
            raise InputError(f"the stations have {count} coordinates; expected {axes}")
        first, last = (np.array([it[end] for it in grid.coordinates]) for end in (0, -1))
        for name, points in [("sources", self.sources), ("receivers", self.receivers)]:
            beyond = np.maximum(first - points, points - last) > grid.spacing
            for index in np.argwhere(beyond.any(axis=-1))[:1].tolist():
                raise InputError(
                    f"{name}{index} is {points[tuple(index)].tolist()}, outside the model, which "
                    f"spans {first.tolist()} to {last.tolist()}; both are {axes}, in metres"
                )

    def _shots(self, traces: ArrayLike | None = None) -> list[_Shot]:
        values = None
        if traces is not None:
            values = shaped("traces", traces, self.shape, "(shot, receiver, sample)")

        def in_3d(points: Doubles) -> Doubles:
            return points if points.shape[-1] == 3 else np.insert(points, 1, 0.0, axis=-1)

        def of_shot(shot: int) -> _Shot:
            own = slice(None) if self._is_present[shot].all() else self._is_present[shot]
            return (
                in_3d(self.sources[shot]).tolist(),
                in_3d(self.receivers[shot, own]).flatten(),
                self.start_s[shot, own].flatten(),
                self.interval_s,
                self.samples,
                None if values is None else values[shot, own].ravel(),
            )

        return [of_shot(shot) for shot in range(len(self.sources))]
