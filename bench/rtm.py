"""The propagator and whole migrations beside Devito, on the same threads in the same run.

    python bench/rtm.py --marmousi FOLDER [kernel marmousi salt scaling storage host]

Needs bench/requirements.txt, a C compiler and `cargo build --release`. FOLDER holds the Marmousi
job; without it, the cases that need it are left out. The programs take turns, and every figure is
a median. Ends with the table of docs/performance.md, and fails if a figure misses its target.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import numpy as np
import segyio

from rtm_jobs import ECHOLITH, correlation, read_image, salt_job

HERE = Path(__file__).resolve().parent
SALT_SHAPE = (160, 160, 120)
# Additions and multiply-adds for a cell away from the absorbing layers, by dimensions.
OPERATIONS = {2: 19, 3: 27}
HAS_AVX512 = "avx512f" in Path("/proc/cpuinfo").read_text()


@dataclass
class Bench:
    work: Path
    marmousi: Path | None
    threads: int
    runs: int
    missed: list[str] = field(default_factory=list)
    table: list[str] = field(default_factory=list)

    def output(self, *command: object) -> str:
        threading = {"DEVITO_LANGUAGE": "openmp", "OMP_NUM_THREADS": str(self.threads)}
        words = [str(word) for word in command]
        done = subprocess.run(words, env=os.environ | threading, capture_output=True, text=True)
        if done.returncode != 0:
            sys.exit(f"{' '.join(words)} failed:\n{done.stderr}")
        return done.stdout

    def figure(self, key: str, *command: object) -> float:
        return float(json.loads(self.output(*command).splitlines()[-1])[key])

    def devito(self, key: str, *arguments: object) -> float:
        return self.figure(key, sys.executable, HERE / "devito_peer.py", *arguments)

    def kernel(self, shape: str, steps: int, *flags: str) -> float:
        """Gpts/s."""
        job = ["--shape", shape, "--steps", steps, "--threads", self.threads, "--device", "cpu"]
        return self.figure("gpts_per_s", ECHOLITH, "bench", "kernel", *job, "--json", *flags)

    def migrate(self, job: Path, *flags: str, threads: int | None = None) -> float:
        """The seconds of the whole process."""
        where = ["--set", f"output.dir={self.work / 'out'}", "--restart", "--device", "cpu"]
        start = time.perf_counter()
        self.output(ECHOLITH, "migrate", job, *where, "--threads", threads or self.threads, *flags)
        return time.perf_counter() - start

    def report(self) -> dict:
        return dict(json.loads((self.work / "out" / "report.json").read_text()))

    def peak_mb(self) -> float:
        return float(self.report()["peak_memory_bytes"]) / 1e6

    def medians(self, *contenders: Callable[[], float]) -> list[float]:
        rounds = [[contender() for contender in contenders] for _ in range(self.runs)]
        return [median(column) for column in zip(*rounds, strict=True)]

    def judge(self, what: str, value: float, least: float = 0, most: float = np.inf) -> None:
        verdict = "" if least <= value <= most else "  MISSED"
        print(f"{what}: {value:.4g}{verdict}", flush=True)
        if verdict:
            self.missed.append(what)


def kernel(bench: Bench) -> None:
    limits = bench.work / "machine_limits"
    options = ["-O2", "-march=native", "-fopenmp"]
    bench.output("cc", *options, HERE / "machine_limits.c", "-o", limits)
    operations, bandwidth = bench.medians(
        lambda: bench.figure("operations_per_s", limits),
        lambda: bench.figure("bytes_per_s", limits),
    )
    print(f"machine: {operations / 1e9:.0f} G operations/s, {bandwidth / 1e9:.1f} GB/s")

    def compare(shape: str, steps: int, target: float) -> None:
        has_avx2 = "avx2" in Path("/proc/cpuinfo").read_text()
        narrow = ["--instructions", "avx2" if has_avx2 else "portable"]
        ours, narrower, theirs = bench.medians(
            lambda: bench.kernel(shape, steps),
            lambda: bench.kernel(shape, steps, *narrow),
            lambda: bench.devito("gpts_per_s", "kernel", shape, "--steps", steps),
        )
        arithmetic = ours * 1e9 * OPERATIONS[shape.count(",") + 1] / operations
        print(f"{shape}: {ours:.2f} Gpts/s, {narrower:.2f} with {narrow[1]}, Devito {theirs:.2f}")
        print(f"  {arithmetic:.0%} of arithmetic, {ours * 16e9 / bandwidth:.0%} of streaming")
        bench.judge(f"{shape} times Devito", ours / theirs, least=target)
        rates = f"{ours:.2f} Gpts/s | {theirs:.2f} Gpts/s"
        bench.table.append(f"| The kernel alone, {shape} | {rates} | {ours / theirs:.1f} | |")

    compare("400,400,400", 60, 2.5 if HAS_AVX512 else 2)
    compare("2400,800", 600, 4.5 if HAS_AVX512 else 3.5)


def against_devito(bench: Bench, name: str, job: Path, depth_step_m: float) -> None:
    reference = bench.work / f"{name}-devito.npy"
    ours, theirs = bench.medians(
        lambda: bench.migrate(job), lambda: bench.devito("seconds", "rtm", job, reference)
    )
    print(f"{name}: {ours:.2f} s in {bench.peak_mb():.0f} MB, Devito {theirs:.1f} s")
    bench.judge(f"{name} times Devito", theirs / ours, least=35 if HAS_AVX512 else 25)
    expected = np.load(reference)
    likeness = correlation(read_image(bench.work / "out", expected.shape), expected, depth_step_m)
    bench.judge(f"{name} correlation", likeness, least=0.98)
    times = f"{ours:.2f} s, {bench.peak_mb():.0f} MB | {theirs:.0f} s"
    bench.table.append(f"| {name} | {times} | {theirs / ours:.1f} | {likeness:.4f} |")


def marmousi(bench: Bench) -> None:
    if bench.marmousi:
        against_devito(bench, "marmousi", bench.marmousi / "job.toml", 12.0)


def salt(bench: Bench) -> None:
    against_devito(bench, "salt", salt_job(bench.work / "salt", SALT_SHAPE, 20.0, 2.0), 20.0)


def scaling(bench: Bench) -> None:
    jobs = {"salt": salt_job(bench.work / "salt", SALT_SHAPE, 20.0, 2.0)}
    if bench.marmousi:
        jobs["marmousi"] = bench.marmousi / "job.toml"

    def two_against_one(name: str, job: Path) -> None:
        one, two = bench.medians(
            lambda: bench.migrate(job, threads=1), lambda: bench.migrate(job, threads=2)
        )
        bench.judge(f"{name} on two threads, times one", one / two, least=1.8)

    for name, job in jobs.items():
        two_against_one(name, job)
    if not bench.marmousi:
        return
    for copy in range(10):
        path = shutil.copyfile(bench.marmousi / "shots.sgy", bench.work / f"copy{copy}.sgy")
        with segyio.open(path, "r+", ignore_geometry=True) as file:
            for header in file.header:
                header[segyio.TraceField.FieldRecord] += 1000 * copy
    few_s, few_mb = bench.medians(lambda: bench.migrate(jobs["marmousi"]), bench.peak_mb)
    tenfold = ["--set", f"shots.files=['{bench.work}/copy*.sgy']"]
    many_s = bench.migrate(jobs["marmousi"], *tenfold)
    bench.judge("ten times the shots, time", many_s / few_s, most=11)
    bench.judge("ten times the shots, memory", bench.peak_mb() / few_mb, most=1.1)


def storage(bench: Bench) -> None:
    job = salt_job(bench.work / "salt", SALT_SHAPE, 20.0, 2.0)
    free_s, tight_s, tight_mb = bench.medians(
        lambda: bench.migrate(job), lambda: bench.migrate(job, "--memory", "300MB"), bench.peak_mb
    )
    bench.judge("salt in 300 MB, peak MB", tight_mb, most=300)
    bench.judge("salt in 300 MB, time against memory to spare", tight_s / free_s, most=1.6)
    for raw in ("true", "false"):
        images = []
        for kind in ("memory", "compressed", "boundary", "disk"):
            choice = ["--set", f"migrate.raw={raw}", "--set", f"migrate.storage={kind}"]
            seconds = bench.migrate(job, *choice)
            images.append(read_image(bench.work / "out", SALT_SHAPE))
            error = float(np.linalg.norm(images[-1] - images[0]) / np.linalg.norm(images[0]))
            what = f"raw = {raw}, {kind}: {seconds:.1f} s, {bench.peak_mb():.0f} MB, error"
            bench.judge(what, error, most=0.01)


def host(bench: Bench) -> None:
    """The phases of a production shot, of which all but stepping stay on a GPU's host. One run."""
    job = salt_job(bench.work / "host", (321, 321, 161), 25.0, 5.0, 3.0, 8.0, receivers=100)
    seconds = bench.migrate(job, "--set", "migrate.raw=false")
    print(f"8 x 8 x 4 km at 8 Hz: {seconds:.0f} s in {bench.peak_mb():.0f} MB")
    profile = bench.report()["profile"]
    for phase, times in profile["phases"].items():
        print(f"  {phase}: " + ", ".join(f"{value:.2f} {kind}" for kind, value in times.items()))
    others = (times for phase, times in profile["phases"].items() if phase != "stepping")
    bench.judge("core-seconds besides stepping", sum(it["core_seconds"] for it in others), most=4)
    if bench.threads > 1:
        bench.judge("serial share", profile["serial_share"], most=0.01)


def main(arguments: Sequence[str]) -> None:
    cases = {case.__name__: case for case in (kernel, marmousi, salt, scaling, storage, host)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases), help=", ".join(cases))
    parser.add_argument("--marmousi", type=Path)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder in which jobs and images stay")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as temporary:
        work = (options.keep or Path(temporary)).resolve()
        work.mkdir(exist_ok=True)
        bench = Bench(work, options.marmousi, options.threads, options.runs)
        for name in options.cases:
            cases[name](bench)
    if bench.table:
        print("\n| Case | echolith | Devito | Ratio | Correlation |\n" + "| --- " * 5 + "|")
        print("\n".join(bench.table))
    sys.exit(f"missed: {'; '.join(bench.missed)}" if bench.missed else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
