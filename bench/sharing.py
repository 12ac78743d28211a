"""Measures what docs/performance.md quotes of split shots, shared stacks and gossip.

    python bench/sharing.py split       one 3-D TTI shot over 1 to 4 ranks: image and memory
    python bench/sharing.py speed       two larger 3-D shots: two ranks beside one of two threads
    python bench/sharing.py halos       two testbed hosts behind a slow link, at each depth of halo
    python bench/sharing.py stacks      the memory of eight ranks' stacks
    python bench/sharing.py kills       200 runs of eight ranks, of which some are killed at random
    python bench/sharing.py gossip      beside L-BFGS on four ranks, and with a slow one
    python bench/sharing.py simulated   plans of all three for 1,000 ranks

Build first with `cargo build --release`. It needs Devito, Open MPI 4 and what the testbed needs.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from inversion_jobs import lenses, marmousi2, read_traces

PROJECT = Path(__file__).resolve().parent.parent
TESTBED = str(PROJECT / "scripts/testbed/testbed")
TTI = "medium = { epsilon = 0.2, delta = 0.1, tilt_deg = 25 }\npropagation.free_surface = true\n"
Report = dict[str, Any]
Watch = Callable[[subprocess.Popen[bytes]], None]


def ranks_of(run: subprocess.Popen[bytes]) -> dict[int, int]:
    """The process of each rank that descends from `run`."""
    found, waiting = {}, [run.pid]
    while waiting:
        process = Path(f"/proc/{waiting.pop()}")
        try:
            for children in process.glob("task/*/children"):
                waiting += map(int, children.read_text().split())
            for variable in (process / "environ").read_bytes().split(b"\0"):
                if variable.startswith(b"OMPI_COMM_WORLD_RANK="):
                    found[int(variable.split(b"=")[1])] = int(process.name)
        except OSError:
            continue
    return found


def send(process: int, kind: signal.Signals) -> None:
    try:
        os.kill(process, kind)
    except ProcessLookupError:
        pass


class Site:
    def __init__(self, echolith: Path, folder: Path) -> None:
        self.echolith, self.folder = str(echolith.resolve()), folder
        folder.mkdir(parents=True, exist_ok=True)

    def layers(self, shape: tuple[int, ...], common: str, survey: str) -> None:
        """Shots over two layers, in cells of 20 m."""
        velocity = np.full(shape, 2000, "f4")
        velocity[..., shape[-1] // 2 :] = 2500
        np.save(self.folder / "v.npy", velocity)
        common += f'velocity = {{ file = "v.npy", spacing = {[20] * len(shape)} }}\n'
        (self.folder / "job.toml").write_text(f'{common}shots.files = ["data/shots.sgy"]')
        (self.folder / "model.toml").write_text(f'{common}output.dir = "data"\n[survey]\n{survey}')
        subprocess.run(
            [self.echolith, "model", "model.toml", "--restart"],
            cwd=self.folder,
            capture_output=True,
            check=True,
        )

    def run(self, line: str, *sets: str, before: str = "", watch: Watch | None = None) -> Report:
        command = [*before.split(), self.echolith, *line.split(), "job.toml", "--restart"]
        with (self.folder / "log").open("w") as log:
            run = subprocess.Popen(
                command + [f"--set={it}" for it in sets], cwd=self.folder, stdout=log, stderr=log
            )
            if watch:
                threading.Thread(target=watch, args=[run], daemon=True).start()
            if run.wait() != 0:
                raise SystemExit((self.folder / "log").read_text())
        report: Report = json.loads((self.folder / "out/report.json").read_text())
        return report

    def image(self) -> np.ndarray:
        return read_traces(self.folder / "out/image.sgy")


def error(found: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def cube(site: Site) -> None:
    survey = """sources.first = [2390, 490, 30]
        receivers = { first = [5, 90, 25], step = [35, 100], count = [136, 9] }
        record_s = 1.4\ninterval_s = 0.008"""
    site.layers((240, 50, 50), f"{TTI}wavelet.ricker_hz = 8\n", survey)


def split(site: Site) -> None:
    cube(site)
    alone, expected = site.run("migrate --threads 2"), site.image()
    for ranks in (2, 3, 4):
        team = site.run(f"migrate --ranks {ranks} --threads 1", f"cluster.ranks_per_shot={ranks}")
        memory = team["peak_memory_bytes"] / alone["peak_memory_bytes"]
        print(f"{ranks} ranks: memory {memory:.0%}, error {error(site.image(), expected):.1e}")


def speed(site: Site, runs: int) -> None:
    """The source is in the middle of the spread, and so on the seam."""
    for name, shape, medium, record_s in [
        ("isotropic", (600, 120, 90), "", 3.6),
        ("TTI", (480, 60, 60), TTI, 3.0),
    ]:
        survey = f"""sources.first = [{10 * shape[0]}, {10 * shape[1]}, 30]
            record_s = {record_s}\ninterval_s = 0.008\n[survey.receivers]\nfirst = [5, 90, 25]
            step = [100, 100]\ncount = [{shape[0] // 5}, {shape[1] // 5 - 1}]"""
        site.layers(shape, f"{medium}wavelet.ricker_hz = {8 if medium else 10}\n", survey)
        team = "migrate --ranks 2 --threads 1", "cluster.ranks_per_shot=2"
        pairs = [(site.run("migrate --threads 2"), site.run(*team)) for _ in range(runs)]
        jobs = [b["seconds"] / a["seconds"] for a, b in pairs]
        shots = [b["profile"]["rounds_s"] / a["profile"]["rounds_s"] for a, b in pairs]
        print(
            f"{name}, {pairs[0][0]['seconds']:.0f} s alone: two ranks take {np.median(shots):.2f}",
            f"times as long for the shot, and {np.median(jobs):.2f} for the job;",
            f"halos {pairs[0][1]['shots_by_halo_steps']}",
            flush=True,
        )


def halos(site: Site, rate: str) -> None:
    survey = """sources.first = [40000, 30]
        receivers = { first = [0, 25], step = 400, count = 200 }
        record_s = 16\ninterval_s = 0.008"""
    site.layers((4000, 300), "wavelet.ricker_hz = 10\n", survey)
    for steps in (None, 1, 2, 4, 8, 16, 32):
        sets = ["cluster.ranks_per_shot=2"] + ([f"cluster.halo_steps={steps}"] if steps else [])
        line = "migrate --ranks 2 --threads 1 --hostfile /run/hostfile"
        runs = [site.run(line, *sets, before=f"{TESTBED} run 2 {rate} {rate}") for _ in range(2)]
        seconds = min(it["profile"]["rounds_s"] for it in runs)
        chosen, traffic = runs[0]["shots_by_halo_steps"], runs[0]["within_teams"]
        print(f"{steps or 'chosen'}: {chosen}, {seconds:.2f} s, {traffic}", flush=True)


def fixed_spread(site: Site, shots: int) -> None:
    survey = f"""sources = {{ first = [100, 20], step = {1800 / shots}, count = {shots} }}
        receivers = {{ first = [0, 20], step = 90, count = 22 }}
        record_s = 0.6\ninterval_s = 0.008"""
    site.layers((100, 30), "wavelet.ricker_hz = 8\npropagation.aperture_m = 2000\n", survey)


def host_bytes(processes: list[int]) -> int:
    """The private memory of each, and the segments that they share."""
    total, segments = 0, {}
    for process in processes:
        status = Path(f"/proc/{process}/status").read_text()
        total += 1024 * int(status.split("RssAnon:")[1].split()[0])
        for file in Path(f"/proc/{process}/fd").iterdir():
            if "echolith-model" in str(file.readlink()):
                segments[file.stat().st_ino] = 512 * file.stat().st_blocks
    return total + sum(segments.values())


def stacks(site: Site) -> None:
    """Each shot lights a fortieth of the image. What a coarse image takes is not the stacks'."""
    survey = """sources = { first = [400, 20], step = 39, count = 1000 }
        receivers = { first = [-300, 20], step = 100, count = 7 }
        moving = true\nrecord_s = 0.6\ninterval_s = 0.008"""
    site.layers((2000, 30), "wavelet.ricker_hz = 8\npropagation.aperture_m = 200\n", survey)
    for shares in ("false", "true"):
        peaks = []
        for spacing in ("[20,20]", "[2,2]"):
            seen = [0]

            def watch(run: subprocess.Popen[bytes], seen: list[int] = seen) -> None:
                while run.poll() is None:
                    try:
                        seen.append(host_bytes([it for r, it in ranks_of(run).items() if r > 0]))
                    except (OSError, IndexError):
                        continue
                    time.sleep(0.02)

            sets = [f"cluster.share_stacks={shares}", f"output.spacing={spacing}"]
            site.run("migrate --ranks 9 --threads 1", "cluster.relays=[0]", *sets, watch=watch)
            peaks.append(max(seen))
        print(f"share_stacks = {shares}: {(peaks[1] - peaks[0]) / 1e6:.0f} MB", flush=True)


def kills(site: Site, runs: int, seed: int) -> None:
    fixed_spread(site, 300)
    sets = ["cluster.timeout_s=1", "cluster.checkpoint_s=0.2", "output.spacing=[5,5]"]
    sets.append("shots.reciprocity=false")
    seconds = site.run("migrate --ranks 8 --threads 1", *sets)["profile"]["rounds_s"]
    expected, worst, lost, choice = site.image(), 0.0, 0, random.Random(seed)

    def watch(run: subprocess.Popen[bytes]) -> None:
        while run.poll() is None and not (site.folder / "out/.view/status.json").exists():
            time.sleep(0.01)
        processes = ranks_of(run)
        for rank in choice.sample(range(1, 8), choice.randint(1, 3)):
            time.sleep(choice.uniform(0, seconds / 2))
            if run.poll() is None and rank in processes:
                send(processes[rank], signal.SIGKILL)

    for _ in range(runs):
        (site.folder / "out/.view/status.json").unlink(missing_ok=True)
        report = site.run("migrate --ranks 8 --threads 1", *sets, watch=watch)
        worst = max(worst, error(site.image(), expected))
        lost += any(it["lost"] for it in report["ranks"])
    print(f"{runs} runs, {lost} of which lost ranks: the largest error is {worst:.1e}")
    if lost < 0.9 * runs:
        raise SystemExit("the job is too short for the kills to land in it")


def slowing(shares: dict[int, float]) -> Watch:
    """Lets each rank run for its share of the time, so that they do not compete for cores."""

    def watch(run: subprocess.Popen[bytes]) -> None:
        while run.poll() is None and len(processes := ranks_of(run)) < len(shares):
            time.sleep(0.05)

        def slow(rank: int) -> None:
            time.sleep(0.5 + 0.01 * rank)
            while run.poll() is None:
                send(processes[rank], signal.SIGSTOP)
                time.sleep(0.04 * (1 - shares[rank]))
                send(processes[rank], signal.SIGCONT)
                time.sleep(0.04 * shares[rank])

        for rank in shares:
            threading.Thread(target=slow, args=[rank], daemon=True).start()

    return watch


def gossip(site: Site, data: Path | None) -> None:
    line = marmousi2(data / "marmousi2") if data else lenses()
    line.write(site.folder)
    command, first = "invert --ranks 4 --threads 1", error(line.start, line.true)

    def fall() -> float:
        return 1 - error(read_traces(site.folder / "out/velocity.sgy"), line.true) / first

    report = site.run(command)
    passes, wanted = report["gradients"] // len(report["stages"]), fall()
    print(f"L-BFGS: {report['gradients']} passes cut the error by {wanted:.1%}")
    sets = ["invert.optimizer=gossip", f"invert.iterations={passes}"]
    for name, last in (("even", 0.4), ("one four times slower", 0.1)):
        report = site.run(command, *sets, watch=slowing({0: 0.4, 1: 0.4, 2: 0.4, 3: last}))
        traffic = [it["bytes_sent"] + it["bytes_received"] for it in report["ranks"]]
        print(
            f"gossip, {name}: {fall() / wanted:.0%} of that, in {report['seconds']:.1f} s; steps "
            f"{[it['shots'] for it in report['ranks']]}; most traffic "
            f"{max(traffic) / np.mean(traffic):.2f} times the mean"
        )


def simulated(site: Site) -> None:
    survey = """sources = { first = [1000, 20], step = 9, count = 4000 }
        receivers = { first = [-900, 20], step = 200, count = 10 }
        moving = true\nrecord_s = 1.5\ninterval_s = 0.008"""
    site.layers((2000, 60), "wavelet.ricker_hz = 8\n", survey)
    host = "name = 'node'\ncount = 125\nranks = 8\ncores = 8\nmemory_bytes = 64e9"
    network = "[network.within_group]\nlatency_s = 3e-6\nbytes_per_s = 3e9"
    (site.folder / "cluster.toml").write_text(f"version = 1\n{network}\n[[host]]\n{host}\n")
    for command, setting in [
        ("migrate", "cluster.share_stacks=false"),
        ("migrate", "cluster.share_stacks=true"),
        ("migrate", "cluster.ranks_per_shot=4"),
        ("invert", "invert.optimizer=lbfgs"),
        ("invert", "invert.optimizer=gossip"),
    ]:
        line = f"plan job.toml --json --cluster cluster.toml --sweep 125 --for {command}"
        done = subprocess.run(
            [site.echolith, *line.split(), f"--set={setting}"],
            cwd=site.folder,
            capture_output=True,
            check=True,
        )
        plan = json.loads(done.stdout)
        keys = ("seconds", "computing_s", "root_bytes_received", "bytes_between_hosts")
        print(f"simulated, {setting}:", *(f"{key} {plan[key]:.4g}" for key in keys), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Benchmarks of what ranks share")
    cases = ["split", "speed", "halos", "stacks", "kills", "gossip", "simulated"]
    parser.add_argument("what", choices=cases)
    parser.add_argument("--echolith", type=Path, default=PROJECT / "target/release/echolith")
    parser.add_argument("--folder", type=Path, default=PROJECT / "target/bench-sharing")
    parser.add_argument("--data", type=Path, help="holds marmousi2/; else gossip inverts lenses")
    parser.add_argument("--rate", default="500mbit")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    # Shots that are already there are kept, so each model has a folder.
    site = Site(given.echolith, given.folder / (given.what + ("-marmousi2" if given.data else "")))
    work: dict[str, Callable[[], None]] = {
        "split": lambda: split(site),
        "speed": lambda: speed(site, min(given.runs, 3)),
        "halos": lambda: halos(site, given.rate),
        "stacks": lambda: stacks(site),
        "kills": lambda: kills(site, given.runs, given.seed),
        "gossip": lambda: gossip(site, given.data),
        "simulated": lambda: simulated(site),
    }
    work[given.what]()


if __name__ == "__main__":
    main()
