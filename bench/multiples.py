"""What removing multiples costs beside an RTM, and what it does to the Viking shots.

    python bench/multiples.py [--viking viking_small.segy]

Build first with `cargo build --release`.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import segyio
from scipy.signal import hilbert

from sharing import PROJECT, Site


def cost(site: Site, shots: int) -> None:
    velocity = np.full((150 + 2 * shots, 150), 2100, "f4")
    velocity[:, :25], velocity[:, 110:] = 1500, 2300
    np.save(site.folder / "v.npy", velocity)
    common = 'velocity = { file = "v.npy", spacing = [10, 10] }\n'
    (site.folder / "job.toml").write_text(f"""{common}wavelet.ricker_hz = 15
        propagation.free_surface = true
        [survey]
        sources = {{ first = [1400, 8], step = 20, count = {shots} }}
        receivers = {{ first = [-1300, 10], step = 20, count = 63 }}
        moving = true\nrecord_s = 2\ninterval_s = 0.004""")
    site.run("model")
    (site.folder / "out/shots.sgy").rename(site.folder / "shots.sgy")
    (site.folder / "job.toml").write_text(f'{common}shots.files = ["shots.sgy"]')
    without, with_ = (
        site.run("migrate", f"conditioning.demultiple={it}") for it in ("false", "true")
    )
    share = with_["seconds"] / without["seconds"] - 1
    peaks = " and ".join(f"{it['peak_memory_bytes'] / 1e6:.0f}" for it in (without, with_))
    print(f"{shots} shots: RTM takes {without['seconds']:.1f} s, and {share:.0%} more; {peaks} MB")


def viking(site: Site, shots: Path) -> None:
    depths_m = np.arange(0, 1505, 5)
    column = np.interp(depths_m, [0, 360, 420, 1500], [1490, 1490, 1750, 2200])
    np.save(site.folder / "v.npy", np.tile(column, (141, 1)).astype("f4"))
    (site.folder / "job.toml").write_text(f"""velocity = {{ file = "v.npy", spacing = [25, 5] }}
        shots = {{ files = ["{shots}"], length_unit = "m" }}""")
    for method in ("rtm", "kirchhoff-depth"):
        strengths = []
        for sets in (["conditioning.demultiple=false"], []):
            site.run("migrate", f"migrate.method={method}", *sets)
            with segyio.open(site.folder / "out/image.sgy", ignore_geometry=True) as file:
                z_m = np.arange(len(file.samples)) * file.bin[segyio.BinField.Interval] / 1e3
            envelope = np.abs(hilbert(site.image()))
            at_seabed = envelope[:, abs(z_m - 360) < 60].max(1)
            lit = envelope[at_seabed > at_seabed.max() / 2].mean(0)
            strengths.append(np.array([lit[abs(z_m - it) < 30].max() for it in (365, 830)]))
        seabed, multiple = strengths[1] / strengths[0]
        print(f"{method}: the seabed keeps {seabed:.1%}, and its multiple {multiple:.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Benchmarks of the removal of multiples")
    parser.add_argument("--echolith", type=Path, default=PROJECT / "target/release/echolith")
    parser.add_argument("--viking", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if given.viking:
            viking(Site(given.echolith, Path(folder)), given.viking.resolve())
        else:
            for count in (50, 200):
                cost(Site(given.echolith, Path(folder)), count)
