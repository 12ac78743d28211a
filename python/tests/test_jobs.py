import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import SPACING, error, layers, line, solver_of

import echolith

COMMAND = Path(sys.executable).with_name("echolith")
JOB = """velocity.file = "start.sgy"
shots.files = ["shots.sgy"]
wavelet = { ricker_hz = 15, delay_s = 0.1 }
output.spacing = [10, 10]
"""


def test_arrays_a_dict_a_file_and_the_command_give_one_image(job):
    Path("job.toml").write_text(JOB)
    result = echolith.migrate("job.toml")
    assert result.grid == echolith.Grid.of((81, 46), SPACING)
    assert result.report == json.loads(Path("out/report.json").read_text())
    assert np.array_equal(echolith.read_volume(result.path), result.image)

    keys = {"output.spacing": np.array([10, 10]), "output": {"dir": Path('a "b" [c]')}}
    traces = echolith.read_shots("shots.sgy").traces
    subprocess.run([COMMAND, "migrate", "job.toml", "--restart", "--ranks", "2"], check=True)
    for image in [
        echolith.migrate(job, keys).image,
        solver_of(layers(81, below=2000)).migrate(traces),
        echolith.read_volume("out/image.sgy"),
    ]:
        assert error(image, result.image) < 1e-4


def test_the_wheels_command_runs_the_demo_on_two_ranks():
    subprocess.run([COMMAND, "demo", "--ranks", "2"], check=True, timeout=600)
    report = json.loads(Path("demo/out/report.json").read_text())
    assert report["shots_stacked"] == 32 and len(report["ranks"]) == 2


def test_a_job_models_what_a_solver_does(job):
    density = 3000 - layers(81) / 2
    np.save("density.npy", density)
    keys = {"velocity.file": "true.sgy", "medium.density": "density.npy", "output.dir": "[out]"}
    result = echolith.model(job, keys)
    echolith.model(job, {**keys, "wavelet.ricker_hz": 6})
    assert np.array_equal(result.survey.receivers, line().receivers)
    assert error(result.traces, solver_of(layers(81), medium={"density": density}).forward()) < 1e-4
    with pytest.raises(AttributeError, match="comes of migrate"):
        _ = result.image


@pytest.mark.filterwarnings("ignore::echolith.EcholithWarning")
def test_the_other_commands_give_their_results(job):
    inverted = echolith.invert(job, {"invert": {"bands_hz": [12], "iterations": 2}})
    misfits = inverted.report["stages"][0]["misfits"]
    assert inverted.velocity.shape == (81, 46) and misfits[-1] < misfits[0]
    assert echolith.tomo(job, {"output.dir": "tomo"}).velocity[40, 10] == pytest.approx(2000, 0.03)
    in_time = echolith.migrate(job, {"migrate.method": "kirchhoff-time", "output.dir": "time"})
    assert in_time.grid == echolith.read_volume(in_time.path).grid
    assert in_time.volume.to_xarray().sel(x=400).idxmax() == pytest.approx(0.295, abs=0.008)
    Path("job.toml").write_text(JOB)
    printed = subprocess.check_output([COMMAND, "check", "job.toml", "--json"])
    assert echolith.check("job.toml").report.keys() == json.loads(printed).keys()
    assert echolith.plan(job).report == json.loads(Path("out/plan.json").read_text())


def test_bad_jobs_raise_and_end_the_command_with_status_2(job):
    with pytest.raises(echolith.InputError, match="ricker_hz"):
        echolith.migrate(job, {"wavelet.riker_hz": 3})
    with pytest.raises(TypeError, match="keys"):
        echolith.migrate(job, raw=True)
    assert subprocess.run([COMMAND, "migrate", "none.toml"], capture_output=True).returncode == 2


def test_a_rotated_cube_and_uneven_shots_come_back_from_their_files():
    directions = (0.6, 0.8), (-0.8, 0.6)
    grid = echolith.Grid((5, 4, 46), (25, 12.5, 4), (0, 0, 8), (5e5, 6e6), directions)
    echolith.write_volume("cube.sgy", layers(5, 4), grid)
    cube = echolith.read_velocity("cube.sgy")
    assert np.array_equal(cube, layers(5, 4))
    assert cube.grid.locate([5e5 + 30, 6e6 + 40, 9]) == pytest.approx([50, 0, 9], abs=0.01)

    receivers = [5e5, 6e6, 5] + np.random.default_rng(1).integers(0, 99, (2, 3, 3)) / 2
    traces = np.random.default_rng(2).normal(size=(2, 3, 7)).astype(np.float32)
    receivers[1, 2], traces[1, 2] = np.nan, 0
    survey = echolith.Survey([(5e5, 6e6, 3), (5e5 + 9, 6e6, 3)], receivers, 7, 0.002, start_s=0.1)
    echolith.write_shots("shots.sgy", traces, survey)
    found = echolith.read_shots("shot*.sgy")
    assert np.array_equal(found.traces, traces) and found.survey.start_s[0, 0] == 0.1
    assert np.array_equal(found.survey.receivers, receivers, equal_nan=True)


def test_only_a_file_that_came_from_an_array_is_replaced():
    Path("field.sgy").write_bytes(b"precious")
    with pytest.raises(echolith.InputError, match="would be replaced"):
        echolith.write_volume("field.sgy", layers(9), spacing=5)
    assert Path("field.sgy").read_bytes() == b"precious"
    echolith.write_volume("field.sgy", layers(9), spacing=5, force=True)
    echolith.write_volume("field.sgy", layers(7), spacing=5)
    assert echolith.read_volume("field.sgy").grid.shape == (7, 46)
