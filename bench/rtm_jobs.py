"""The jobs that rtm.py times, and how their images are compared."""

import subprocess
from pathlib import Path

import numpy as np
import segyio
from scipy.ndimage import gaussian_filter, laplace

ECHOLITH = Path(__file__).resolve().parent.parent / "target" / "release" / "echolith"


def salt_job(
    folder: Path,
    shape: tuple[int, int, int],
    cell_m: float,
    record_s: float,
    recorded_hz: float = 6.0,
    peak_hz: float = 6.0,
    receivers: int = 80,
) -> Path:
    """A migration of one shot over salt in layered sediments, with a square of receivers.

    A lower `recorded_hz` makes the shot quicker to model, and no quicker to migrate.
    """
    job = folder / "job.toml"
    if job.exists():
        return job
    folder.mkdir(parents=True, exist_ok=True)
    x, y, z = (axis.astype("f4") for axis in np.ix_(*(np.linspace(0, 1, n) for n in shape)))
    trend = np.where(z < 0.1, 1500, 1500 + 1800 * z)
    layers = 1 + 0.05 * np.sign(np.sin(38 * (z + 0.08 * x))) * (z > 0.15)
    salt = ((x - 0.55) / 0.3) ** 2 + ((y - 0.45) / 0.26) ** 2 + ((z - 0.5) / 0.2) ** 2 < 1
    true, background = (np.where(salt, 4500, v).astype("f4") for v in (trend * layers, trend))
    np.save(folder / "true.npy", np.maximum(true, 1500))
    np.save(folder / "smooth.npy", 1 / gaussian_filter(1 / background, 2))

    width_m = (shape[0] - 1) * cell_m
    step_m = round(width_m / receivers)
    common = f"spacing = {[cell_m] * 3}\n[wavelet]\nricker_hz = "
    (folder / "model.toml").write_text(
        f'[velocity]\nfile = "true.npy"\n{common}{recorded_hz}\n[output]\ndir = "."\n[survey]\n'
        f"sources = {{ first = [{width_m / 2}, {width_m / 2}, 40.0] }}\n"
        f"receivers = {{ first = [10.0, 10.0, 40.0], step = {[step_m] * 2}, "
        f"count = {[receivers] * 2} }}\n"
        f"record_s = {record_s}\ninterval_s = 0.004\n"
    )
    subprocess.run([ECHOLITH, "model", folder / "model.toml"], check=True, capture_output=True)
    mute_direct_wave(folder / "shots.sgy")
    job.write_text(
        f'[velocity]\nfile = "smooth.npy"\n{common}{peak_hz}\n'
        '[shots]\nfiles = ["shots.sgy"]\n[migrate]\nraw = true\n'
    )
    return job


def mute_direct_wave(shots: Path) -> None:
    """Else the direct wave's image, which any program gets right, would decide the correlation."""
    with segyio.open(shots, "r+", ignore_geometry=True) as file:
        times_s = np.arange(len(file.samples)) * segyio.tools.dt(file) * 1e-6
        for index, offset_m in enumerate(file.attributes(segyio.TraceField.offset)[:]):
            fade = np.clip((times_s - abs(offset_m) / 1500 - 0.45) / 0.15, 0, 1)
            file.trace[index] = (file.trace[index] * fade).astype("f4")


def read_image(folder: Path, shape: tuple[int, ...]) -> np.ndarray:
    with segyio.open(folder / "image.sgy", ignore_geometry=True) as file:
        return np.asarray(file.trace.raw[:], float).reshape(shape)


def correlation(image: np.ndarray, other: np.ndarray, depth_step_m: float) -> float:
    """Below 300 m, after a Laplacian, with each depth scaled to equal strength by at most 100."""

    def balanced(values: np.ndarray) -> np.ndarray:
        deep = laplace(values.astype(float))[..., int(np.ceil(300 / depth_step_m)) :]
        strength = np.sqrt(np.mean(deep.reshape(-1, deep.shape[-1]) ** 2, axis=0))
        return np.ravel(deep / np.maximum(strength, strength.max() / 100))

    return float(np.corrcoef(balanced(image), balanced(other))[0, 1])
