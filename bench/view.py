"""Times slices of 1 GB volumes through `echolith view`, and reads the server's peak memory.

Usage: python bench/view.py ECHOLITH FOLDER [--keep]

The volumes are written to FOLDER, and removed afterwards unless --keep is given; kept ones are used
again. They are folded layers under white noise, which is hard on both JPEG and the codec. Each
picture is of a new slice, for a window of 1600 by 900 pixels. "Cold" drops the file from the page
cache before each.
"""

import http.client
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import numpy as np

from index_survey import forget, read_s

Shape = tuple[int, int, int]
SHAPES = {"deep.sgy": (500, 500, 1000), "wide.sgy": (1000, 1000, 200)}
COMPRESSED = "deep.ez"
# The horizontal and the vertical axis, and whether the picture may be a draft.
SLICES = {
    "inline": (1, 2, False),
    "crossline": (0, 2, False),
    "depth": (0, 1, False),
    "depth, in full": (0, 1, True),
}
REPEATS = 7


def write_cube(path: Path, shape: Shape) -> None:
    inlines, crosslines, samples = shape
    fields = [
        ("before_sampling", "V114"),
        ("sampling", ">2u2"),
        ("before_place", "V62"),
        ("place", ">4i4"),
        ("before_samples", "V44"),
        ("samples", f">{samples}f4"),
    ]
    line, across = np.zeros(crosslines, fields), np.arange(crosslines)
    line["sampling"] = samples, 4000
    random = np.random.default_rng(0)
    pulse = np.diff(np.exp(-(np.linspace(-3, 3, 21) ** 2)), 2)
    layers = np.convolve(random.laplace(size=samples + 200), pulse, "same")
    header = np.zeros(1800, ">u2")
    header[[1608, 1610, 1612]] = 4000, samples, 5
    with path.open("wb") as file:
        file.write(header.tobytes())
        for inline in range(inlines):
            place = np.broadcast_arrays(25 * inline, 25 * across, inline + 1, across + 1)
            line["place"] = np.stack(place, axis=1)
            shift = 100 + 40 * np.sin(across / 70) + 40 * np.cos(inline / 90)
            traces = layers[shift.astype(int)[:, None] + np.arange(samples)]
            line["samples"] = traces + 0.3 * random.standard_normal(traces.shape, np.float32)
            file.write(line.tobytes())
        file.flush()
        os.fsync(file.fileno())


def fetch(url: str, page: str, **query: object) -> tuple[float, bytes]:
    """Milliseconds from connecting to the last byte, and the bytes."""
    address, start = urlsplit(url), time.perf_counter()
    connection = http.client.HTTPConnection(address.netloc)
    connection.request("GET", f"{address.path}{page}?{urlencode(query)}")
    response = connection.getresponse()
    body = response.read()
    connection.close()
    assert response.status == 200, body
    return 1e3 * (time.perf_counter() - start), body


def measure(echolith: str, path: Path) -> None:
    forget(path)
    print(f"{path.name}, {path.stat().st_size / 1e6:.0f} MB: plain cold read {read_s(path):.2f} s")
    command = [echolith, "view", str(path.parent), "--port", "0"]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    try:
        assert server.stdout
        url = server.stdout.readline().strip()
        opening_ms, body = fetch(url, "description", file=path.name)
        print(f"  opening: {opening_ms:.0f} ms")
        volume = json.loads(body)
        counts = [axis["count"] for axis in volume["axes"]]

        def picture(name: str, share: float, colours: str) -> tuple[float, int]:
            horizontal, vertical, thorough = SLICES[name]
            milliseconds, jpeg = fetch(
                url,
                "slice",
                file=path.name,
                horizontal=horizontal,
                vertical=vertical,
                at=int(share * counts[3 - horizontal - vertical]),
                left=0,
                right=counts[horizontal],
                top=0,
                bottom=counts[vertical],
                width=1600,
                height=900,
                low=volume["range"][0],
                high=volume["range"][1],
                colours=colours,
                thorough=json.dumps(thorough),
            )
            return milliseconds, len(jpeg)

        for name in SLICES:
            for colours in ["Grey", "Blue-red"]:
                shares = [(repeat + 0.5) / REPEATS for repeat in range(REPEATS)]
                times, sizes = zip(*[picture(name, at, colours) for at in shares], strict=True)
                print(
                    f"  {name}, {colours}: median {statistics.median(times):.0f} ms, "
                    f"slowest {max(times):.0f} ms, largest {max(sizes) / 1e3:.0f} kB"
                )
        for name in list(SLICES)[:3]:
            forget(path)
            print(f"  {name}, cold: {picture(name, 0.3, 'Grey')[0]:.0f} ms")
        status = Path(f"/proc/{server.pid}/status").read_text()
        print(f"  peak memory: {int(status.split('VmHWM:')[1].split()[0]) * 1024 / 1e6:.0f} MB")
    finally:
        server.kill()
        server.wait()


def main() -> None:
    echolith, folder, *flags = sys.argv[1:]
    paths = [Path(folder) / name for name in [*SHAPES, COMPRESSED]]
    for path in paths:
        if path.exists() and flags != ["--keep"]:
            sys.exit(f"{path} is in the way")
    for path in paths:
        if not path.exists() and path.name in SHAPES:
            write_cube(path, SHAPES[path.name])
        elif not path.exists():
            subprocess.run([echolith, "compress", paths[0], path, "--snr", "20"], check=True)
    for path in paths:
        measure(echolith, path)
        if flags != ["--keep"]:
            path.unlink()


if __name__ == "__main__":
    main()
