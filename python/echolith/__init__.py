"""Seismic imaging: modelling, migration and inversion, on files or on NumPy arrays.

Arrays are (x, [y,] z) and (shot, receiver, sample), in metres and seconds, with z down.
`migrate`, `model`, `invert`, `tomo`, `check` and `plan` run a job as the command does. A `Solver`
works on arrays, and `echolith.torch` makes it differentiable.
"""

import importlib
from types import ModuleType

from _echolith.native import VERSION as __version__

from .errors import ComputeError, EcholithWarning, Error, InputError, MemoryLimitError
from .files import Shots, read_shots, read_velocity, read_volume, write_shots, write_volume
from .jobs import Result, check, invert, migrate, model, plan, tomo
from .solver import Model, Ricker, Solver, ricker
from .survey import Survey
from .volume import Grid, Volume

__all__ = [
    "ComputeError",
    "EcholithWarning",
    "Error",
    "Grid",
    "InputError",
    "MemoryLimitError",
    "Model",
    "Result",
    "Ricker",
    "Shots",
    "Solver",
    "Survey",
    "Volume",
    "__version__",
    "check",
    "invert",
    "migrate",
    "model",
    "plan",
    "read_shots",
    "read_velocity",
    "read_volume",
    "ricker",
    "tomo",
    "write_shots",
    "write_volume",
]


def __getattr__(name: str) -> ModuleType:
    # PyTorch is optional, and slow to import.
    if name == "torch":
        return importlib.import_module(".torch", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
