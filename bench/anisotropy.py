"""Anisotropy beside Devito, on the same threads in the same run: speed, traces and images.

    python bench/anisotropy.py --marmousi-vti FOLDER [kernel shot thrust marmousi]

Needs what bench/rtm.py needs. FOLDER holds vp.npy and epsilon.npy, at 12.5 m; without it, that case
is left out. Devito models every shot that is migrated. Fails if a figure misses its target.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import segyio
from scipy.ndimage import gaussian_filter, map_coordinates

from rtm import HERE, Bench
from rtm_jobs import ECHOLITH, read_image

Fields = dict[str, np.ndarray]
Boxes = list[tuple[slice, slice]]
CELL_M = 12.5
PEAK_HZ = 8.0
PEER_FLAGS = {"epsilon": "--epsilon", "delta": "--delta", "tilt_deg": "--theta"}


def peer(bench: Bench, *arguments: object) -> dict:
    return dict(json.loads(bench.output(sys.executable, HERE / "devito_tti_peer.py", *arguments)))


def write_job(folder: Path, fields: Fields, cell_m: float, rest: str) -> Path:
    """`fields` has the velocity, and the keys of [medium]."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, values in fields.items():
        np.save(folder / f"{name}.npy", values.astype("f4"))
    medium = "".join(f'{name} = "{name}.npy"\n' for name in fields if name != "velocity")
    (folder / "job.toml").write_text(
        f'[velocity]\nfile = "velocity.npy"\nspacing = {[cell_m] * 2}\n[medium]\n{medium}'
        f"[wavelet]\nricker_hz = {PEAK_HZ}\ndelay_s = {1.5 / PEAK_HZ}\n{rest}"
    )
    return folder / "job.toml"


def model(bench: Bench, folder: Path, fields: Fields, cell_m: float, survey: str) -> float:
    """Writes folder/shots.sgy, and returns the seconds that it took."""
    rest = f'[survey]\n{survey}\ninterval_s = 0.004\n[output]\ndir = "."\n'
    job, start = write_job(folder, fields, cell_m, rest), time.perf_counter()
    bench.output(ECHOLITH, "model", job, "--restart", "--threads", bench.threads)
    return time.perf_counter() - start


def model_by_peer(bench: Bench, like: Path, fields: Fields, cell_m: float) -> float:
    """Writes peer.sgy beside `like`, with its stations, and returns the seconds of its steps."""
    folder = like.parent / "peer"
    rest = f'[shots]\nfiles = ["../{like.name}"]\n'
    job = write_job(folder, fields, cell_m, rest)
    files = [
        it
        for name in fields
        if name in PEER_FLAGS
        for it in (PEER_FLAGS[name], folder / f"{name}.npy")
    ]
    return float(peer(bench, "model", job, like.parent / "peer.sgy", *files)["seconds"])


def traces(path: Path) -> np.ndarray:
    with segyio.open(path, ignore_geometry=True) as file:
        return np.asarray(file.trace.raw[:], float)


def kernel(bench: Bench) -> None:
    def compare(shape: str, steps: int) -> None:
        def ours(equation: str) -> float:
            return bench.medians(lambda: bench.kernel(shape, steps, "--equation", equation))[0]

        before = ours("tti")
        theirs = peer(bench, "kernel", shape, "--steps", steps, "--only", "library_tti")
        rates = {
            "tti": (before + ours("tti")) / 2,
            "vti": ours("vti"),
            "elliptic": ours("elliptic"),
        }
        rates["Devito's tti"] = theirs["library_tti"]["gpts_per_s"]
        print(f"{shape}, in Gpts/s:", ", ".join(f"{name} {it:.3f}" for name, it in rates.items()))
        bench.judge(f"{shape} times Devito", rates["tti"] / rates["Devito's tti"], least=1)

    compare("256,256,256", 12)
    compare("2400,800", 150)


def mesh(size_m: tuple[float, float], cell_m: float) -> tuple[np.ndarray, ...]:
    return np.meshgrid(
        *(np.arange(round(it / cell_m) + 1) * cell_m for it in size_m), indexing="ij"
    )


def beyond(distance_m: np.ndarray, width_m: float) -> np.ndarray:
    return np.asarray(0.5 + 0.5 * np.tanh(distance_m / width_m))


def sheet(x: np.ndarray, z: np.ndarray, middle_m: tuple[float, float], share: np.ndarray) -> Fields:
    """A sheet 900 m thick that dips at 35°, with its axis square to it, wherever `share` is 1."""
    across_m = (z - middle_m[1]) * np.cos(np.radians(35)) - (x - middle_m[0]) * np.sin(
        np.radians(35)
    )
    inside = share * beyond(450 - np.abs(across_m), 40)
    return {"epsilon": 0.25 * inside, "delta": 0.1 * inside, "tilt_deg": np.full_like(x, -35.0)}


def shot(bench: Bench) -> None:
    """Waves cross a tilted sheet, and none returns from an edge in time. The truth is Devito's on
    cells of 5 m. Its time is that of the first of some grids that is as accurate, or within 1%."""

    def fields(cell_m: float) -> Fields:
        x, z = mesh((4000, 4000), cell_m)
        velocity = 2000 + 300 * beyond(z - 1700, 60)
        return {"velocity": velocity} | sheet(x, z, (2000, 2100), beyond(z - 1500, 40))

    def error(found: np.ndarray) -> float:
        return float(np.max(np.linalg.norm(found - truth, axis=1) / np.linalg.norm(truth, axis=1)))

    folder, given = bench.work / "shot", fields(12.5)
    survey = (
        "sources = { first = [2003.0, 1201.0] }\nrecord_s = 1.3\n"
        "receivers = { first = [1002.0, 2803.0], step = 100, count = 21 }"
    )
    ours_s = bench.medians(lambda: model(bench, folder, given, 12.5, survey))[0]
    model_by_peer(bench, folder / "shots.sgy", fields(5.0), 5.0)
    truth = traces(folder / "peer.sgy")
    ours = error(traces(folder / "shots.sgy"))
    bench.judge(f"echolith in {ours_s:.2f} s, error of the worst trace", ours, most=0.015)
    for cell_m in (16.0, 12.5, 10.0, 8.0):
        theirs_s = model_by_peer(bench, folder / "shots.sgy", fields(cell_m), cell_m)
        theirs = error(traces(folder / "peer.sgy"))
        print(f"Devito on cells of {cell_m} m in {theirs_s:.2f} s: {theirs:.4f}")
        if theirs <= max(ours, 0.01):
            break
    bench.judge("a shot of equal accuracy, times Devito", theirs_s / ours_s, least=10)


def shifts_m(image: np.ndarray, truth: np.ndarray, cell_m: float, boxes: Boxes) -> np.ndarray:
    """In each box of cells, the shift in depth at which the image is most like the truth."""
    lags_m, found = np.arange(-100, 101), []
    for box in boxes:
        x, z = np.mgrid[box]
        moved = (map_coordinates(image, [x, z + lag_m / cell_m], order=1) for lag_m in lags_m)
        found.append(
            lags_m[np.argmax([np.vdot(it, truth[box]) / np.linalg.norm(it) for it in moved])]
        )
    return np.abs(found)


def compare_images(bench: Bench, name: str, fields: Fields, survey: str, boxes: Boxes) -> None:
    """Migrates Devito's shots, with and without anisotropy, and finds the reflectors' errors."""
    folder, velocity = bench.work / name, fields["velocity"]
    if not (folder / "peer.sgy").exists():
        model(bench, folder, fields, CELL_M, survey)
        model_by_peer(bench, folder / "shots.sgy", fields, CELL_M)
    # The reflectivity, in about the image's band.
    truth = -gaussian_filter(np.log(velocity), (1, 2.5), order=(0, 3))
    rest = f'[shots]\nfiles = ["../peer.sgy"]\n[output]\nspacing = {[CELL_M] * 2}\n'
    smooth = {"velocity": 1 / gaussian_filter(1 / velocity, 3)}
    for method in ("rtm", "kirchhoff-depth"):
        for kind, medium in (("isotropic", smooth), ("anisotropic", fields | smooth)):
            job = write_job(folder / kind, medium, CELL_M, rest)
            seconds = bench.migrate(job, "--set", f"migrate.method={method}")
            errors_m = shifts_m(
                read_image(bench.work / "out", velocity.shape), truth, CELL_M, boxes
            )
            (bench.work / "out" / "image.png").replace(folder / f"{method}-{kind}.png")
            print(f"{name}, {method}, {kind}, in {seconds:.1f} s: off by {errors_m} m")
        bench.judge(f"{name}, {method}, the worst in m", errors_m.max(), most=15)


def thrust(bench: Bench) -> None:
    """A flat step lies under the sheet."""
    x, z = mesh((5000, 2200), CELL_M)
    velocity = 1500 + beyond(z - 200, 6) * (400 + 0.4 * z) + 500 * beyond(z - 1700, 6)
    fields = sheet(x, z, (2500, 850), beyond(z - 300, 30) * beyond(1500 - z, 30))
    survey = (
        "sources = { first = [1253.0, 12.0], step = 500, count = 6 }\nrecord_s = 2.6\n"
        "receivers = { first = [12.0, 12.0], step = 25, count = 199 }"
    )
    boxes = [np.s_[first : first + 24, 124:148] for first in range(128, 272, 24)]
    compare_images(bench, "thrust", {"velocity": velocity} | fields, survey, boxes)


def marmousi(bench: Bench) -> None:
    """The layers on its left, which few shots light well."""
    if bench.marmousi:
        velocity, epsilon = (
            np.load(bench.marmousi / f"{it}.npy")[:400] for it in ("vp", "epsilon")
        )
        survey = (
            "sources = { first = [753.0, 12.0], step = 500, count = 8 }\nrecord_s = 2.8\n"
            "receivers = { first = [12.0, 12.0], step = 25, count = 199 }"
        )
        boxes = [np.s_[x : x + 64, z : z + 40] for z in (32, 72, 112) for x in (96, 160, 224)]
        fields = {"velocity": velocity, "epsilon": epsilon, "delta": 0 * epsilon}
        compare_images(bench, "marmousi", fields, survey, boxes)


def main(arguments: Sequence[str]) -> None:
    cases = {case.__name__: case for case in (kernel, shot, thrust, marmousi)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases), help=", ".join(cases))
    parser.add_argument("--marmousi-vti", type=Path)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--keep", type=Path, help="a folder to work in; its shots are used again")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as temporary:
        bench = Bench(options.keep or Path(temporary), options.marmousi_vti, options.threads, 3)
        for name in options.cases:
            cases[name](bench)
    sys.exit(f"missed: {'; '.join(bench.missed)}" if bench.missed else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
