"""Runs jobs of many shapes under the least `--memory` that each accepts, and compares their peaks.

Usage: python bench/memory.py ECHOLITH [WORD...]

With words, only the cases whose names hold one of them are run. The exit status is 1 if any process
passes its limit. docs/performance.md has the figures.
"""

import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

UNITS = {"kB": 1e3, "MB": 1e6, "GB": 1e9}
SPEED_M_S = 2000.0
RTM, LSRTM = "migrate", "migrate migrate.method=lsrtm migrate.iterations=2"
DEPTH, TIME = "migrate migrate.method=kirchhoff-depth", "migrate migrate.method=kirchhoff-time"
INVERT = "invert invert.bands_hz=[4] invert.iterations=2"
TEAM, GOSSIP = "cluster.ranks_per_shot=3", f"{INVERT} invert.optimizer=gossip"
SENT = "cluster.traces=sent cluster.collect=flat"


@dataclass
class Shape:
    """A model in cells of `cell_m`, and shots with a square or a line of receivers each."""

    cells: tuple[int, ...]
    cell_m: float
    shots: int
    receivers: int
    samples: int
    keys: str = ""


SHAPES = {
    "line": Shape((400, 150), 20, 20, 200, 400),
    "cube": Shape((60, 50, 40), 40, 6, 900, 150),
    "large model": Shape((400, 300, 200), 6, 3, 100, 80, "velocity.smooth_m=60"),
    "fine output": Shape((400, 150), 20, 20, 100, 200, "output.spacing=[2,1]"),
    "long line": Shape((4000, 800), 2, 10, 100, 200),
    "fine cube": Shape((60, 50, 40), 40, 3, 100, 100, "output.spacing=[10,10,8]"),
    "many receivers": Shape((60, 50, 30), 40, 2, 100_000, 100),
    "long cube": Shape((400, 70, 60), 40, 1, 20_000, 200),
    "long shots": Shape((200, 40), 40, 24, 4000, 1000),
    "single traces": Shape((100, 30), 40, 1_000_000, 1, 60, "propagation.aperture_m=50"),
}
# For each shape: a command with its keys, and its number of ranks.
CASES = {
    "line": [(it, n) for it in ["model", RTM, LSRTM, DEPTH, TIME, INVERT] for n in [1, 3]],
    "cube": [(it, 1) for it in ["model", RTM, LSRTM, DEPTH, INVERT]] + [(GOSSIP, 3)],
    "large model": [("model", 1), (RTM, 2), (TIME, 1)],
    "fine output": [(RTM, 1), (RTM, 3), (f"{RTM} {SENT}", 3), (DEPTH, 1), (LSRTM, 1)],
    "long line": [(GOSSIP, 5)],
    "fine cube": [(RTM, 1), (DEPTH, 2)],
    "many receivers": [("model", 1), (RTM, 1), (DEPTH, 1), (INVERT, 1)],
    "long cube": [(f"{it} {TEAM}", 3) for it in ["model", RTM, f"{LSRTM} medium.epsilon=0.1"]],
    "long shots": [("model", 9), (f"{RTM} {SENT}", 5), (f"{DEPTH} {SENT}", 5)],
    "single traces": [(TIME, 1), (DEPTH, 2)],
}


def write_job(folder: Path, shape: Shape) -> None:
    """Shots along x with a direct wave, one reflection and a little noise."""
    velocity = np.full(shape.cells, SPEED_M_S, np.float32)
    np.save(folder / "velocity.npy", velocity)
    *extent_m, depth_m = (np.array(shape.cells) - 1) * shape.cell_m
    side = int(np.ceil(shape.receivers ** (1 / len(extent_m))))
    places = np.unravel_index(np.arange(shape.receivers), [side] * len(extent_m))
    spread_m = np.zeros((shape.receivers, 2))
    spread_m[:, : len(extent_m)] = (np.stack(places, axis=1) + 0.5) / side * extent_m
    sources_m = np.zeros((shape.shots, 2))
    sources_m[:, 0] = np.linspace(0.1, 0.9, shape.shots) * extent_m[0]
    sources_m[:, 1] = extent_m[1] / 2 if len(extent_m) == 2 else 0
    source_m = np.repeat(sources_m, shape.receivers, axis=0)
    receiver_m = source_m + 50 if shape.receivers == 1 else np.tile(spread_m, (shape.shots, 1))
    receiver_m[:, 1] *= len(extent_m) - 1

    fields = [("a", "V8"), ("record", ">i4"), ("b", "V58"), ("scalar", ">i2"), ("source", ">2i4")]
    fields += [("receiver", ">2i4"), ("c", "V26"), ("sampling", ">2u2"), ("d", "V122")]
    traces = np.zeros(len(source_m), [*fields, ("samples", f">{shape.samples}f4")])
    traces["record"] = np.arange(len(source_m)) // shape.receivers + 1
    traces["scalar"], traces["sampling"] = -1000, (shape.samples, 8000)
    traces["source"], traces["receiver"] = 1000 * source_m, 1000 * receiver_m
    offset_m = np.hypot(*(receiver_m - source_m).T)[:, None].astype(np.float32)
    time_s = 0.008 * np.arange(shape.samples, dtype=np.float32) - 0.15
    values = 1e-5 * np.random.default_rng(0).standard_normal(traces["samples"].shape, np.float32)
    for path_m, strength in [(offset_m + 40, 1.0), (np.hypot(offset_m, depth_m / 2), 0.1)]:
        phase = (np.pi * 5 * (time_s - path_m.astype(np.float32) / SPEED_M_S)) ** 2
        values += strength * 100 / path_m * (1 - 2 * phase) * np.exp(-np.minimum(phase, 50))
    traces["samples"] = values
    header = np.zeros(1800, ">u2")
    header[[1608, 1610, 1612]] = 8000, shape.samples, 5
    (folder / "shots.sgy").write_bytes(header.tobytes() + traces.tobytes())
    (folder / "job.toml").write_text(
        f"velocity = {{ file = 'velocity.npy', spacing = {[shape.cell_m] * len(shape.cells)} }}\n"
        "shots.files = ['shots.sgy']\nwavelet = { ricker_hz = 5, delay_s = 0.15 }\n"
    )


def least_limit_and_peak(command: list[str], out: Path) -> tuple[float, float]:
    """Raises the limit to what each refusal asks for, until the job runs."""
    limit = 1e6
    while True:
        limited = [*command, "--memory", f"{limit:.0f}B"]
        done = subprocess.run(limited, capture_output=True, text=True, check=False)
        if done.returncode == 0:
            return limit, json.loads((out / "report.json").read_text())["peak_memory_bytes"]
        needed = re.search(r"needs ([\d.]+) (\wB) of memory", done.stderr)
        if not needed or float(needed[1]) * UNITS[needed[2]] <= limit:
            sys.exit(f"{' '.join(limited)}\n{done.stderr}")
        limit = float(needed[1]) * UNITS[needed[2]]


def main() -> None:
    echolith, *words = sys.argv[1:]
    shares = []
    for name, shape in SHAPES.items():
        named = {f"{name}: {job}, {ranks} rank(s)": (job, ranks) for job, ranks in CASES[name]}
        chosen = [title for title in named if any(word in title for word in words or [""])]
        with tempfile.TemporaryDirectory() as folder:
            if chosen:
                write_job(Path(folder), shape)
            for number, title in enumerate(chosen):
                (job, ranks), out = named[title], Path(folder) / f"out{number}"
                verb, *keys = f"{job} {shape.keys} output.dir={out}".split()
                command = [echolith, verb, f"{folder}/job.toml", *(f"--set={it}" for it in keys)]
                command += ["--device=cpu", *[f"--ranks={ranks}"] * (ranks > 1)]
                limit, peak = least_limit_and_peak(command, out)
                shares.append(peak / limit)
                print(f"{peak / limit:4.0%} of {limit / 1e6:6.1f} MB  {title}", flush=True)
    print(f"{len(shares)} jobs took {min(shares):.0%} to {max(shares):.0%} of their limits")
    sys.exit(max(shares) > 1)


if __name__ == "__main__":
    main()
