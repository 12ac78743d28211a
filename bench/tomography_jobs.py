"""The models that tomography.py builds, and their shots, which a plain modeller in C computes."""

import ctypes
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import segyio
from scipy.ndimage import gaussian_filter
from segyio import TraceField

CELL_M = 10.0
INTERVAL_S = 0.004
SUBSTEPS = 4
SPONGE = 50
SLOW = 0.96


@dataclass
class Earth:
    """`offsets_m` move with the source, and those beyond the model are left out."""

    true: np.ndarray
    water_m: float
    deepest_m: float
    sources_m: np.ndarray
    offsets_m: np.ndarray
    peak_hz: float
    record_s: float

    def start(self) -> np.ndarray:
        """A smooth v(z) that is too slow, under the true water."""
        water = int(self.water_m / CELL_M)
        rock = gaussian_filter(np.median(1 / self.true[:, water:], axis=0), 8, mode="nearest")
        profile = np.r_[self.true[0, :water], SLOW / rock]
        return np.broadcast_to(profile, self.true.shape)

    def error(self, velocity: np.ndarray) -> float:
        """The relative root mean square under the sources, down to the deepest reflector."""
        first, last = (np.quantile(self.sources_m, [0.1, 0.8]) / CELL_M).astype(int)
        lit = np.s_[first:last, int(self.water_m / CELL_M) + 1 : int(self.deepest_m / CELL_M)]
        errors = velocity / self.true - 1
        return float(np.sqrt(np.mean(errors[lit] ** 2)))

    def write(self, folder: Path, modeller: Path) -> Path:
        """Returns a job of two lines, and a spacing. Shots that are already there are kept."""
        folder.mkdir(parents=True, exist_ok=True)
        for name, values in (("true", self.true), ("start", self.start())):
            np.save(folder / f"{name}.npy", values.astype("f4"))
        if not (folder / "shots.sgy").exists():
            self.model(folder, modeller)
        (folder / "job.toml").write_text(
            f'velocity = {{ file = "start.npy", spacing = {[CELL_M] * 2} }}\n'
            'shots.files = ["shots.sgy"]\n'
        )
        return folder / "job.toml"

    def model(self, folder: Path, modeller: Path) -> None:
        library = folder / "modeller.so"
        flags = ["-O3", "-march=native", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, str(modeller), "-o", str(library)], check=True)
        fd, step_s = ctypes.CDLL(str(library)).fd, INTERVAL_S / SUBSTEPS
        samples = round(self.record_s / INTERVAL_S)
        phase = (np.pi * (np.arange(samples * SUBSTEPS) * step_s * self.peak_hz - 1.5)) ** 2
        wavelet = ((1 - 2 * phase) * np.exp(-phase)).astype("f4")

        def shot(source_m: float) -> tuple[np.ndarray, np.ndarray]:
            places = np.round((source_m + self.offsets_m) / CELL_M).astype(int)
            places, source = (
                places[(places >= 0) & (places < len(self.true))],
                round(source_m / CELL_M),
            )
            first = max(min(places.min(), source) - 40, 0)
            velocity = np.pad(self.true[first : max(places.max(), source) + 40], SPONGE, "edge")
            x, z = (
                np.pad(np.zeros(n - 2 * SPONGE), SPONGE, "linear_ramp", end_values=1)
                for n in velocity.shape
            )
            damping = ((x[:, None] ** 2 + z**2) * velocity * 7 * step_s / (SPONGE * CELL_M)).astype(
                "f4"
            )
            courant = ((velocity * step_s / CELL_M) ** 2).astype("f4")
            cells = ((np.r_[source, places] - first + SPONGE) * len(z) + SPONGE + 1).astype("i4")
            traces = np.zeros((len(places), samples), "f4")
            arrays = courant.ctypes, damping.ctypes, wavelet.ctypes
            stations = int(cells[0]), len(places), cells[1:].ctypes
            fd(*velocity.shape, len(wavelet), SUBSTEPS, 0, *arrays, *stations, traces.ctypes)
            return places * CELL_M, traces

        shots = list(ThreadPoolExecutor().map(shot, self.sources_m))
        spec = segyio.spec()
        spec.format, spec.tracecount = 5, sum(len(places_m) for places_m, _ in shots)
        spec.samples = np.arange(samples) * INTERVAL_S * 1e3
        with segyio.create(folder / "shots.sgy", spec) as file:
            file.trace = np.concatenate([traces for _, traces in shots])
            file.header = [
                {
                    TraceField.FieldRecord: record + 1,
                    TraceField.SourceX: round(self.sources_m[record]),
                    TraceField.GroupX: round(receiver_m),
                    TraceField.SourceDepth: round(CELL_M),
                    TraceField.ReceiverGroupElevation: -round(CELL_M),
                }
                for record, (places_m, _) in enumerate(shots)
                for receiver_m in places_m
            ]


def mesh(width_m: float, depth_m: float) -> tuple[np.ndarray, ...]:
    return np.meshgrid(*(np.arange(0, it + 1, CELL_M) for it in (width_m, depth_m)), indexing="ij")


def lens(
    x: np.ndarray, z: np.ndarray, middle_m: tuple[int, int], radii_m: tuple[int, int]
) -> np.ndarray:
    return np.asarray(
        np.exp(-(((x - middle_m[0]) / radii_m[0]) ** 2) - ((z - middle_m[1]) / radii_m[1]) ** 2)
    )


def thin_beds(level_m: np.ndarray, depths_m: range) -> np.ndarray:
    """Beds of ±5% and about 20 m, which reflect and hardly delay."""
    beds = (np.exp(-(((level_m - at_m) / 12) ** 2)) * (-1) ** (at_m // 7) for at_m in depths_m)
    return np.asarray(1 + 0.05 * sum(beds))


def streamer() -> Earth:
    """A fast lens among dipping beds, under water."""
    x, z = mesh(6000, 2200)
    rock = (1750 + 0.55 * z) * (1 + 0.1 * lens(x, z, (3000, 850), (550, 220)))
    true = np.where(z < 200, 1500, rock * thin_beds(z - 0.08 * (x - 3000), range(430, 2000, 190)))
    return Earth(true, 200, 1750, np.arange(1200, 6000, 80), -np.arange(100, 2500, 20), 15, 2.4)


def steps() -> Earth:
    """On land: a slow lens in dipping layers, each of which is 3% faster than the one above."""
    x, z = mesh(6000, 2000)
    layers = np.floor(np.clip(z + 0.12 * (x - 3000), 0, 1700) / 280)
    true = (2000 + 0.25 * z) * 1.03**layers * (1 - 0.1 * lens(x, z, (2700, 700), (450, 180)))
    return Earth(true, 0, 1550, np.arange(500, 5600, 100), np.arange(-2000, 2001, 20), 14, 2.1)


def folds() -> Earth:
    """Both kinds of lens among folded beds, with few shots."""
    x, z = mesh(7000, 2200)
    lenses = 0.1 * (lens(x, z, (2400, 600), (500, 200)) - lens(x, z, (4300, 1000), (600, 250)))
    beds = thin_beds(z - 130 * np.sin(x / 750) * z / 1500, range(300, 2100, 160))
    true = (1900 + 0.5 * z) * (1 + lenses) * beds
    return Earth(true, 0, 1800, np.arange(600, 6500, 200), np.arange(-3000, 3001, 20), 12, 2.5)


def sparse() -> Earth:
    """A small slow lens above only four reflectors."""
    x, z = mesh(5000, 1800)
    rock = (1800 + 0.7 * z) * (1 - 0.1 * lens(x, z, (2500, 600), (350, 150)))
    true = rock * thin_beds(z - 0.05 * (x - 2500), range(350, 1700, 400))
    return Earth(true, 0, 1500, np.arange(300, 4800, 120), np.arange(-2000, 2001, 20), 16, 1.9)
