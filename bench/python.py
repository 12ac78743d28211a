"""The Python package: a gradient beside Deepwave's, and what Python adds to the command.

    python bench/python.py MARMOUSI

Needs the package and Deepwave. MARMOUSI is a folder with vp_smooth.npy, at 12 m, and a job.toml.
Prints a line for each figure, and fails if any misses its target.
"""

import argparse
import multiprocessing
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import deepwave
import numpy as np
import torch

import echolith

CELL_M, INTERVAL_S, SAMPLES, PEAK_HZ = 12.0, 0.004, 750, 10.0
# The stations lie on every second sample of the model, so that Deepwave may take only those.
DEPTH, SHOTS, NEAREST = 2, 4, 10
SOURCES = np.arange(SHOTS) * 180 + 110
RECEIVERS = np.arange(0, 760, 2)
WAVELET = echolith.ricker(PEAK_HZ)

# As echolith does for itself.
torch.set_flush_denormal(True)

Modeller = Callable[[torch.Tensor], torch.Tensor]


def ours(velocity: np.ndarray, shots: slice) -> Modeller:
    def at(columns: np.ndarray) -> np.ndarray:
        return CELL_M * np.c_[columns, np.full(len(columns), DEPTH)]

    survey = echolith.Survey(at(SOURCES[shots]), at(RECEIVERS), SAMPLES, INTERVAL_S)
    solver = echolith.Solver(echolith.Model(velocity, CELL_M), survey, WAVELET, aperture_m=1e5)
    return lambda tensor: echolith.torch.forward(solver, tensor)


def theirs(shots: slice, stride: int, steps: int, order: int) -> Modeller:
    """On every `stride`th sample, with so many `steps` to a sample of the traces."""

    def at(columns: np.ndarray) -> torch.Tensor:
        return torch.tensor(np.stack([columns, np.full_like(columns, DEPTH)], -1) // stride)

    count, step_s = len(SOURCES[shots]), INTERVAL_S / steps
    wavelet = torch.tensor(WAVELET.sampled(SAMPLES * steps, step_s)).repeat(count, 1, 1)

    def model(velocity: torch.Tensor) -> torch.Tensor:
        traces = deepwave.scalar(
            velocity[::stride, ::stride].contiguous(),
            CELL_M * stride,
            step_s,
            source_amplitudes=wavelet,
            source_locations=at(SOURCES[shots, None]),
            receiver_locations=at(np.tile(RECEIVERS, (count, 1))),
            accuracy=order,
            pml_freq=PEAK_HZ,
            # Its gradient needs the wavefield no more often than twice in the shortest period.
            model_gradient_sampling_interval=3 * steps,
        )[-1]
        return -traces[..., ::steps] / (CELL_M * stride) ** 2

    return model


def gradient(velocity: np.ndarray, settings: tuple[int, int, int] | None) -> tuple[float, float]:
    """The seconds of a gradient, and the bytes that it adds to its process."""
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    modeller = ours(velocity, slice(None)) if settings is None else theirs(slice(None), *settings)
    seconds = []
    for _ in range(3 if settings is None else 1):
        started = time.perf_counter()
        modeller(torch.tensor(velocity, requires_grad=True)).square().sum().backward()
        seconds.append(time.perf_counter() - started)
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return statistics.median(seconds), 1024 * grown


def beside_deepwave(folder: Path) -> bool:
    velocity, one = np.load(folder / "vp_smooth.npy"), slice(1, 2)
    is_far = np.abs(RECEIVERS - SOURCES[one]) >= NEAREST
    exact = theirs(one, 1, 24, 8)(torch.tensor(velocity))[0, is_far]

    def error(modeller: Modeller) -> float:
        """Each trace counts alike, or the nearest would hide all others."""
        traces = modeller(torch.tensor(velocity))[0, is_far]
        is_live = exact.norm(dim=1) > 1e-3 * exact.norm(dim=1).max()
        return float(((traces - exact).norm(dim=1) / exact.norm(dim=1))[is_live].median())

    own_error = error(ours(velocity, one))
    # Cheapest first.
    choices = [(2, 8, 8), (1, 5, 4), (1, 5, 8), (1, 8, 8), (1, 10, 8)]
    errors = {it: error(theirs(one, *it)) for it in choices}
    print(
        f"error: echolith {own_error:.2%}; Deepwave", *(f"{k} {v:.2%}" for k, v in errors.items())
    )
    equal = next((it for it in choices if errors[it] <= own_error), choices[-1])
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        runs = [pool.apply(gradient, (velocity, it)) for it in (None, equal, choices[1])]
    for name, (seconds, grown) in zip(["echolith", equal, choices[1]], runs, strict=True):
        times = seconds / runs[0][0]
        print(f"a gradient, {name}: {seconds:.2f} s ({times:.1f}x), {grown / 1e6:.0f} MB")
    return runs[1][0] >= 5 * runs[0][0] and runs[1][1] > runs[0][1]


def beside_the_command(folder: Path) -> bool:
    job, command = folder / "job.toml", Path(sys.executable).with_name("echolith")
    seconds: list[list[float]] = [[], []]
    with tempfile.TemporaryDirectory() as out:
        words = [str(command), "migrate", str(job), "--restart", f"--set=output.dir={out}"]
        ways: list[Callable[[], object]] = [
            lambda: subprocess.run(words, check=True, capture_output=True),
            lambda: echolith.migrate(job, {"output.dir": out}, restart=True).image,
        ]
        for way in [0, 1] * 7:
            started = time.perf_counter()
            ways[way]()
            seconds[way].append(time.perf_counter() - started)
    by_command, by_call = map(statistics.median, seconds)
    print(f"a migration: {by_command:.3f} s by the command, {by_call:.3f} s by the call")
    return by_call < 1.05 * by_command


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("marmousi", type=Path)
    marmousi = parser.parse_args().marmousi.resolve()
    sys.exit(not all([beside_deepwave(marmousi), beside_the_command(marmousi)]))
