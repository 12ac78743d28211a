"""PyLops' Kirchhoff depth migration (numba, eikonal tables) on a simple 2-D job.

    python kirchhoff_peer.py job.toml image.npy

Every trace is summed into every image point with linear interpolation and no anti-aliasing.
Prints one line of JSON; `seconds` covers tables and summation, not numba's compilation.
"""

import json
import os
import sys
import time
import warnings
from pathlib import Path

os.environ.setdefault("NUMBA_NUM_THREADS", os.environ.get("OMP_NUM_THREADS", "1"))

import numpy as np
from pylops.waveeqprocessing import Kirchhoff

from devito_peer import Job, Shot


def main(job: Job, out: Path) -> None:
    x, z = (np.arange(n) * d for n, d in zip(job.velocity.shape, job.spacing, strict=True))
    start = time.perf_counter()
    stations = np.unique(np.vstack([s.receivers for s in job.shots]), axis=0)
    sources = np.vstack([s.source for s in job.shots])
    from_sources, from_stations, *_ = Kirchhoff._traveltime_table(
        z, x, sources.T, stations.T, job.velocity, mode="eikonal"
    )
    tables = time.perf_counter() - start

    def migrate(n: int, shot: Shot) -> tuple[np.ndarray, float]:
        columns = [np.flatnonzero((stations == r).all(1))[0] for r in shot.receivers]
        times = (from_sources[:, [n]] + job.delay, np.ascontiguousarray(from_stations[:, columns]))
        operator = Kirchhoff(
            z,
            x,
            job.times,
            shot.source.T,
            shot.receivers.T,
            job.velocity,
            np.ones(1),
            0,
            mode="byot",
            trav=times,
            engine="numba",
        )
        begun = time.perf_counter()
        part = operator.H @ job.traces[shot.rows].astype(float).ravel()
        return part.reshape(job.velocity.shape), time.perf_counter() - begun

    # Each new operator would compile the summation again, so compile it once and share it.
    register = Kirchhoff._register_multiplications
    compiled: dict = {}

    def register_once(self: Kirchhoff, engine: str) -> None:
        register(self, engine)
        self._kirch_rmatvec = compiled.setdefault("adjoint", self._kirch_rmatvec)

    Kirchhoff._register_multiplications = register_once
    migrate(0, job.shots[0])
    parts, seconds = zip(*(migrate(n, shot) for n, shot in enumerate(job.shots)), strict=True)
    np.save(out, np.sum(parts, axis=0).astype("f4"))
    rate = len(job.traces) * job.velocity.size / sum(seconds) / 1e9
    print(
        json.dumps({"seconds": tables + sum(seconds), "table_seconds": tables, "gsums_per_s": rate})
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(Job(Path(sys.argv[1])), Path(sys.argv[2]))
