import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import echolith

SPACING = 10.0


def error(found, expected):
    return np.linalg.norm(np.asarray(found) - expected) / np.linalg.norm(expected)


def layers(*across, below=2400.0):
    """A step at 295 m."""
    return np.broadcast_to(np.where(np.arange(46) < 30, 2000.0, below), (*across, 46))


def blobs(shape, seed):
    values = gaussian_filter(np.random.default_rng(seed).normal(size=shape), 3)
    return values / values.std()


def line():
    receivers = [(x, 10) for x in range(0, 801, 20)]
    return echolith.Survey([(200, 10), (405, 15), (600, 10)], receivers, 176, 0.004)


def solver_of(velocity, survey=None, wavelet=None, medium=None, **options):
    model = echolith.Model(velocity, SPACING, **medium or {})
    wavelet = echolith.ricker(15) if wavelet is None else wavelet
    return echolith.Solver(model, survey or line(), wavelet, **options)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def job():
    """Modelled shots in files, as a dict that migrates them."""
    echolith.write_volume("true.sgy", layers(81), spacing=SPACING)
    echolith.write_volume("start.sgy", layers(81, below=2000), spacing=SPACING)
    echolith.write_shots("shots.sgy", solver_of(layers(81)).forward(), line())
    return {
        "velocity": {"file": "start.sgy"},
        "shots": {"files": ["shots.sgy"]},
        "wavelet": {"ricker_hz": 15, "delay_s": 0.1},
    }
