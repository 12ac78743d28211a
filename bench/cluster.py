"""Measures what docs/performance.md quotes: rank 0 behind a slow link, and rank 0's memory.

    python bench/cluster.py link      five testbed hosts, 400 shots that each light a quarter
    python bench/cluster.py memory    500 and 5,000 tiny shots on three ranks

Build first with `cargo build --release`. It needs Open MPI 4 and what the testbed needs.
"""

import argparse
import json
import statistics
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import Any

PROJECT = Path(__file__).resolve().parent.parent
TESTBED = str(PROJECT / "scripts/testbed/testbed")
SPACING_M = 10


class Survey:
    """A two-layer model with modelled shots, each of which lights a quarter of it."""

    def __init__(self, echolith: str, folder: Path, shape: tuple[int, int], shots: int) -> None:
        self.echolith, self.folder = echolith, folder
        columns, depths = shape
        column = [2000.0 if z < depths // 2 else 2500.0 for z in range(depths)]
        (folder / "v.bin").write_bytes(struct.pack(f"<{depths}f", *column) * columns)
        length_m = (columns - 1) * SPACING_M
        spread_m = length_m / 8
        common = f"""
            velocity = {{ file = "v.bin", shape = {list(shape)}, spacing = [10, 10] }}
            wavelet.ricker_hz = {min(15, depths / 2)}
            propagation.aperture_m = {length_m / 16}
        """
        (folder / "job.toml").write_text(f'{common}shots.files = ["data/shots.sgy"]')
        (folder / "model.toml").write_text(f"""{common}
            output.dir = "data"
            [survey]
            sources.first = [{spread_m}, 10]
            sources.step = {(length_m - 2 * spread_m) / shots}
            sources.count = {shots}
            receivers = {{ first = [{-spread_m / 2}, 10], step = {spread_m / 4}, count = 5 }}
            moving = true
            record_s = {0.2 + depths * SPACING_M / 1500}
            interval_s = 0.008
        """)
        self.run([echolith, "model", "model.toml"])

    def run(self, command: list[str]) -> None:
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise SystemExit(done.stderr)

    def migrate(self, ranks: int, root_rate: str, *settings: str) -> dict[str, Any]:
        command = [TESTBED, "run", str(ranks), "none", root_rate, self.echolith, "migrate"]
        command += ["job.toml", "--ranks", str(ranks), "--threads", "1"]
        self.run(command + [f"--set=cluster.{setting}" for setting in settings])
        report: dict[str, Any] = json.loads((self.folder / "out/report.json").read_text())
        return report


def link(echolith: str, folder: Path, repeats: int) -> None:
    survey = Survey(echolith, folder, (800, 80), 400)
    # Hosts that share cores hand them to rank 0 while they wait for its link, which real hosts
    # cannot. So the rate is the one that doubles a flat run in which rank 0 only collects.
    collector = ["collect=flat", "relays=[0]"]
    free = survey.migrate(5, "none", *collector)
    rate = f"{8 * free['root_bytes_received'] / (2 * free['seconds']) / 1000:.0f}kbit"
    print(f"rank 0's link: {rate}")
    print("| Run | No shaping | Slow link | Ratio | Bytes to rank 0 |")
    for name, settings, times in [
        ("flat, rank 0 only collects", collector, 1),
        ("flat", ["collect=flat"], 1),
        ("default", [], repeats),
    ]:
        pairs = [[survey.migrate(5, r, *settings) for r in ("none", rate)] for _ in range(times)]
        fast, slow = (statistics.median(pair[i]["seconds"] for pair in pairs) for i in (0, 1))
        received = pairs[0][0]["root_bytes_received"]
        print(f"| {name} | {fast:.2f} s | {slow:.2f} s | {slow / fast:.2f} | {received:,} |")


def memory(echolith: str, folder: Path, counts: list[int]) -> None:
    print("| Shots | Seconds | Rank 0's peak memory |")
    for shots in counts:
        report = Survey(echolith, folder, (200, 10), shots).migrate(3, "none")
        assert report["shots_stacked"] == shots
        peak_mb = report["ranks"][0]["peak_memory_bytes"] / 1e6
        print(f"| {shots:,} | {report['seconds']:.1f} | {peak_mb:.1f} MB |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Benchmarks of the shot farm")
    parser.add_argument("what", choices=["link", "memory"])
    parser.add_argument("--echolith", type=Path, default=PROJECT / "target/release/echolith")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--shots", type=int, nargs="+", default=[500, 5000])
    arguments = parser.parse_args()
    echolith = str(arguments.echolith.resolve())
    with tempfile.TemporaryDirectory() as folder:
        if arguments.what == "link":
            link(echolith, Path(folder), arguments.repeats)
        else:
            memory(echolith, Path(folder), arguments.shots)


if __name__ == "__main__":
    main()
