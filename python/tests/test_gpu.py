"""The GPU's path, on the stand-in for the driver that the Rust tests have built."""

import os
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parent
SCRIPT = """
import echolith
from conftest import error, layers, solver_of
def gradient(device):
    survey = echolith.Survey([100, 10], [(200, 10), (300, 10)], 100, 0.004)
    solver = solver_of(layers(41), survey, echolith.ricker(10), device=device)
    return solver.jacobian().T @ solver.forward().ravel()
assert error(gradient("cuda"), gradient("cpu")) < 1e-4
"""


def test_a_gpu_finds_the_nvrtc_that_pip_installed(tmp_path):
    stand_in = max(TESTS.parents[1].glob("target/tmp/cuda-stand-in-*"), key=os.path.getmtime)
    for folder, name in [("driver", "libcuda.so.1"), ("nvidia/cu13/lib", "libnvrtc.so.13")]:
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / name).symlink_to(stand_in / name)
    paths = {"LD_LIBRARY_PATH": str(tmp_path / "driver"), "PYTHONPATH": f"{TESTS}:{tmp_path}"}
    subprocess.run([sys.executable, "-c", SCRIPT], env=os.environ | paths, check=True)
