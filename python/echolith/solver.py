"""Modelling, migration and their derivatives, on arrays in memory."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from _echolith import native

from ._arguments import Device, Fixed, Floats, Keys, assignments, compute, fixed, real, shaped
from ._listener import Listener, Progress
from .errors import InputError
from .survey import Survey
from .volume import Grid, Volume

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator

    from _echolith.native import _Problem


@dataclass(frozen=True)
class Ricker:
    """A Ricker wavelet, which peaks at 1 at the time `delay_s`."""

    peak_hz: float
    delay_s: float

    def sampled(self, samples: int, interval_s: float) -> Floats:
        """Its values from time zero on."""
        phase = (np.pi * self.peak_hz * (np.arange(samples) * interval_s - self.delay_s)) ** 2
        return ((1 - 2 * phase) * np.exp(-phase)).astype(np.float32)


def ricker(peak_hz: float, delay_s: float | None = None) -> Ricker:
    """A Ricker wavelet. By default it peaks after one and a half periods."""
    if not peak_hz > 0:
        raise InputError(f"peak_hz is {peak_hz}, and must be positive")
    return Ricker(float(peak_hz), 1.5 / float(peak_hz) if delay_s is None else float(delay_s))


class Model(Fixed):
    """An earth: a `velocity` in m/s, as (x, z) or (x, y, z), with x east and y north.

    `spacing` and `origin` are in metres, as one number or one for each axis; a `Volume` brings
    its own. `medium` takes the keys of a job's `[medium]`: `density`, `epsilon`, `delta`,
    `tilt_deg` and `tilt_azimuth_deg`. Each is a number, or an array of the velocity's shape.

    A model cannot be changed. A solver's methods take any other velocity on its grid.
    """

    def __init__(
        self,
        velocity: ArrayLike,
        spacing: ArrayLike | None = None,
        origin: ArrayLike | None = None,
        **medium: ArrayLike | None,
    ) -> None:
        if isinstance(velocity, Volume):
            if velocity.grid.is_in_time:
                raise InputError("velocity is a volume in time; expected one in depth")
            spacing = velocity.grid.spacing if spacing is None else spacing
            origin = velocity.grid.origin if origin is None else origin
        if spacing is None:
            raise InputError("an array of velocities needs its spacing, in metres")
        self.velocity: Floats = fixed(real("velocity", velocity, np.float32))
        self.grid = Grid.of(self.velocity.shape, spacing, 0 if origin is None else origin)
        self.medium: dict[str, float | Floats] = {}
        for name, values in medium.items():
            if values is not None and np.ndim(values) == 0:
                self.medium[name] = float(real(name, values, np.float64))
            elif values is not None:
                self.medium[name] = fixed(self._on_grid(name, values))

    def _on_grid(self, name: str, values: ArrayLike) -> Floats:
        return shaped(name, values, self.grid.shape, f"({', '.join(self.grid.dims)})")


class Solver(Fixed):
    """Waves of one `survey` in one `model`.

    `wavelet` is a `ricker`, or samples from time zero at the survey's interval. Without one, only
    `migrate` works, and takes the traces for field records. `free_surface`, `max_hz` and
    `aperture_m` are as in a job's `[propagation]`, and `keys` holds any others of a job. `threads`,
    `device`, `memory` and `progress` are as for `echolith.migrate`. Without `aperture_m`, modelling
    takes all of the model that the records can reach.

    The computing grid and the time step follow from the wavelet, and not from the model's spacing.
    """

    def __init__(
        self,
        model: Model,
        survey: Survey,
        wavelet: Ricker | ArrayLike | None = None,
        *,
        free_surface: bool | None = None,
        max_hz: float | None = None,
        aperture_m: float | None = None,
        keys: Keys | None = None,
        threads: int | None = None,
        device: Device = "auto",
        memory: float | str | None = None,
        progress: Progress = None,
    ) -> None:
        if not isinstance(model, Model) or not isinstance(survey, Survey):
            raise InputError("a solver takes an echolith.Model, and then an echolith.Survey")
        survey._check_inside(model.grid)
        self.model, self.survey, self.progress = model, survey, progress
        if wavelet is not None and not isinstance(wavelet, Ricker):
            wavelet = fixed(real("wavelet", wavelet, np.float32))
            if wavelet.ndim != 1:
                raise InputError(f"wavelet has the shape {wavelet.shape}; expected (samples,)")
        self.wavelet: Ricker | Floats | None = wavelet
        propagation = {"free_surface": free_surface, "max_hz": max_hz, "aperture_m": aperture_m}
        numbers = {name: it for name, it in model.medium.items() if isinstance(it, float)}
        own: dict[str, Any] = {"propagation": propagation, "medium": numbers}
        if isinstance(wavelet, Ricker):
            own["wavelet"] = {"ricker_hz": wavelet.peak_hz, "delay_s": wavelet.delay_s}
        self._keys = [*assignments(own), *assignments(keys)]
        self._compute = compute(threads, device, memory)
        self._loaded: native.Solver | None = None
        if wavelet is not None:
            self._native()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_loaded": None}

    def _problem(self, traces: ArrayLike | None, keys: Keys | None) -> _Problem:
        model, survey, wavelet = self.model, self.survey, self.wavelet
        return (
            model.velocity.ravel(),
            model.grid._placement(),
            {name: it.ravel() for name, it in model.medium.items() if isinstance(it, np.ndarray)},
            survey._shots(traces),
            (wavelet, survey.interval_s) if isinstance(wavelet, np.ndarray) else None,
            [*self._keys, *assignments(keys)],
        )

    def _native(self) -> native.Solver:
        if self.wavelet is None:
            raise InputError("modelling needs a wavelet; give the solver one, such as ricker(15)")
        if self._loaded is None:
            # There and back, in a velocity that may be half as fast again as the model's.
            end_s = self.survey.start_s.max() + self.survey.samples * self.survey.interval_s
            reach_m = 0.75 * float(np.nan_to_num(self.model.velocity).max() * end_s)
            problem = self._problem(None, None)
            problem[-1].insert(0, f"propagation.aperture_m={min(max(reach_m, 1.0), 1e6)}")
            self._loaded = native.Solver(Listener(), problem, self._compute)
        return self._loaded

    @property
    def max_hz(self) -> float:
        """The highest frequency that modelling computes."""
        return self._native().max_hz

    def forward(
        self, velocity: ArrayLike | None = None, *, shots: ArrayLike | None = None
    ) -> Floats:
        """The traces, as (shot, receiver, sample).

        `velocity` takes the place of the model's. `shots` picks some of them, counted from 0.
        """
        return _Operator(self, velocity, shots).forward()

    def migrate(self, traces: ArrayLike, keys: Keys | None = None) -> Floats:
        """The image of `traces` on the model's grid, as a job with these `keys` makes it.

        By default that is RTM's, with its mute, editing and gain. With a wavelet, the traces are
        taken to be as `forward` makes them: from line sources in 2-D, with no other ghosts than
        those of `free_surface`.
        """
        grid, is_modelled = self.model.grid, self.wavelet is not None
        problem = self._problem(traces, keys)
        if not any(it.startswith(("output.spacing=", "output.like=")) for it in problem[-1]):
            problem[-1].extend(assignments({"output.spacing": grid.spacing}))
        given = {it.partition("=")[0]: it for it in problem[-1]}
        is_in_time = "kirchhoff-time" in given.get("migrate.method", "")
        has_gathers = any(it.startswith("gathers.") for it in given)
        if "output.dir" not in given and (is_in_time or has_gathers):
            raise InputError(
                "an image in time, and gathers, are not arrays on the model's grid; give "
                "output.dir, and read them there with read_volume"
            )
        with Listener(self.progress) as listener:
            image, _, _ = native.migrate_arrays(listener, problem, is_modelled, self._compute)
        assert image is not None
        return Volume._of(*image).values

    def jacobian(
        self, velocity: ArrayLike | None = None, *, shots: ArrayLike | None = None
    ) -> LinearOperator:
        """The derivative of `forward`, with the same arguments, as a SciPy `LinearOperator`.

        It takes a change in velocity to one in the traces, each flattened in C order. Its adjoint,
        `J.T`, takes residuals to a gradient.
        """
        from scipy.sparse.linalg import LinearOperator

        operator = _Operator(self, velocity, shots, is_differentiated=True)
        return LinearOperator(
            (int(np.prod(operator.shape)), self.model.velocity.size),
            matvec=lambda change: operator.jacobian(change).ravel(),
            rmatvec=lambda traces: operator.adjoint(traces).ravel(),
            dtype=np.float32,
        )


class _Operator:
    """Some shots of a solver at one velocity. Absent receivers have no native traces."""

    def __init__(
        self,
        solver: Solver,
        velocity: ArrayLike | None,
        shots: ArrayLike | None,
        is_differentiated: bool = False,
        impulse: bool = False,
    ) -> None:
        model, survey = solver.model, solver.survey
        try:
            index: Any = slice(None) if shots is None else shots
            chosen = np.arange(len(survey.sources))[
                index if isinstance(index, slice) else np.ravel(index).tolist()
            ]
        except IndexError as error:
            raise InputError(f"shots: {error}") from None
        values = model._on_grid("velocity", model.velocity if velocity is None else velocity)
        given = None if velocity is None else values.ravel()
        self._native = solver._native().at(
            given, chosen.ravel().tolist(), is_differentiated, impulse
        )
        self._solver, self._is_present = solver, survey._is_present[chosen.ravel()]
        self.lead = self._native.lead
        self.shape = *self._is_present.shape, survey.samples + self.lead

    def _padded(self, values: Floats) -> Floats:
        if self._is_present.all():
            return values.reshape(self.shape)
        traces = np.zeros(self.shape, np.float32)
        traces[self._is_present] = values.reshape(-1, self.shape[-1])
        return traces

    def forward(self, hold: bool = False) -> Floats:
        with Listener(self._solver.progress) as listener:
            return self._padded(self._native.forward(listener, hold))

    def jacobian(self, change: ArrayLike) -> Floats:
        values = real("the change of velocity", change, np.float32).ravel()
        with Listener(self._solver.progress) as listener:
            return self._padded(self._native.jacobian(listener, values))

    def adjoint(self, traces: ArrayLike) -> Floats:
        values = real("the traces", traces, np.float32).reshape(self.shape)
        present = values if self._is_present.all() else values[self._is_present]
        with Listener(self._solver.progress) as listener:
            return self._native.adjoint(listener, present.ravel()).reshape(
                self._solver.model.grid.shape
            )
