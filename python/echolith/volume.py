"""Values on a regular grid."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arguments import Doubles, Floats, real
from .errors import InputError

if TYPE_CHECKING:
    from _echolith.native import _Placement

_Pair = tuple[float, float]


@dataclass(frozen=True)
class Grid:
    """The samples of a volume, along (x, z) or (x, y, z), in metres.

    x and y are the grid's own. They are east and north, unless it is rotated: then `corner` is the
    easting and northing of x = y = 0, and `directions` are those of x and y, as unit vectors.
    If it `is_in_time`, the last axis is two-way time in seconds.
    """

    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    origin: tuple[float, ...]
    corner: _Pair = (0.0, 0.0)
    directions: tuple[_Pair, _Pair] = ((1.0, 0.0), (0.0, 1.0))
    is_in_time: bool = False

    @classmethod
    def of(cls, shape: tuple[int, ...], spacing: ArrayLike, origin: ArrayLike = 0) -> Grid:
        """The grid of an array. One number serves for every axis."""
        if len(shape) not in (2, 3) or min(shape) < 2:
            raise InputError(
                f"a volume has the shape {shape}; expected (x, z) or (x, y, z), each 2 or more"
            )

        def per_axis(name: str, given: ArrayLike) -> tuple[float, ...]:
            values = real(name, given, np.float64)
            if values.shape not in [(), (len(shape),)] or not np.isfinite(values).all():
                raise InputError(f"{name} is {given!r}; expected one number or {len(shape)}")
            return tuple(np.broadcast_to(values, len(shape)).tolist())

        steps = per_axis("spacing", spacing)
        if min(steps) <= 0:
            raise InputError(f"spacing is {steps}, and must be positive")
        return cls(tuple(shape), steps, per_axis("origin", origin))

    @property
    def dims(self) -> tuple[str, ...]:
        """The names of the axes."""
        return *"xy"[: len(self.shape) - 1], "t" if self.is_in_time else "z"

    @property
    def coordinates(self) -> tuple[Doubles, ...]:
        """The positions of the samples along each axis."""
        axes = zip(self.origin, self.spacing, self.shape, strict=True)
        return tuple(first + step * np.arange(n, dtype=float) for first, step, n in axes)

    def locate(self, points: ArrayLike) -> Doubles:
        """Points of (east, north, depth), in the grid's own coordinates. A line drops their y."""
        world = real("points", points, np.float64)
        across = (world[..., :2] - self.corner) @ np.transpose(self.directions)
        return np.concatenate([across[..., : len(self.shape) - 1], world[..., 2:]], axis=-1)

    def _placement(self) -> _Placement:
        def in_3d(values: tuple[Any, ...], y: Any) -> tuple[Any, ...]:
            return values if len(values) == 3 else (values[0], y, values[1])

        origin, spacing = in_3d(self.origin, 0.0), in_3d(self.spacing, self.spacing[0])
        return origin, spacing, in_3d(self.shape, 1), self.corner, self.directions, self.is_in_time


@dataclass(frozen=True, eq=False)
class Volume:
    """An image or a velocity, with its grid. NumPy takes it as its `values`."""

    values: Floats
    grid: Grid

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.values, dtype) if copy else np.asarray(self.values, dtype)

    def to_xarray(self) -> Any:
        """The same as an `xarray.DataArray`."""
        import xarray

        dims = self.grid.dims
        return xarray.DataArray(
            self.values, dict(zip(dims, self.grid.coordinates, strict=True)), dims
        )

    def plot(self, axes: Any = None, **style: Any) -> Any:
        """Draws it with matplotlib's `imshow`, which takes `style`. Of a cube, the middle y."""
        import matplotlib.pyplot as plt

        section = self.values[:, self.grid.shape[1] // 2] if self.values.ndim == 3 else self.values
        if section.min() < 0:
            clip = float(np.percentile(np.abs(section), 99.5))
            style = {"cmap": "gray", "vmin": -clip, "vmax": clip, **style}
        (x, *_, z), (dx, *_, dz) = self.grid.coordinates, self.grid.spacing
        edges = x[0] - dx / 2, x[-1] + dx / 2, z[-1] + dz / 2, z[0] - dz / 2
        axes = axes or plt.gca()
        axes.set(xlabel="x (m)", ylabel="Time (s)" if self.grid.is_in_time else "Depth (m)")
        return axes.imshow(section.T, **{"extent": edges, "aspect": "auto", **style})

    @classmethod
    def _of(cls, values: Floats, placement: _Placement) -> Volume:
        origin, spacing, shape, (east, north), ((a, b), (c, d)), is_in_time = placement
        axes = slice(None) if shape[1] > 1 else slice(None, None, 2)
        placed = tuple(shape[axes]), tuple(spacing[axes]), tuple(origin[axes])
        grid = Grid(*placed, (east, north), ((a, b), (c, d)), is_in_time)
        return cls(values.reshape(grid.shape), grid)
