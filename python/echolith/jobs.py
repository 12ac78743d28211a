"""Jobs, run as the command runs them."""

import contextlib
import glob
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypedDict

from typing_extensions import Unpack

from _echolith import native

from ._arguments import Device, Floats, Keys, PathLike, assignments, compute, count
from ._listener import Listener, Progress
from .errors import InputError
from .files import Shots, read_shots
from .survey import Survey
from .volume import Grid, Volume

Job = PathLike | Keys

_MOST_BYTES_READ_AT_ONCE = 256e6


@dataclass(eq=False)
class Result:
    """What a job made.

    `report` is its `report.json`, or what `check` and `plan` print with `--json`; `text` is what
    those two print without. `notes` says how the inputs were understood, and `path` is the main
    file. The arrays depend on the command; asking for another raises AttributeError.
    """

    command: str
    report: dict[str, Any] = field(repr=False)
    notes: list[str] = field(repr=False)
    path: Path | None = None
    text: str = field(default="", repr=False)
    _volume: Volume | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self._written = self._stat()
        if self.command == "model" and self._written[0] <= _MOST_BYTES_READ_AT_ONCE:
            # Headers that only the job's own keys make sense of are refused when asked for.
            with contextlib.suppress(InputError):
                _ = self.shots

    def _stat(self) -> tuple[int, ...]:
        stat = self.path.stat() if self.path and self.command == "model" else None
        return (stat.st_size, stat.st_ino, stat.st_mtime_ns) if stat else ()

    def _require(self, name: str, *commands: str) -> None:
        if self.command not in commands:
            raise AttributeError(f"{name} comes of {' or '.join(commands)}, not of {self.command}")

    @property
    def volume(self) -> Volume:
        """The image or the velocity, with its grid."""
        self._require("a volume", "migrate", "invert", "tomo")
        assert self._volume is not None
        return self._volume

    @property
    def grid(self) -> Grid:
        return self.volume.grid

    @property
    def image(self) -> Floats:
        self._require("an image", "migrate")
        return self.volume.values

    @property
    def velocity(self) -> Floats:
        self._require("a velocity", "invert", "tomo")
        return self.volume.values

    @cached_property
    def shots(self) -> Shots:
        """Modelled shots. Over 256 MB of them are read from `path` only when first asked for."""
        self._require("a set of shots", "model")
        if self._stat() != self._written:
            raise InputError(f"{self.path} has been replaced since; give each run an output.dir")
        return read_shots(glob.escape(str(self.path)))

    @property
    def traces(self) -> Floats:
        return self.shots.traces

    @property
    def survey(self) -> Survey:
        return self.shots.survey


class Options(TypedDict, total=False):
    """The command's flags. `memory` is in bytes, or like "4GB". `progress` draws a bar or not, or
    is a function that takes the share that is done; by default a bar shows if someone may see it.
    """

    threads: int | None
    device: Device
    memory: float | str | None
    restart: bool
    force: bool
    progress: Progress


def _source(job: Job, keys: Keys | None) -> tuple[str | None, list[str]]:
    if isinstance(job, Mapping):
        sections = {name: it for name, it in job.items() if (name, it) != ("version", 1)}
        return None, [*assignments(sections), *assignments(keys)]
    if not isinstance(job, str | os.PathLike):
        raise InputError(f"a job is a path or a dict, and not a {type(job).__name__}")
    return os.fspath(job), list(assignments(keys))


def _compute(options: Options) -> tuple[int | None, str, str | None]:
    if unknown := options.keys() - Options.__annotations__:
        raise TypeError(f"no option is called {min(unknown)}; a job's own keys go in `keys`")
    return compute(options.get("threads"), options.get("device", "auto"), options.get("memory"))


def _run(command: str, job: Job, keys: Keys | None, options: Options) -> Result:
    flags = options.get("restart", False), options.get("force", False)
    with Listener(options.get("progress")) as listener:
        volume, path, report = native.run(
            listener, command, _source(job, keys), _compute(options), *flags
        )
    made = None if volume is None else Volume._of(*volume)
    return Result(command, json.loads(report), listener.notes, path and path.absolute(), "", made)


def migrate(job: Job, keys: Keys | None = None, **options: Unpack[Options]) -> Result:
    """Migrates a survey, and gives `image` and `grid`.

    `job` is a job file, or a dict of the same sections whose paths lead from the current folder.
    `keys` override its own, as `{"migrate.raw": True}` does. The job writes its usual files, and
    resumes if it was interrupted. The options are `threads`, `device`, `memory`, `restart`, `force`
    and `progress`.
    """
    return _run("migrate", job, keys, options)


def model(job: Job, keys: Keys | None = None, **options: Unpack[Options]) -> Result:
    """Models a survey, and gives `traces` and `survey`. The arguments are those of `migrate`."""
    return _run("model", job, keys, options)


def invert(job: Job, keys: Keys | None = None, **options: Unpack[Options]) -> Result:
    """Inverts the waveforms, and gives `velocity` and `grid`. The arguments are `migrate`'s."""
    return _run("invert", job, keys, options)


def tomo(job: Job, keys: Keys | None = None, **options: Unpack[Options]) -> Result:
    """Flattens the gathers, and gives `velocity` and `grid`. The arguments are `migrate`'s."""
    return _run("tomo", job, keys, options)


def check(
    job: Job, keys: Keys | None = None, *, shot: int | None = None, **options: Unpack[Options]
) -> Result:
    """Checks a job without computing it, and draws the `shot`, counted from 1."""
    listener, force = Listener(), options.get("force", False)
    drawn = None if shot is None else count("shot", shot, 1 << 40)
    report, text = native.check(listener, _source(job, keys), _compute(options), drawn, force)
    return Result("check", json.loads(report), listener.notes, text=text)


def plan(
    job: Job,
    keys: Keys | None = None,
    *,
    command: str | None = None,
    cluster: PathLike | None = None,
    nodes: int | None = None,
    ranks: int | None = None,
    **options: Unpack[Options],
) -> Result:
    """Predicts the time, memory and traffic of a `command`, here or on a `cluster` file's hosts."""
    listener, file = Listener(), None if cluster is None else os.fspath(cluster)
    nodes = None if nodes is None else count("nodes", nodes, 100_000)
    ranks = None if ranks is None else count("ranks", ranks, 100_000)
    source, resources = _source(job, keys), _compute(options)
    report, text = native.plan(listener, source, resources, command, file, nodes, ranks)
    return Result("plan", json.loads(report), listener.notes, text=text)
