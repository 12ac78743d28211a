"""Inversions and least-squares migrations of shots that Devito modelled.

    python bench/inversion.py --data FOLDER [CASE ...]

Needs bench/requirements.txt, a C compiler, Open MPI and `cargo build --release`. FOLDER holds
marmousi/, marmousi2/ and bp_gas/. Prints a line for each figure, and fails if any misses its
target.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter

from inversion_jobs import Line, bp_gas, lenses, marmousi2, read_traces, rewrite, spoil
from rtm import Bench
from rtm_jobs import ECHOLITH


@dataclass
class Run:
    """What a command left in its output folder."""

    folder: Path

    def report(self) -> Any:
        return json.loads((self.folder / "report.json").read_text())

    def volume(self, name: str = "velocity") -> np.ndarray:
        return read_traces(self.folder / f"{name}.sgy")


def command(verb: str, job: Path, name: str, *settings: str) -> list[str]:
    words = [word for setting in (f"output.dir={name}", *settings) for word in ("--set", setting)]
    return [str(ECHOLITH), verb, str(job), "--restart", "--device", "cpu", *words]


def run(bench: Bench, verb: str, job: Path, name: str, *settings: str) -> Run:
    bench.output(*command(verb, job, name, *settings), "--threads", bench.threads)
    return Run(job.parent / name)


def distance(velocity: np.ndarray, other: np.ndarray) -> float:
    return float(np.linalg.norm(velocity - other) / np.linalg.norm(other))


def judge_error(bench: Bench, name: str, line: Line, done: Run, most: float) -> None:
    before, after = (distance(velocity, line.true) for velocity in (line.start, done.volume()))
    what = f"{name}, the model's error from {before:.4f} to {after:.4f}, share left"
    bench.judge(what, after / before, most=most)
    bench.judge("  of the lit part", lit_share_left(line, done), most=0.6)


def lit_share_left(line: Line, done: Run) -> float:
    """Without the outer tenths of the line, and about the deepest quarter."""
    width, depth = line.true.shape
    lit = np.s_[width // 10 : -(width // 10), : int(0.72 * depth)]
    before, after = (distance(it[lit], line.true[lit]) for it in (line.start, done.volume()))
    return after / before


def judge_misfits(bench: Bench, name: str, job: Path, done: Run, *settings: str) -> None:
    """The true model's misfit is the part that no velocity should explain."""
    for stage in done.report()["stages"]:
        band_hz, misfits = stage["band_hz"], stage["misfits"]
        alone = [f"invert.bands_hz=[{band_hz}]", "invert.iterations=1", *settings]
        start, true = (
            run(bench, "invert", job, "probe", *alone, f"velocity.file={model}.npy").report()
            for model in ("start", "true")
        )
        at_start, at_true = (it["stages"][0]["misfits"][0] for it in (start, true))
        print(f"{name}, {band_hz} Hz: start model {at_start:.3g}, true model {at_true:.3g}")
        what = f"  the stage's misfit from {misfits[0]:.3g} to {misfits[-1]:.3g}, share left"
        bench.judge(what, misfits[-1] / misfits[0], most=0.1)
        bench.judge("  as a share of the start model's", misfits[-1] / at_start, most=0.1)


def marmousi(bench: Bench, data: Path) -> None:
    line = marmousi2(data / "marmousi2")
    job = line.write(bench.work / "marmousi")
    done = run(bench, "invert", job, "plain")
    report = done.report()
    megabytes = report["peak_memory_bytes"] / 1e6
    what = f"marmousi, {report['gradients']} gradients in {megabytes:.0f} MB, seconds"
    bench.judge(what, report["seconds"], most=600)
    judge_error(bench, "marmousi", line, done, most=0.75)
    judge_misfits(bench, "marmousi", job, done)


def own_shots(bench: Bench, job: Path) -> str:
    """The setting for shots that echolith modelled, whose edges do not echo as Devito's do."""
    run(bench, "model", job, "own", "velocity.file=true.npy")
    return "shots.files=['own/shots.sgy']"


def clean(bench: Bench, data: Path) -> None:
    line = marmousi2(data / "marmousi2")
    job = line.write(bench.work / "marmousi")
    shots = own_shots(bench, job)
    done = run(bench, "invert", job, "clean", shots)
    judge_error(bench, "own shots", line, done, most=0.75)
    judge_misfits(bench, "own shots", job, done, shots)


def transport(bench: Bench, data: Path) -> None:
    """From a linear v(z) under the water."""
    line = marmousi2(data / "marmousi2")
    profile = np.r_[np.full(22, 1500), np.linspace(1600, 3900, 152)]
    line.start = np.broadcast_to(profile, line.true.shape)
    job = line.write(bench.work / "marmousi")
    plain = run(bench, "invert", job, "skipped")
    done = run(bench, "invert", job, "transport", "invert.misfit=transport")
    what = (
        f"transport, where least squares leaves {lit_share_left(line, plain):.2f} of the lit error"
    )
    bench.judge(what, lit_share_left(line, done), most=0.6)
    plain_s, transport_s = (median(it.report()["gradient_seconds"][:15]) for it in (plain, done))
    bench.judge("  a gradient, times one of least squares", transport_s / plain_s, most=2)


def spoiled(bench: Bench, data: Path) -> None:
    line = marmousi2(data / "marmousi2")
    job = line.write(bench.work / "marmousi")
    rewrite(job.parent / "true.sgy", job.parent / "spoiled.sgy", spoil)
    robust = ["invert.misfit=correlation", "invert.estimate_source=true"]
    done = run(bench, "invert", job, "spoiled", "shots.files=['spoiled.sgy']", *robust)
    judge_error(bench, "wrong wavelet and gains", line, done, most=1)


def descendants(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(word) for path in lists for word in path.read_text().split()]
    return children + [further for child in children for further in descendants(child)]


def ranks(bench: Bench, data: Path) -> None:
    """Rank 2 is killed a second into the second stage."""
    line = marmousi2(data / "marmousi2")
    job = line.write(bench.work / "marmousi")
    alone, together = Run(job.parent / "plain"), Run(job.parent / "ranks")
    if not (alone.folder / "report.json").exists():
        run(bench, "invert", job, "plain")
    sign = together.folder / "velocity-stage-1.sgy"
    sign.unlink(missing_ok=True)
    words = [*command("invert", job, "ranks", "cluster.timeout_s=5"), "--ranks", "3"]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while not sign.exists() and process.poll() is None:
            time.sleep(0.1)
        time.sleep(1)
        for pid in descendants(process.pid):
            if b"OMPI_COMM_WORLD_RANK=2" in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"):
                os.kill(pid, signal.SIGKILL)
    if process.returncode != 0 or not together.report()["ranks"][2]["lost"]:
        sys.exit("the job failed, or did not lose its rank")
    apart = distance(together.volume(), alone.volume())
    share = apart / distance(line.start, alone.volume())
    bench.judge(f"three ranks less one against one ({share:.2g} of the update)", apart, most=0.01)


def cost(bench: Bench, data: Path) -> None:
    """With a corner far above the wavelet, the gradient has the migration's band and grid."""
    job = marmousi2(data / "marmousi2").write(bench.work / "marmousi")

    def gradient_s(*settings: str) -> float:
        whole = ["invert.bands_hz=[100]", "invert.iterations=1"]
        done = run(bench, "invert", job, "probe", *whole, *settings)
        return float(median(done.report()["gradient_seconds"]))

    rtm_s, plain_s, robust_s = bench.medians(
        lambda: run(bench, "migrate", job, "probe").report()["seconds"],
        gradient_s,
        lambda: gradient_s("invert.misfit=correlation", "invert.estimate_source=true"),
    )
    bench.judge(f"a gradient, times an RTM of {rtm_s:.2f} s", plain_s / rtm_s, most=1.3)
    bench.judge("  with correlation and source estimation", robust_s / rtm_s, most=1.3)


def lsrtm(bench: Bench, data: Path) -> None:
    line = marmousi2(data / "marmousi2")
    job = line.write_born(bench.work / "marmousi")
    done = run(bench, "migrate", job, "lsrtm", "migrate.method=lsrtm")
    report = done.report()
    bench.judge(f"lsrtm in {report['seconds']:.0f} s, residual", report["residuals"][-1], most=0.2)
    detail = line.true - gaussian_filter(line.true, 4, mode="nearest")
    reflectivity = np.gradient(detail / line.start, axis=1)
    for name, image in (("lsrtm", done), ("rtm", run(bench, "migrate", job, "rtm"))):
        likeness = np.corrcoef(image.volume("image").ravel(), reflectivity.ravel())[0, 1]
        print(f"  {name} correlates with the true reflectivity by {likeness:.2f}")


def sharp(bench: Bench, data: Path) -> None:
    """On Marmousi's shots, which hold multiples too. Images count from 300 m down to 2,900 m."""
    job, inner = data.resolve() / "marmousi" / "job.toml", np.s_[10:-10, 25:-9]
    reflectivity = np.gradient(np.log(np.load(job.parent / "vp_true.npy")), axis=1)[inner]
    for method in ("rtm", "lsrtm"):
        folder = str(bench.work / f"sharp-{method}")
        done = run(bench, "migrate", job, folder, f"migrate.method={method}", "migrate.raw=false")
        image = done.volume("image")[inner]
        likeness = np.corrcoef(image.ravel(), reflectivity.ravel())[0, 1]
        energy = (abs(np.fft.rfft(image)) ** 2).sum(axis=0)
        wavelength_m = 1 / np.average(np.fft.rfftfreq(image.shape[1], 12.0), weights=energy)
        print(f"{method}: correlation {likeness:.2f}, mean wavelength {wavelength_m:.0f} m")


def muted(bench: Bench, data: Path) -> None:
    """Marmousi's job as it stands: no `[invert]`, and shots whose direct wave is muted."""
    job = data.resolve() / "marmousi" / "job.toml"
    true, start = (np.load(job.parent / f"vp_{name}.npy") for name in ("true", "smooth"))
    found = run(bench, "invert", job, str(bench.work / "muted")).volume()
    before, after = distance(start, true), distance(found, true)
    bench.judge(f"muted shots, the model's error from {before:.4f} to", after, most=before)


def others(bench: Bench, data: Path) -> None:
    for name, line in (("bp_gas", bp_gas(data / "bp_gas")), ("lenses", lenses())):
        job = line.write(bench.work / name)
        judge_error(bench, name, line, run(bench, "invert", job, "plain"), most=1)
        done = run(bench, "invert", job, "clean", own_shots(bench, job))
        judge_error(bench, f"{name}, own shots", line, done, most=1)


def main(arguments: Sequence[str]) -> None:
    every = (marmousi, clean, transport, spoiled, ranks, cost, lsrtm, sharp, muted, others)
    cases = {it.__name__: it for it in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases), help=", ".join(cases))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--runs", type=int, default=3, help="of each timing in `cost`")
    parser.add_argument("--keep", type=Path, help="a folder in which jobs and results stay")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as temporary:
        work = (options.keep or Path(temporary)).resolve()
        work.mkdir(exist_ok=True)
        bench = Bench(work, None, options.threads, options.runs)
        for name in options.cases:
            cases[name](bench, options.data)
    sys.exit(f"missed: {'; '.join(bench.missed)}" if bench.missed else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
