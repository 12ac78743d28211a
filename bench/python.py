"""The Python package: a gradient beside Deepwave's, what it adds to the command, and Ctrl-C.

    python bench/python.py MARMOUSI

Needs the package and Deepwave. MARMOUSI is a folder with vp_smooth.npy, at 12 m, and a job.toml.
Prints a line for each figure, and fails if any misses its target.
"""

import argparse
import contextlib
import multiprocessing
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import deepwave
import numpy as np
import torch
from deepwave.time_dispersion import correct_receivers, correct_source
from torch.nn.functional import interpolate

import echolith

CELL_M, INTERVAL_S, SAMPLES, PEAK_HZ = 12.0, 0.004, 750, 10.0
DEPTH, SHOTS, NEAREST = 2, 4, 10
SOURCES = np.arange(SHOTS) * 180 + 110
RECEIVERS = np.arange(0, 760, 2)
WAVELET = echolith.ricker(PEAK_HZ)
# Deepwave's steps to a sample, the limit that allows them, and its orders in space.
STEPS, COURANT, ORDERS = 4, 0.7, [4, 6, 8]

# As echolith does for itself.
torch.set_flush_denormal(True)

Modeller = Callable[[torch.Tensor], torch.Tensor]


def ours(velocity: np.ndarray, shots: slice) -> Modeller:
    def at(columns: np.ndarray) -> np.ndarray:
        return CELL_M * np.c_[columns, np.full(len(columns), DEPTH)]

    survey = echolith.Survey(at(SOURCES[shots]), at(RECEIVERS), SAMPLES, INTERVAL_S)
    solver = echolith.Solver(echolith.Model(velocity, CELL_M), survey, WAVELET)
    return lambda tensor: echolith.torch.forward(solver, tensor)


def theirs(shots: slice, order: int, finer: int = 1) -> Modeller:
    """With its longest stable step, and its own correction for the error of that."""

    def at(columns: np.ndarray) -> torch.Tensor:
        return torch.tensor(np.stack([columns, np.full_like(columns, DEPTH)], -1) * finer)

    steps, cell_m = STEPS * finer, CELL_M / finer
    step_s = INTERVAL_S / steps
    wavelet = torch.tensor(WAVELET.sampled(SAMPLES * steps, step_s))
    wavelet = correct_source(wavelet, step_s).repeat(len(SOURCES[shots]), 1, 1)
    # The correction and the decimation, as one matrix.
    to_samples = correct_receivers(torch.eye(SAMPLES * steps), step_s)[:, ::steps].contiguous()

    def model(velocity: torch.Tensor) -> torch.Tensor:
        if finer > 1:
            shape = [finer * (count - 1) + 1 for count in velocity.shape]
            velocity = interpolate(velocity[None, None], shape, None, "bicubic", True)[0, 0]
        traces = deepwave.scalar(
            velocity,
            cell_m,
            step_s,
            source_amplitudes=wavelet,
            source_locations=at(SOURCES[shots, None]),
            receiver_locations=at(np.tile(RECEIVERS, (len(wavelet), 1))),
            accuracy=order,
            pml_width=20 * finer,
            pml_freq=PEAK_HZ,
            courant_number=COURANT,
            # Its gradient needs the wavefield no more often than twice in the shortest period.
            model_gradient_sampling_interval=3 * steps,
        )[-1]
        return -traces @ to_samples / cell_m**2

    return model


def resident_bytes(name: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split(name)[1].split()[0])


def gradient(velocity: np.ndarray, order: int | None) -> tuple[float, float, np.ndarray]:
    """The seconds of a gradient, the bytes that it adds to its process, and the gradient."""
    tensor = torch.tensor(velocity, requires_grad=True)
    # Without the traces beside the source, and the record's ends.
    weights = torch.tensor(np.abs(RECEIVERS - SOURCES[:, None]) >= NEAREST)[..., None] * torch.cat(
        [torch.zeros(150), torch.hann_window(SAMPLES - 200), torch.zeros(50)]
    )
    modeller = ours(velocity, slice(None)) if order is None else theirs(slice(None), order)
    # Forgets the peak so far.
    Path("/proc/self/clear_refs").write_text("5")
    before, started = resident_bytes("VmRSS:"), time.perf_counter()
    (found,) = torch.autograd.grad((weights * modeller(tensor)).square().sum(), tensor)
    return time.perf_counter() - started, resident_bytes("VmHWM:") - before, found.numpy()


def beside_deepwave(folder: Path) -> bool:
    velocity, one = np.load(folder / "vp_smooth.npy"), slice(1, 2)
    is_far = np.abs(RECEIVERS - SOURCES[one]) >= NEAREST
    # The correction needs the waves that come after the record, so its end is left out.
    kept = 0, is_far, slice(SAMPLES * 9 // 10)
    exact = theirs(one, 8, finer=2)(torch.tensor(velocity))[kept]

    def error(modeller: Modeller) -> float:
        """Each trace counts alike, or the nearest would hide all others."""
        traces = modeller(torch.tensor(velocity))[kept]
        is_live = exact.norm(dim=1) > 1e-2 * exact.norm(dim=1).max()
        return float(((traces - exact).norm(dim=1) / exact.norm(dim=1))[is_live].median())

    errors = {None: error(ours(velocity, one))} | {it: error(theirs(one, it)) for it in ORDERS}
    equal = next((it for it in ORDERS if errors[it] <= errors[None]), ORDERS[-1])
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        runs = {it: pool.apply(gradient, (velocity, it)) for it in [None, *{equal, ORDERS[0]}]}
    for order, (seconds, grown, _) in runs.items():
        print(
            f"{f'Deepwave at order {order}' if order else 'echolith'}: error {errors[order]:.2%},",
            f"{seconds:.2f} s ({seconds / runs[None][0]:.1f}x), {grown / 1e6:.0f} MB",
        )
    # Below the stations, where the two grids can agree.
    own, other = (runs[it][2][:, 10:-1] for it in (None, equal))
    print(f"the gradients differ by {np.linalg.norm(own - other) / np.linalg.norm(other):.1%}")
    return runs[equal][0] >= 5 * runs[None][0] and runs[equal][1] > runs[None][1]


def beside_the_command(folder: Path) -> bool:
    job, command = folder / "job.toml", Path(sys.executable).with_name("echolith")
    seconds: list[list[float]] = [[], []]
    with tempfile.TemporaryDirectory() as out:
        words = [str(command), "migrate", str(job), "--restart", f"--set=output.dir={out}"]
        ways: list[Callable[[], object]] = [
            lambda: subprocess.run(words, check=True, capture_output=True),
            lambda: echolith.migrate(job, {"output.dir": out}, restart=True).image,
        ]
        for way in [0, 1] * 5:
            started = time.perf_counter()
            ways[way]()
            seconds[way].append(time.perf_counter() - started)
    by_command, by_call = map(statistics.median, seconds)
    print(f"a migration: {by_command:.3f} s by the command, {by_call:.3f} s by the call")
    return by_call < 1.05 * by_command


def interrupted() -> bool:
    survey = echolith.Survey([(9, 9, 9)], [(3900, 3900, 9)], 20000, INTERVAL_S)
    model = echolith.Model(np.full((400, 400, 200), 2000), 10)
    solver, delays_s = echolith.Solver(model, survey, echolith.ricker(15)), []
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for after_s in (0.1, 0.3, 0.6, 1, 2, 4):
        threading.Timer(after_s, os.kill, [os.getpid(), signal.SIGINT]).start()
        started = time.perf_counter()
        with contextlib.suppress(KeyboardInterrupt):
            solver.forward()
        delays_s.append(time.perf_counter() - started - after_s)
    print(f"Ctrl-C stops a 3-D shot within {max(delays_s):.2f} s")
    return max(delays_s) < 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("marmousi", type=Path)
    marmousi = parser.parse_args().marmousi.resolve()
    sys.exit(not all([beside_deepwave(marmousi), beside_the_command(marmousi), interrupted()]))
