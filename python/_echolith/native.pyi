from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "VERSION",
    "Linearisation",
    "Solver",
    "check",
    "main",
    "migrate_arrays",
    "plan",
    "read_shots",
    "read_volume",
    "run",
    "write_shots",
    "write_volume",
]

_Floats: TypeAlias = NDArray[np.float32]
_Doubles: TypeAlias = NDArray[np.float64]
_Path: TypeAlias = str | Path
_Numbers: TypeAlias = Sequence[float]
_Compute: TypeAlias = tuple[int | None, str, str | None]
_Source: TypeAlias = tuple[_Path | None, list[str]]
_Placement: TypeAlias = tuple[_Numbers, _Numbers, Sequence[int], _Numbers, Sequence[_Numbers], bool]
_Shot: TypeAlias = tuple[_Numbers, _Doubles, _Doubles, float, int, _Floats | None]
_Problem: TypeAlias = tuple[
    _Floats, _Placement, dict[str, _Floats], list[_Shot], tuple[_Floats, float] | None, list[str]
]
_Results: TypeAlias = tuple[tuple[_Floats, _Placement] | None, Path | None, str]

class _Listener(Protocol):
    def note(self, text: str) -> None: ...
    def warn(self, text: str) -> None: ...
    def advance(self, fraction: float, shots: int, shots_total: int) -> None: ...

VERSION: str

@final
class Solver:
    def __new__(cls, listener: _Listener, problem: _Problem, compute: _Compute) -> Solver: ...
    @property
    def max_hz(self) -> float: ...
    def at(
        self, velocity: _Floats | None, shots: list[int], is_differentiated: bool, impulse: bool
    ) -> Linearisation: ...

@final
class Linearisation:
    @property
    def lead(self) -> int: ...
    def forward(self, listener: _Listener, hold: bool) -> _Floats: ...
    def jacobian(self, listener: _Listener, change: _Floats) -> _Floats: ...
    def adjoint(self, listener: _Listener, traces: _Floats) -> _Floats: ...

def main(words: list[str], script: _Path) -> int: ...
def run(
    listener: _Listener, name: str, source: _Source, compute: _Compute, restart: bool, force: bool
) -> _Results: ...
def migrate_arrays(
    listener: _Listener, problem: _Problem, is_modelled: bool, compute: _Compute
) -> _Results: ...
def check(
    listener: _Listener, source: _Source, compute: _Compute, shot: int | None, force: bool
) -> tuple[str, str]: ...
def plan(
    listener: _Listener,
    source: _Source,
    compute: _Compute,
    name: str | None,
    cluster_file: _Path | None,
    nodes: int | None,
    ranks: int | None,
) -> tuple[str, str]: ...
def read_volume(
    listener: _Listener, path: _Path, keys: list[str], is_velocity: bool
) -> tuple[_Floats, _Placement]: ...
def write_volume(
    listener: _Listener,
    path: _Path,
    values: _Floats,
    placement: _Placement,
    like: _Path | None,
    force: bool,
) -> None: ...
def read_shots(
    listener: _Listener, keys: list[str]
) -> list[tuple[_Numbers, _Doubles, _Doubles, float, int, _Floats]]: ...
def write_shots(listener: _Listener, path: _Path, shots: list[_Shot], force: bool) -> None: ...
