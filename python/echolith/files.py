"""Volumes and shots, between their files and arrays."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from _echolith import native

from ._arguments import Floats, PathLike, assignments, real, shaped
from ._listener import Listener
from .errors import InputError
from .survey import Survey
from .volume import Grid, Volume


class Shots(NamedTuple):
    """Traces, as (shot, receiver, sample), and their stations."""

    traces: Floats
    survey: Survey


def read_volume(path: PathLike, **keys: Any) -> Volume:
    """Reads an image or any other volume, with its values as they are.

    It takes the formats of a job's velocity. `keys` are those of `[velocity]`, such as `spacing`.
    """
    given = list(assignments(keys, "velocity."))
    return Volume._of(*native.read_volume(Listener(), os.fspath(path), given, False))


def read_velocity(path: PathLike, **keys: Any) -> Volume:
    """As `read_volume`, and checks the values and brings them to m/s, as a job does."""
    given = list(assignments(keys, "velocity."))
    return Volume._of(*native.read_volume(Listener(), os.fspath(path), given, True))


def write_volume(
    path: PathLike,
    values: ArrayLike,
    grid: Grid | None = None,
    *,
    spacing: ArrayLike | None = None,
    origin: ArrayLike = 0,
    like: PathLike | None = None,
    force: bool = False,
) -> None:
    """Writes SEG-Y, of a `Volume`, or of an array with its `grid` or its `spacing` and `origin`.

    `like` is a SEG-Y file of the same traces, whose line numbers it takes. Without `force`, only a
    file that was written from an array is replaced.
    """
    if spacing is not None:
        grid = Grid.of(real("values", values, np.float32).shape, spacing, origin)
    elif grid is None and isinstance(values, Volume):
        grid = values.grid
    elif grid is None:
        raise InputError("an array needs its grid or its spacing")
    flat = shaped("values", values, grid.shape, str(grid.dims)).ravel()
    other = None if like is None else os.fspath(like)
    native.write_volume(Listener(), os.fspath(path), flat, grid._placement(), other, force)


def read_shots(
    files: PathLike | Sequence[PathLike], grid: Grid | None = None, **keys: Any
) -> Shots:
    """Reads SEG-Y or SU shots, with no statics and no editing. `files` may be patterns.

    The stations are in the coordinates of `grid`. Without one they are (east, north, depth), less
    the northing if all have the same. `keys` are those of `[shots]`. Short traces end in zeros.
    """
    shots = native.read_shots(Listener(), list(assignments({"files": files, **keys}, "shots.")))
    sources, spreads, starts, intervals, lengths, values = zip(*shots, strict=True)
    if len(set(intervals)) > 1:
        raise InputError(
            f"the shots have the intervals {sorted(set(intervals))} s; read them apart"
        )
    shape = len(shots), max(map(len, starts))
    traces = np.zeros((*shape, max(lengths)), np.float32)
    receivers, start_s = np.full((*shape, 3), np.nan), np.zeros(shape)
    for shot, length in enumerate(lengths):
        own = shot, slice(len(starts[shot]))
        receivers[own], start_s[own] = spreads[shot].reshape(-1, 3), starts[shot]
        traces[own][:, :length] = values[shot].reshape(-1, length)
    stations = [np.array(sources), receivers]
    if grid is not None:
        stations = [grid.locate(points) for points in stations]
    elif all(np.nanmax(np.abs(it[..., 1] - sources[0][1])) == 0 for it in stations):
        stations = [points[..., ::2] for points in stations]
    return Shots(traces, Survey(stations[0], stations[1], max(lengths), intervals[0], start_s))


def write_shots(path: PathLike, traces: ArrayLike, survey: Survey, *, force: bool = False) -> None:
    """Writes SEG-Y. Without `force`, only a file that was written from an array is replaced."""
    native.write_shots(Listener(), os.fspath(path), survey._shots(traces), force)
