"""The codec beside ZFP and SZ3, on one thread, each tuned to the same signal-to-noise ratio.

    python bench/codec.py line.sgy shots.sgy volume.npy salt

Each argument is a SEG-Y file, a .npy array, or `salt`: a 3-D wavefield that Devito computes.
Prints a Markdown table, and fails if `small` has less than SZ3's ratio or encoding speed, or `fast`
less than ZFP's ratio or three times its speed either way. The codecs take turns, and each speed is
the best of all rounds, since a shared machine's pace drifts.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import segyio
import zfpy
from pysz import sz, szConfig, szErrorBoundMode

ROOT = Path(__file__).resolve().parent.parent


@dataclass
class Result:
    ratio: float
    encode_mb_s: float
    decode_mb_s: float


@dataclass
class Peer:
    encode: Callable[[np.ndarray, float], bytes]
    decode: Callable[[bytes, np.ndarray], np.ndarray]

    def bound_for(self, data: np.ndarray, snr_db: float) -> float:
        """The loosest error bound that gives the ratio, by bisection."""
        allowed = np.linalg.norm(data.astype(float)) * 10 ** (-snr_db / 20)
        low = float(allowed / np.sqrt(data.size))
        high = low * 1000
        for _ in range(11):
            bound = float(np.sqrt(low * high))
            back = self.decode(self.encode(data, bound), data)
            holds = np.linalg.norm(back.astype(float) - data) <= allowed
            low, high = (bound, high) if holds else (low, bound)
        return low

    def measure(self, data: np.ndarray, bound: float) -> Result:
        packed = self.encode(data, bound)
        return Result(
            data.nbytes / len(packed),
            data.nbytes / 1e6 / best_seconds(lambda: self.encode(data, bound)),
            data.nbytes / 1e6 / best_seconds(lambda: self.decode(packed, data)),
        )


def sz3_encode(data: np.ndarray, bound: float) -> bytes:
    config = szConfig()
    config.errorBoundMode, config.absErrorBound = szErrorBoundMode.ABS, bound
    return bytes(sz.compress(data, config)[0].tobytes())


def sz3_decode(packed: bytes, like: np.ndarray) -> np.ndarray:
    return np.asarray(sz.decompress(np.frombuffer(packed, "u1").copy(), np.float32, like.shape)[0])


def zfp_encode(data: np.ndarray, bound: float) -> bytes:
    # ZFP's tolerance moves in powers of two; scaling the data makes it continuous.
    scale = np.float32(bound)
    return scale.tobytes() + bytes(zfpy.compress_numpy(data / scale, tolerance=1.0))


def zfp_decode(packed: bytes, _: np.ndarray) -> np.ndarray:
    return np.asarray(zfpy.decompress_numpy(packed[4:]) * np.frombuffer(packed[:4], "f4"))


PEERS = {"SZ3": Peer(sz3_encode, sz3_decode), "ZFP": Peer(zfp_encode, zfp_decode)}


def best_seconds(work: Callable[[], object]) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(3))


def salt_snapshot() -> np.ndarray:
    """An 8 Hz shot after 1.2 s, in 160 x 160 x 120 cells of 20 m with layers and a salt body."""
    import devito as dv

    dv.configuration["log-level"] = "ERROR"
    spacing, step_s, steps, sponge = 20.0, 0.0016, 750, 30
    axes = [np.arange(-sponge, n + sponge) * spacing for n in (160, 160, 120)]
    x, y, z = np.meshgrid(*axes, indexing="ij", sparse=True)
    layers = np.sign(np.sin((z + 0.1 * x + 80 * np.sin(y / 500)) / 90)) * (z > 300)
    salt_z = z - 1200 - 150 * np.sin(x / 300)
    in_salt = ((x - 1500) / 800) ** 2 + ((y - 1700) / 600) ** 2 + (salt_z / 400) ** 2 < 1
    speed = np.where(in_salt, 4500, 1500 + 0.7 * np.maximum(z, 0) + 150 * layers)
    thickness = sponge * spacing
    inside_sponge = (np.maximum(-a, a - a.max() + thickness).clip(0) / thickness for a in (x, y, z))

    grid = dv.Grid(speed.shape, extent=tuple(spacing * (n - 1) for n in speed.shape))
    courant, loss = dv.Function(name="courant", grid=grid), dv.Function(name="loss", grid=grid)
    courant.data[:] = (speed * step_s) ** 2
    loss.data[:] = sum(depth**2 for depth in inside_sponge) * 6 * speed * step_s / thickness
    u = dv.TimeFunction(name="u", grid=grid, time_order=2, space_order=8)
    at = np.array([[1400.0, 1500.0, 40.0]]) + thickness
    source = dv.SparseTimeFunction(name="source", grid=grid, npoint=1, nt=steps, coordinates=at)
    phase = (np.pi * (8 * np.arange(steps) * step_s - 1.5)) ** 2
    source.data[:, 0] = (1 - 2 * phase) * np.exp(-phase)
    update = dv.Eq(u.forward, (2 * u - (1 - loss) * u.backward + courant * u.laplace) / (1 + loss))
    dv.Operator([update, source.inject(u.forward, source)]).apply(time_m=0, time_M=steps - 1)
    return np.array(u.data[steps % 3][(slice(sponge, -sponge),) * 3])


def load(name: str) -> np.ndarray:
    if name == "salt":
        return salt_snapshot()
    if name.lower().endswith(".npy"):
        return np.ascontiguousarray(np.load(name), "f4")
    with segyio.open(name, ignore_geometry=True) as file:
        return np.ascontiguousarray(file.trace.raw[:], "f4")


def build() -> str:
    command = "cargo build --release -p echolith-codec --example measure --message-format json"
    lines = subprocess.check_output(command.split(), cwd=ROOT, text=True).splitlines()
    return str(next(path for line in lines if (path := json.loads(line).get("executable"))))


def measure_ours(
    program: str, raw: str, shape: tuple[int, ...], snr_db: float
) -> dict[str, Result]:
    command = [program, raw, *map(str, (1, 1, *shape)[-3:]), str(snr_db)]
    results = {}
    for line in subprocess.check_output(command, text=True).splitlines():
        row = json.loads(line)
        if row.pop("snr_db") < snr_db:
            sys.exit(f"{row['name']} broke its contract")
        name = row.pop("name")
        results[name] = Result(**row)
    return results


def compare(program: str, data: np.ndarray, snr_db: float, rounds: int) -> dict[str, Result]:
    bounds = {name: peer.bound_for(data, snr_db) for name, peer in PEERS.items()}
    best: dict[str, Result] = {}
    with tempfile.NamedTemporaryFile() as raw:
        data.tofile(raw.name)
        for _ in range(rounds):
            results = measure_ours(program, raw.name, data.shape, snr_db)
            results |= {name: peer.measure(data, bounds[name]) for name, peer in PEERS.items()}
            for name, result in results.items():
                kept = best.setdefault(name, result)
                kept.encode_mb_s = max(kept.encode_mb_s, result.encode_mb_s)
                kept.decode_mb_s = max(kept.decode_mb_s, result.decode_mb_s)
    return best


def misses(results: dict[str, Result]) -> list[str]:
    small, fast, sz3, zfp = (results[name] for name in ("small", "fast", "SZ3", "ZFP"))
    targets = {
        "small's ratio": small.ratio >= sz3.ratio,
        "small's encoding speed": small.encode_mb_s >= sz3.encode_mb_s,
        "fast's ratio": fast.ratio >= zfp.ratio,
        "fast's encoding speed": fast.encode_mb_s >= 3 * zfp.encode_mb_s,
        "fast's decoding speed": fast.decode_mb_s >= 3 * zfp.decode_mb_s,
    }
    return [target for target, is_met in targets.items() if not is_met]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", nargs="+")
    parser.add_argument("--snr", type=float, default=40.0)
    parser.add_argument("--rounds", type=int, default=25)
    args = parser.parse_args()
    program = build()
    missed = []
    print("| Data | Codec | Ratio | Encode, MB/s | Decode, MB/s |\n" + "| --- " * 5 + "|")
    for name in args.data:
        results = compare(program, load(name), args.snr, args.rounds)
        for codec in ("small", "SZ3", "fast", "ZFP", "lossless"):
            row = results[codec]
            speeds = f"{row.encode_mb_s:.0f} | {row.decode_mb_s:.0f}"
            print(f"| {Path(name).name} | {codec} | {row.ratio:.1f} | {speeds} |", flush=True)
        missed += [f"{name}: {target} misses its target" for target in misses(results)]
    if missed:
        sys.exit("\n".join(missed))


if __name__ == "__main__":
    main()
