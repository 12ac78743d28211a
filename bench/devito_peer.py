"""Devito on the same work as echolith: the speed baseline and an independent reference.

    python devito_peer.py kernel 400,400,400 --steps 60     # grid points per second
    python devito_peer.py model job.toml shots.sgy          # same headers, modelled samples
    python devito_peer.py rtm job.toml image.npy            # plain cross-correlation image

Set DEVITO_LANGUAGE=openmp and OMP_NUM_THREADS. Each command prints one line of JSON, whose
`seconds` leaves out Python's start-up and Devito's code generation. Jobs are the simple kind:
a .npy velocity with `spacing` and origin zero, one SEG-Y file of shots, a Ricker wavelet.
It is set up as a careful user would: order 8, tuned blocks, sinc stations, snapshots kept in
memory at twice the Nyquist rate, and each shot cut to its aperture.
"""

import argparse
import json
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import devito as dv
import numpy as np
import segyio
import tomllib
from scipy.interpolate import CubicSpline

ORDER = 8
SPONGE = 40
dv.configuration["log-level"] = "ERROR"


@dataclass
class Shot:
    rows: np.ndarray
    source: np.ndarray
    receivers: np.ndarray


class Job:
    def __init__(self, path: Path) -> None:
        spec = tomllib.loads(path.read_text())
        self.velocity = np.load(path.parent / spec["velocity"]["file"])
        self.spacing = np.array(spec["velocity"]["spacing"], float)
        self.peak_hz = spec["wavelet"]["ricker_hz"]
        self.delay = spec["wavelet"].get("delay_s", 1.5 / self.peak_hz)
        self.aperture = spec.get("propagation", {}).get("aperture_m", 1e9)
        self.file = path.parent / spec["shots"]["files"][0]
        with segyio.open(self.file, ignore_geometry=True) as f:
            self.traces = f.trace.raw[:]
            self.times = np.arange(len(f.samples)) * segyio.tools.dt(f) * 1e-6
            self.shots = read_shots(f, self.velocity.ndim)
        self.dt = 0.85 / (self.velocity.max() * np.sqrt(1.626 * np.sum(self.spacing**-2.0)))
        self.steps = np.arange(int(self.times[-1] / self.dt) + 4) * self.dt

    def ricker(self) -> np.ndarray:
        a = (np.pi * self.peak_hz * (self.steps - self.delay)) ** 2
        return (1 - 2 * a) * np.exp(-a)

    def window(self, shot: Shot) -> tuple[slice, ...]:
        stations = np.vstack([shot.source, shot.receivers])
        low = np.maximum((stations.min(0) - self.aperture) // self.spacing, 0)
        high = (stations.max(0) + self.aperture) // self.spacing + 2
        return (
            *(slice(int(a), int(b)) for a, b in zip(low[:-1], high[:-1], strict=True)),
            slice(0, None),
        )


def read_shots(f: segyio.SegyFile, ndim: int) -> list[Shot]:
    def field(byte: int, scalar_byte: int) -> np.ndarray:
        s = f.attributes(scalar_byte)[:].astype(float)
        return f.attributes(byte)[:] * np.where(s < 0, -1 / np.minimum(s, -1), np.maximum(s, 1))

    axes = [0, 2] if ndim == 2 else [0, 1, 2]
    source = np.c_[field(73, 71), field(77, 71), field(49, 69) - field(45, 69)][:, axes]
    receiver = np.c_[field(81, 71), field(85, 71), -field(41, 69)][:, axes]
    record = f.attributes(9)[:]
    groups = [np.flatnonzero(record == r) for r in np.unique(record)]
    return [Shot(rows, source[rows[:1]], receiver[rows]) for rows in groups]


class Medium:
    """A velocity window inside a sponge. Coordinates are relative to the window's corner."""

    def __init__(self, velocity: np.ndarray, spacing: np.ndarray) -> None:
        padded = np.pad(velocity, SPONGE, mode="edge")
        extent = tuple((np.array(padded.shape) - 1) * spacing)
        self.grid = dv.Grid(padded.shape, extent=extent, origin=tuple(-SPONGE * spacing))
        self.v2 = dv.Function(name="v2", grid=self.grid, space_order=ORDER)
        self.v2.data[:] = padded**2
        self.damp = dv.Function(name="damp", grid=self.grid)
        for axis, n in enumerate(velocity.shape):
            depth = np.pad(np.zeros(n), SPONGE, mode="linear_ramp", end_values=1.0)
            shape = [-1 if a == axis else 1 for a in range(velocity.ndim)]
            self.damp.data[:] += (12 * depth**2 / (SPONGE * spacing[axis])).reshape(shape) * padded
        self.cell = float(np.prod(spacing))

    def field(self, name: str) -> dv.TimeFunction:
        return dv.TimeFunction(name=name, grid=self.grid, time_order=2, space_order=ORDER)

    def step(self, u: dv.TimeFunction, new: dv.TimeFunction, old: dv.TimeFunction) -> dv.Eq:
        dt = self.grid.stepping_dim.spacing
        loss = self.damp * dt / 2
        return dv.Eq(new, (2 * u - (1 - loss) * old + dt**2 * self.v2 * u.laplace) / (1 + loss))

    def stations(self, name: str, at: np.ndarray, nt: int) -> dv.SparseTimeFunction:
        # Devito 4.8.23 can misplace a station that lies exactly on a node.
        cells = at / self.grid.spacing
        at = np.where(np.abs(cells - np.round(cells)) < 1e-3, np.round(cells) + 1e-3, cells)
        at *= self.grid.spacing
        return dv.SparseTimeFunction(
            name=name,
            grid=self.grid,
            npoint=len(at),
            nt=nt,
            coordinates=at,
            interpolation="sinc",
            r=4,
        )

    def inject(self, points: dv.SparseTimeFunction, into: dv.TimeFunction) -> object:
        dt = self.grid.stepping_dim.spacing
        return points.inject(field=into, expr=points * dt**2 * self.v2 / self.cell)


def run(equations: list, **arguments: float) -> float:
    operator = dv.Operator(equations)
    _ = operator.cfunction  # compiles, outside the timing
    start = time.perf_counter()
    operator.apply(**arguments)
    return time.perf_counter() - start


def kernel(shape: tuple[int, ...], steps: int) -> dict:
    """Best rate over Devito's default and tuned blocks; the sponge counts as grid points."""
    rng = np.random.default_rng(0)
    inner = tuple(n - 2 * SPONGE for n in shape)
    medium = Medium(rng.uniform(1500, 4500, inner).astype("f4"), np.full(len(shape), 10.0))
    u = medium.field("u")
    u.data[:2] = rng.standard_normal(shape, dtype="f4")
    operator = dv.Operator([medium.step(u, u.forward, u.backward)])
    seconds = min(
        sum(s.time for s in operator.apply(time_m=1, time_M=steps, dt=8e-4, autotune=tune).values())
        for tune in (False, ("aggressive", "destructive"))
    )
    return {"gpts_per_s": np.prod(shape) * steps / seconds / 1e9, "seconds": seconds}


def shoot(job: Job, shot: Shot) -> tuple[Medium, dv.TimeFunction, list, np.ndarray]:
    window = job.window(shot)
    corner = np.array([w.start for w in window]) * job.spacing
    medium = Medium(job.velocity[window], job.spacing)
    u = medium.field("u")
    source = medium.stations("src", shot.source - corner, len(job.steps))
    source.data[:, 0] = job.ricker()
    equations = [medium.step(u, u.forward, u.backward), medium.inject(source, u.forward)]
    return medium, u, equations, shot.receivers - corner


def model(job: Job, out: Path) -> dict:
    shutil.copyfile(job.file, out)
    seconds = 0.0
    with segyio.open(out, "r+", ignore_geometry=True) as f:
        for shot in job.shots:
            medium, u, equations, at = shoot(job, shot)
            receivers = medium.stations("rec", at, len(job.steps))
            seconds += run(
                [*equations, receivers.interpolate(u)], time_M=len(job.steps) - 1, dt=job.dt
            )
            gather = CubicSpline(job.steps, receivers.data)(job.times).T
            for row, trace in zip(shot.rows, gather, strict=True):
                f.trace[int(row)] = np.ascontiguousarray(trace, "f4")
    return {"seconds": seconds}


def rtm(job: Job, out: Path) -> dict:
    image = np.zeros(job.velocity.shape)
    every = max(1, int(1 / (4 * 2.5 * job.peak_hz * job.dt)))
    last = len(job.steps) - 1
    seconds = 0.0
    for shot in job.shots:
        medium, u, equations, at = shoot(job, shot)
        kept = dv.ConditionalDimension("kept", parent=medium.grid.time_dim, factor=every)
        saved = dv.TimeFunction(
            name="saved", grid=medium.grid, save=last // every + 1, time_dim=kept
        )
        seconds += run([*equations, dv.Eq(saved, u)], time_M=last, dt=job.dt)

        v = medium.field("v")
        part = dv.Function(name="part", grid=medium.grid)
        receivers = medium.stations("rec", at, len(job.steps))
        gather = CubicSpline(job.times, job.traces[shot.rows].T, extrapolate=False)(job.steps)
        receivers.data[:] = np.nan_to_num(gather)
        backward = [medium.step(v, v.backward, v.forward), medium.inject(receivers, v.backward)]
        seconds += run([*backward, dv.Eq(part, part + saved * v)], time_m=0, time_M=last, dt=job.dt)
        image[job.window(shot)] += part.data[(slice(SPONGE, -SPONGE),) * image.ndim]
    np.save(out, image.astype("f4"))
    return {"seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("command", choices=["kernel", "model", "rtm"])
    parser.add_argument("what", help="grid shape, or job file")
    parser.add_argument("out", nargs="?", type=Path)
    parser.add_argument("--steps", type=int, default=60)
    args = parser.parse_args()
    if args.command == "kernel":
        result = kernel(tuple(map(int, args.what.split(","))), args.steps)
    else:
        result = {"model": model, "rtm": rtm}[args.command](Job(Path(args.what)), args.out)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
