"""The examples, and the code in the manual."""

import runpy
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parents[2]
matplotlib.use("agg")


@pytest.mark.parametrize(
    "name, low, high", [("migrate", 435, 455), ("least_squares", 0, 0.6), ("invert_adam", 0, 0.8)]
)
def test_an_example_prints_a_good_figure(name, low, high, capsys, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/python")
    runpy.run_path(str(ROOT / f"examples/python/{name}.py"))
    assert low < float(capsys.readouterr().out.removesuffix(" m\n").split()[-1]) < high


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_code_of_a_page_runs(page, job):
    Path("job.toml").write_text('velocity.file = "start.sgy"\nshots.files = ["shots.sgy"]')
    fenced = (ROOT / page).read_text().split("```")[1::2]
    blocks = [block.removeprefix("py\n") for block in fenced if block.startswith("py\n")]
    assert blocks
    exec("".join(blocks), {})
