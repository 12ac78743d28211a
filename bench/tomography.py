"""Velocity building: tomography on synthetic and field shots, and the cost of gathers.

    python bench/tomography.py --modeller fd.c --data FOLDER [CASE ...]

Needs bench/requirements.txt, a C compiler and `cargo build --release`. The modeller is a C file
with the function that tomography_jobs.py calls. FOLDER holds east_texas/, viking/ and marmousi/.
Prints a line for each figure, and fails if any misses its target.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import segyio

from inversion import Run, run
from rtm import Bench
from tomography_jobs import SLOW, folds, lens, sparse, steps, streamer, thin_beds

Options = argparse.Namespace


def lenses(bench: Bench, options: Options) -> None:
    for make in (streamer, steps, folds, sparse):
        earth = make()
        done = run(bench, "tomo", earth.write(bench.work / make.__name__, options.modeller), "out")
        report, found = done.report(), done.volume()
        what = (
            f"{make.__name__}, {len(report['iterations']) - 1} iterations in "
            f"{report['seconds']:.1f} s, from {earth.error(earth.start()):.4f} to"
        )
        bench.judge(what, earth.error(found), most=0.02)


def cube(bench: Bench, _: Options) -> None:
    """A lens among dipping beds in 3-D, with shots that echolith models."""
    folder, cell_m = bench.work / "cube", 20.0
    x, y, z = np.meshgrid(*(np.arange(n) * cell_m for n in (121, 91, 56)), indexing="ij")
    trend = 2000 + 0.5 * z
    body = lens(x, z, (1200, 420), (400, 160)) * np.exp(-(((y - 900) / 400) ** 2))
    level_m = z - 0.06 * (x - 1200) + 0.04 * (y - 900)
    true = trend * (1 + 0.1 * body) * thin_beds(level_m / 1.5, range(180, 680, 120))
    folder.mkdir(exist_ok=True)
    for name, values in (("true", true), ("start", SLOW * trend)):
        np.save(folder / f"{name}.npy", values.astype("f4"))
    common = f"velocity.spacing = {[cell_m] * 3}\n"
    (folder / "model.toml").write_text(
        f'{common}velocity.file = "true.npy"\nwavelet.ricker_hz = 12\n[survey]\n'
        "sources = { first = [200, 150, 20], step = [250, 250], count = [9, 7] }\n"
        "receivers = { first = [0, 0, 20], step = [60, 60], count = [41, 31] }\n"
        "record_s = 1.4\ninterval_s = 0.008\n"
    )
    if not (folder / "shots/shots.sgy").exists():
        run(bench, "model", folder / "model.toml", "shots")
    (folder / "job.toml").write_text(
        f'{common}velocity.file = "start.npy"\nshots.files = ["shots/shots.sgy"]\n'
        "output.spacing = [60, 60, 20]\n"
    )
    done = run(bench, "tomo", folder / "job.toml", "out")
    before, after = (
        float(np.sqrt(np.mean((it / true - 1)[25:-25, 20:-20, :48] ** 2)))
        for it in (SLOW * trend, done.volume().reshape(true.shape))
    )
    bench.judge(f"cube in {done.report()['seconds']:.0f} s, from {before:.4f} to", after, most=0.02)


def rms_velocity(column: np.ndarray, step_m: float, times_s: np.ndarray) -> np.ndarray:
    ends_s = np.cumsum(2 * step_m / column)
    return np.asarray(np.sqrt(np.interp(times_s, ends_s, np.cumsum(2 * step_m * column)) / times_s))


def from_shots(bench: Bench, name: str, shots: str) -> tuple[Path, Run]:
    job = bench.work / name / "job.toml"
    job.parent.mkdir(exist_ok=True)
    job.write_text(f"[shots]\n{shots}\n")
    return job, run(bench, "tomo", job, "out")


def judge_rms(
    bench: Bench, name: str, done: Run, known: np.ndarray, share: float, most: float
) -> None:
    """`known` has rows of time and RMS velocity. The column is a `share` of the way along."""
    with segyio.open(done.folder / "velocity.sgy", ignore_geometry=True) as file:
        column, step_m = file.trace[int(share * file.tracecount)], segyio.tools.dt(file) / 1e3
    errors = rms_velocity(column, step_m, known[:, 0]) / known[:, 1] - 1
    bench.judge(f"{name}, off by {np.round(errors, 3)}; the worst", np.abs(errors).max(), most=most)


def east_texas(bench: Bench, options: Options) -> None:
    data = options.data.resolve() / "east_texas"
    job, done = from_shots(bench, "east_texas", f'files = ["{data}/shots.sgy"]')
    picks = np.loadtxt(data / "vrms.tsv", skiprows=1)
    times_s = np.linspace(1, 2.39, 8)
    judge_rms(bench, "East Texas", done, np.c_[times_s, np.interp(times_s, *picks.T)], 0.5, 0.05)

    def semblance(*velocity: str) -> float:
        gathers = "migrate.method=kirchhoff-depth", f"gathers.at_m={list(range(300, 1900, 100))}"
        report = run(bench, "migrate", job, "gathers", *gathers, *velocity).report()
        return float(report["gathers"]["semblance"])

    np.save(job.parent / "faster.npy", 1.07 * np.load(data / "vp.npy"))
    placed = "velocity.spacing=[20, 10]", "velocity.origin=[-200, -100]"
    shipped = semblance("velocity.file=faster.npy", *placed)
    built = semblance("velocity.file=out/velocity.sgy")
    bench.judge(
        f"  semblance, against {shipped:.4f} of the shipped one times 1.07", built, least=shipped
    )
    run(bench, "invert", job, "inverted", "velocity.file=out/velocity.sgy")
    bench.judge(
        "  after an inversion", semblance("velocity.file=inverted/velocity.sgy"), least=built
    )


def viking(bench: Bench, options: Options) -> None:
    data = options.data.resolve() / "viking"
    _, done = from_shots(
        bench, "viking", f'files = ["{data}/viking_small.segy"]\nlength_unit = "m"'
    )
    times_s = np.linspace(1, 2.2, 7)
    known = np.c_[times_s, rms_velocity(np.load(data / "vp.npy")[0], 6.25, times_s)]
    judge_rms(bench, "Viking", done, known, 0.7, 0.1)


def gathers(bench: Bench, options: Options) -> None:
    job = options.data.resolve() / "marmousi" / "job.toml"

    def seconds(*settings: str) -> float:
        return bench.migrate(job, *(f"--set={it}" for it in ("migrate.raw=false", *settings)))

    places = f"gathers.at_m={list(range(1000, 8300, 800))}"
    plain_s, angles_s, offsets_s = bench.medians(
        seconds,
        lambda: seconds(places, "gathers.angles_deg=[0, 50, 2]"),
        lambda: seconds(places, "gathers.offsets_m=[200, 3000, 400]"),
    )
    bench.judge(f"ten angle gathers, times an RTM of {plain_s:.2f} s", angles_s / plain_s, most=1.3)
    print(f"gathers of eight offsets: {offsets_s / plain_s:.1f} times")


def main(arguments: Sequence[str]) -> None:
    cases = {case.__name__: case for case in (lenses, cube, east_texas, viking, gathers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases), help=", ".join(cases))
    parser.add_argument("--modeller", type=Path, required=True)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--keep", type=Path, help="a folder in which jobs and results stay")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as temporary:
        work = (options.keep or Path(temporary)).resolve()
        work.mkdir(exist_ok=True)
        bench = Bench(work, None, options.threads, 3)
        for name in options.cases:
            cases[name](bench, options)
    sys.exit(f"missed: {'; '.join(bench.missed)}" if bench.missed else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
