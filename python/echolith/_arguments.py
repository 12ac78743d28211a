"""Turns what callers give into what the native module takes, or says what is wrong with it."""

import json
import operator
import os
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import InputError

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
PathLike = str | os.PathLike[str]
Keys = Mapping[str, Any]
Device = Literal["auto", "cpu", "cuda"]


def real(name: str, values: ArrayLike, dtype: type) -> NDArray[Any]:
    """`values` in C order, from any real dtype and any order."""
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked values; fill them")
    try:
        # A tensor may be in a graph, or on a GPU.
        array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    except ValueError as error:
        raise InputError(f"{name} is not an array of one shape: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be real numbers, and is of dtype {array.dtype}")
    return np.require(array, dtype, ["C", "A", "E"])


def fixed(values: NDArray[Any]) -> NDArray[Any]:
    """A copy that cannot be written to."""
    copy = values.copy()
    copy.flags.writeable = False
    return copy


class Fixed:
    """A solver loads its inputs once, so a later change to them would be only half obeyed."""

    def __setattr__(self, name: str, value: object) -> None:
        if name in self.__dict__ and name != "progress" and not name.startswith("_"):
            raise AttributeError(f"{name} cannot change; make a new {type(self).__name__}")
        super().__setattr__(name, value)


def shaped(name: str, values: ArrayLike, shape: tuple[int, ...], axes: str) -> Floats:
    array = real(name, values, np.float32)
    if array.shape != shape:
        hint = "; is it transposed?" if array.shape == shape[::-1] else ""
        raise InputError(f"{name} has the shape {array.shape}; expected {shape}, as {axes}{hint}")
    return array


def count(name: str, value: int, most: int) -> int:
    if not hasattr(value, "__index__") or not 1 <= operator.index(value) <= most:
        raise InputError(f"{name} is {value!r}, and must be a whole number from 1 to {most}")
    return operator.index(value)


def compute(
    threads: int | None, device: Device, memory: float | str | None
) -> tuple[int | None, str, str | None]:
    limit = memory if memory is None or isinstance(memory, str) else f"{memory:.0f}"
    return None if threads is None else count("threads", threads, 4096), str(device), limit


def _toml(key: str, value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, str | os.PathLike):
        return json.dumps(os.fspath(value), ensure_ascii=False)
    if isinstance(value, bool | int | float):
        return repr(value).lower()
    if isinstance(value, list | tuple | range):
        return f"[{', '.join(_toml(key, item) for item in value)}]"
    raise InputError(f"{key} is a {type(value).__name__}, which a job cannot hold")


def assignments(keys: Keys | None, prefix: str = "") -> Iterator[str]:
    """Each key as `--set` takes it. Keys are nested or dotted, and None leaves one out."""
    for name, value in (keys or {}).items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping):
            yield from assignments(value, f"{key}.")
        elif value is not None:
            yield f"{key}={_toml(key, value)}"
