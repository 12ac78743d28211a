"""Measures what docs/performance.md quotes.

    python bench/planning.py machine       predicted against measured, for jobs on this machine
    python bench/planning.py testbeds      the probe, and flat and tree runs, on three testbeds
    python bench/planning.py collectives   each algorithm against the chosen one and MPI's own
    python bench/planning.py tuned         MPI_Reduce with each of Open MPI's algorithms
    python bench/planning.py scale         how long the largest plan takes
    python bench/planning.py shared        the memory of a host whose ranks share a large velocity

Build first with `cargo build --release`. All but `scale` need Open MPI 4, and those on the testbed
what that needs. Names after the command choose among its jobs or testbeds.
"""

import argparse
import json
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
import tomllib

PROJECT = Path(__file__).resolve().parent.parent
TESTBED = str(PROJECT / "scripts/testbed/testbed")
BYTES_PER_MBIT = 125_000


@dataclass
class Survey:
    """Dipping layers around a fast body. Records that need not fit it are modelled cheaply."""

    shape: tuple[int, ...]
    cell_m: float
    ricker_hz: float
    stations: str
    record_s: float
    aperture_m: float
    recorded_share: float = 0.5

    def write(self, echolith: str, folder: Path) -> None:
        if (folder / "job.toml").exists():
            return
        folder.mkdir(parents=True, exist_ok=True)
        axes = np.ix_(*(np.linspace(0, 1, n) for n in self.shape))
        x, z = axes[0], axes[-1]
        layers = (1600 + 1800 * z) * (1 + 0.05 * np.sign(np.sin(38 * (z + 0.08 * x))))
        body = sum(((axis - 0.55) / 0.25) ** 2 for axis in axes) < 1
        np.save(folder / "v.npy", np.where(body, 4200, layers).astype("f4"))
        common = (
            f'velocity = {{ file = "v.npy", spacing = {[self.cell_m] * len(self.shape)} }}\n'
            f"wavelet.ricker_hz = {self.ricker_hz}\npropagation.aperture_m = {self.aperture_m}\n"
        )
        survey = f"[survey]\n{self.stations}\nrecord_s = {self.record_s}\ninterval_s = 0.004\n"
        (folder / "model.toml").write_text(common + survey)
        cheaply = [
            f"--set=wavelet.ricker_hz={self.recorded_share * self.ricker_hz}",
            "--set=output.dir=data",
        ]
        run(folder, echolith, "model", "model.toml", *cheaply)
        (folder / "job.toml").write_text(common + 'shots.files = ["data/shots.sgy"]\n')


SURVEYS = {
    "line": Survey(
        (1200, 300),
        10,
        14,
        "sources = { first = [3000, 10], step = 300, count = 30 }\n"
        "receivers = { first = [-3000, 10], step = 25, count = 120 }\nmoving = true",
        3.5,
        1500,
    ),
    "low band": Survey(
        (600, 150),
        20,
        6,
        "sources = { first = [3000, 20], step = 600, count = 15 }\n"
        "receivers = { first = [-3000, 20], step = 25, count = 120 }\nmoving = true",
        3.5,
        1500,
        recorded_share=1,
    ),
    "cube": Survey(
        (161, 141, 101),
        20,
        6,
        "sources = { first = [700, 800, 20], step = [900, 1200], count = [3, 2] }\n"
        "receivers = { first = [0, 0, 20], step = [100, 100], count = [33, 29] }",
        2.2,
        1000,
    ),
    "strip": Survey(
        (1600, 250),
        10,
        10,
        "sources = { first = [1500, 10], step = 130, count = 100 }\n"
        "receivers = { first = [-1000, 10], step = 50, count = 41 }\nmoving = true",
        2.0,
        500,
    ),
}
DEPTH = "--set=migrate.method=kirchhoff-depth"
LEAST_SQUARES = ["--set=migrate.method=lsrtm", "--set=migrate.iterations=3"]
SMOOTHED = "--set=velocity.smooth_m=150"
JOBS = {
    "2-D RTM": ("line", "migrate", []),
    "2-D modelling": ("line", "model", []),
    "2-D Kirchhoff": ("line", "migrate", [DEPTH, "--set=output.spacing=[5,2.5]"]),
    "2-D inversion": ("low band", "invert", [SMOOTHED, "--set=invert.iterations=5"]),
    "2-D least squares": ("strip", "migrate", [*LEAST_SQUARES, "--set=trial.every=4"]),
    "2-D RTM, three ranks": ("line", "migrate", ["--ranks=3"]),
    "3-D RTM": ("cube", "migrate", []),
    "3-D RTM in 250 MB": ("cube", "migrate", ["--memory=250MB", "--set=trial.every=3"]),
    "3-D modelling": ("cube", "model", []),
    "3-D Kirchhoff": ("cube", "migrate", [DEPTH]),
}
# Each has the testbed's verb, hosts, and two rates in Mbit/s.
TESTBEDS = {
    "even": ("run", 4, 100, 100),
    "slow first host": ("run", 5, 400, 60),
    "two racks": ("racks", 4, 400, 40),
}
COLLECTING = {
    "flat": ["collect=flat"],
    "flat, rank 0 only collects": ["collect=flat", "relays=[0]"],
    "tree": [],
}
FOR_COLLECTIVES = {"testbed": ("run", 5, 1000, 1000), "one host": None}
ONE_HOST_RANKS = 4
SIZES = "16B,256B,4KiB,32KiB,64KiB,256KiB,1MiB,8MiB,64MiB"
RUNS = 3

Testbed = tuple[str, int, int, int]


def run(folder: Path, *command: str) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    return done.stdout


def launch(echolith: str, testbed: Testbed | None, *command: str) -> list[str]:
    if testbed is None:
        return [echolith, *command, f"--ranks={ONE_HOST_RANKS}"]
    verb, hosts, *rates = testbed
    inside = [echolith, *command, f"--ranks={hosts}"]
    return [TESTBED, verb, str(hosts), *(f"{rate}mbit" for rate in rates), *inside]


def compare(name: str, folder: Path, planning: list[str], running: list[str]) -> None:
    started = time.monotonic()
    plan = json.loads(run(folder, *planning, "--json"))
    planning_s = time.monotonic() - started
    run(folder, *running, "--restart", "--force")
    report = json.loads((folder / "out/report.json").read_text())
    cells = [name]
    for key, unit, scale in [("seconds", "s", 1), ("peak_memory_bytes", "MB", 1e6)]:
        predicted, measured = plan[key] / scale, report[key] / scale
        cells += [f"{predicted:.1f} / {measured:.1f} {unit}", f"{predicted / measured - 1:+.0%}"]
    print("|", " | ".join([*cells, plan["bottleneck"], f"{planning_s:.1f} s"]), "|", flush=True)


COMPARED = "| Job | Time | Error | Memory | Error | Bottleneck | Planning took |"


def machine(echolith: str, root: Path, names: list[str]) -> None:
    print(COMPARED)
    for name in names or JOBS:
        survey, command, flags = JOBS[name]
        SURVEYS[survey].write(echolith, root / survey)
        job = ["model.toml" if command == "model" else "job.toml", *flags]
        planning = [echolith, "plan", f"--for={command}", *job]
        compare(name, root / survey, planning, [echolith, command, *job])


def testbeds(echolith: str, root: Path, names: list[str]) -> None:
    folder = root / "strip"
    SURVEYS["strip"].write(echolith, folder)
    print(COMPARED)
    for name in names or TESTBEDS:
        testbed, started = TESTBEDS[name], time.monotonic()
        run(folder, *launch(echolith, testbed, "probe", "--out=cluster.toml"))
        cluster = tomllib.loads((folder / "cluster.toml").read_text())
        links = [host["link_bytes_per_s"] / BYTES_PER_MBIT for host in cluster["host"]]
        uplinks = [it.get("uplink_bytes_per_s", np.inf) / BYTES_PER_MBIT for it in cluster["group"]]
        print(
            f"{name} {testbed}: probed in {time.monotonic() - started:.0f} s; "
            f"links {np.round(links, 1)} and uplinks {np.round(uplinks, 1)} Mbit/s; "
            f"groups {[group['hosts'] for group in cluster['group']]}"
        )
        for collect, settings in COLLECTING.items():
            job = ["job.toml", "--threads=1", "--set=cluster.file=cluster.toml"]
            job += [f"--set=cluster.{setting}" for setting in settings]
            running = launch(echolith, testbed, "migrate", *job)
            compare(f"{name}, {collect}", folder, [echolith, "plan", *job], running)


def contests(echolith: str, folder: Path, name: str, *flags: str) -> list[dict[str, Any]]:
    command = launch(echolith, FOR_COLLECTIVES[name], "bench", "collectives", "--json", *flags)
    # Ranks outnumber the cores, so MPI's own calls would otherwise spin in each other's way.
    command = ["env", "OMPI_MCA_mpi_yield_when_idle=1", *command]
    found: list[dict[str, Any]] = json.loads(run(folder, *command))
    return found


def collectives(echolith: str, folder: Path, names: list[str]) -> None:
    for name in names or FOR_COLLECTIVES:
        print(f"{name}\n| Operation | Bytes | Chosen | ms | Flat | MPI's own | Over the best |")
        runs = [contests(echolith, folder, name, f"--sizes={SIZES}") for _ in range(RUNS)]
        for same in zip(*runs, strict=True):
            chosen = [contest["algorithms"][0] for contest in same]
            flat_s = [
                min(it["seconds"] for it in contest["algorithms"] if it["name"].startswith("flat"))
                for contest in same
            ]
            library_s = [contest["library_s"] or np.nan for contest in same]
            times_s = [[it["seconds"] for it in chosen], flat_s, library_s]
            cells = [
                same[0]["operation"],
                f"{same[0]['bytes']:,}",
                mode(it["name"] for it in chosen),
            ]
            cells += [f"{1e3 * np.median(seconds):.3f}" for seconds in times_s]
            cells += [" ".join(f"{contest['chosen_over_best']:.2f}" for contest in same)]
            print("|", " | ".join(cells), "|", flush=True)


def tuned(echolith: str, folder: Path, names: list[str]) -> None:
    choices = {"linear": (1, 0), "pipeline": (3, 32), "pipeline ": (3, 512), "binary": (4, 32)}
    choices |= {"binomial": (5, 512), "Rabenseifner": (7, 0)}
    for name in names or FOR_COLLECTIVES:
        for algorithm, (number, segment_kib) in choices.items():
            options = (
                f"--mca coll_tuned_use_dynamic_rules 1 --mca coll_tuned_reduce_algorithm {number} "
                f"--mca coll_tuned_reduce_algorithm_segmentsize {segment_kib << 10}"
            )
            flags = ["--library-only", "--operations=reduce", "--sizes=64MiB"]
            (contest,) = contests(echolith, folder, name, *flags, f"--launcher-args={options}")
            milliseconds = 1e3 * contest["library_s"]
            print(f"| {name} | {algorithm.strip()}, {segment_kib} KiB | {milliseconds:.1f} ms |")


def scale(echolith: str, folder: Path, _: list[str]) -> None:
    example = PROJECT / "examples/production"
    command = [echolith, "plan", str(example / "large-survey.toml"), "--nodes=1001"]
    command += [f"--cluster={example / 'old-network.toml'}", f"--set=output.dir={folder}"]
    for collect in ["flat", "auto"]:
        started = time.monotonic()
        run(folder, *command, f"--set=cluster.collect={collect}")
        print(f"{collect}: {time.monotonic() - started:.1f} s")


def shared(echolith: str, folder: Path, _: list[str]) -> None:
    """Shots with small apertures, so that the velocity is most of the memory."""
    np.full((400, 400, 400), 2000, "f4").tofile(folder / "large.bin")
    (folder / "large.toml").write_text(
        'velocity = { file = "large.bin", shape = [400, 400, 400], spacing = [20, 20, 2] }\n'
        "wavelet.ricker_hz = 5\npropagation.aperture_m = 200\n[survey]\n"
        "sources = { first = [500, 500, 20], step = [300, 300], count = [12, 12] }\n"
        "receivers = { first = [0, 0, 20], step = [50, 50], count = [2, 2] }\n"
        "moving = true\nrecord_s = 0.6\ninterval_s = 0.004\n"
    )
    for ranks in [1, 2, 4]:
        command = [echolith, "model", "large.toml", "--restart", "--force", f"--ranks={ranks}"]
        job = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        most_kib = 0
        while job.poll() is None:
            most_kib = max(most_kib, proportional_kib(job.pid))
            time.sleep(0.05)
        if job.returncode != 0:
            raise SystemExit(f"{command} failed")
        print(f"{ranks} rank(s): {most_kib * 1024 / 1e6:.0f} MB in all")


def proportional_kib(pid: int) -> int:
    """Of a process and all below it, with each shared page divided among those that map it."""
    process = Path(f"/proc/{pid}")
    try:
        own = re.findall(r"^Pss: *(\d+)", (process / "smaps_rollup").read_text(), re.MULTILINE)
        children = " ".join(it.read_text() for it in process.glob("task/*/children")).split()
    except OSError:
        return 0
    return sum(map(int, own)) + sum(proportional_kib(int(child)) for child in children)


def main() -> None:
    commands = {it.__name__: it for it in [machine, testbeds, collectives, tuned, scale, shared]}
    parser = argparse.ArgumentParser(description="Benchmarks of the probe and the planner")
    parser.add_argument("what", choices=commands)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--echolith", type=Path, default=PROJECT / "target/release/echolith")
    parser.add_argument("--folder", type=Path, help="keeps the surveys for the next time")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (arguments.folder or Path(temporary)).resolve()
        folder.mkdir(exist_ok=True)
        commands[arguments.what](str(arguments.echolith.resolve()), folder, arguments.names)


if __name__ == "__main__":
    main()
