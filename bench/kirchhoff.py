"""Kirchhoff depth migration of Marmousi beside PyLops, on the same threads in the same run.

    python bench/kirchhoff.py FOLDER [--threads N] [--no-peer]

Needs bench/requirements.txt and `cargo build --release`. FOLDER holds the Marmousi job. The peer
runs once, for a minute or two; echolith's times are medians of whole processes. Prints a line for
each figure, and fails if any misses its target.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import segyio

HERE = Path(__file__).resolve().parent
ECHOLITH = HERE.parent / "target" / "release" / "echolith"
RUNS = 3
COPIES = 5
# The peer's work: every trace into every point, with no weight or filter.
LIKE_THE_PEER = ("migrate.raw=true", "propagation.aperture_m=1e6")


def migrate(job: Path, out: Path, threads: int, *settings: str) -> float:
    """The seconds of the whole process."""
    command = [ECHOLITH, "migrate", job, "--restart", "--device", "cpu", "--threads", str(threads)]
    for setting in (f"output.dir={out}", "migrate.method=kirchhoff-depth", *settings):
        command += ["--set", setting]
    start = time.perf_counter()
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return time.perf_counter() - start


def read_image(out: Path) -> np.ndarray:
    with segyio.open(out / "image.sgy", ignore_geometry=True) as file:
        return np.array(file.trace.raw[:])


def correlation(a: np.ndarray, b: np.ndarray) -> float:
    """Below 300 m, with each depth scaled to equal strength."""
    a, b = (image[:, 25:] / image[:, 25:].std(axis=0) for image in (a, b))
    return float(np.corrcoef(a.ravel(), b.ravel())[0, 1])


def repeat_survey(shots: Path, to: Path) -> int:
    """Writes the shots several times over, as new records. Returns how many traces they had."""
    with segyio.open(shots, ignore_geometry=True) as file:
        count = int(file.tracecount)
    words = np.fromfile(shots, ">i4")
    traces = np.tile(words[900:].reshape(1, count, -1), (COPIES, 1, 1)).astype(">i4")
    traces[:, :, 2] += 1_000_000 * np.arange(COPIES, dtype="i4")[:, None]
    to.write_bytes(words[:900].tobytes() + traces.tobytes())
    return count


def main(folder: Path, threads: int, with_peer: bool, work: Path) -> bool:
    job, longer = folder / "job.toml", work / "longer.sgy"
    traces = repeat_survey(folder / "shots.sgy", longer)

    def seconds(name: str, *settings: str) -> float:
        return median(migrate(job, work / name, threads, *settings) for _ in range(RUNS))

    raw_s = seconds("raw", *LIKE_THE_PEER)
    # The extra copies need no new table, so the extra time is reading and summing them.
    longer_s = seconds("longer", *LIKE_THE_PEER, f"shots.files=['{longer}']")
    default_s = seconds("default", "migrate.raw=false")
    migrate(job, work / "rtm", threads, "migrate.raw=false", "migrate.method=rtm")
    raw = read_image(work / "raw")
    rate = (COPIES - 1) * traces * raw.size / (longer_s - raw_s) / 1e9
    print(f"echolith: {raw_s:.2f} s for the peer's work, {rate:.2f} G sums/s")
    print(f"echolith: {default_s:.2f} s with weights and anti-aliasing, in the job's aperture")
    like_rtm = correlation(read_image(work / "default"), read_image(work / "rtm"))
    figures = [("correlation with RTM", like_rtm, 0.5)]

    if with_peer:
        command = [sys.executable, HERE / "kirchhoff_peer.py", job, work / "peer.npy"]
        environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
        said = subprocess.check_output([str(word) for word in command], env=environment, text=True)
        peer = json.loads(said.splitlines()[-1])
        print(
            f"PyLops: {peer['seconds']:.1f} s, of which {peer['table_seconds']:.1f} s are tables; "
            f"{peer['gsums_per_s']:.3f} G sums/s"
        )
        figures += [
            ("whole job, times faster", peer["seconds"] / raw_s, 15),
            ("summation, times faster", rate / peer["gsums_per_s"], 4),
            ("correlation with PyLops", correlation(raw, np.load(work / "peer.npy")), 0.9),
        ]
    for what, value, least in figures:
        print(f"{what}: {value:.3g}{'' if value >= least else '  MISSED'}")
    return all(value >= least for _, value, least in figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--no-peer", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        met = main(given.folder.resolve(), given.threads, not given.no_peer, Path(scratch))
    sys.exit(0 if met else 1)
