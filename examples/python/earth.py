"""A small earth and a survey over it, which the other examples share."""

import numpy as np

import echolith

x, z = np.meshgrid(np.arange(121) * 10.0, np.arange(61) * 10.0, indexing="ij")
smooth = 2000 + 0.5 * z
# A fast lens, above a flat reflector at 445 m.
true = smooth + 200 * np.exp(-((x - 600) ** 2 + (z - 250) ** 2) / 90**2) + 300 * (z > 445)

survey = echolith.Survey(
    sources=[(at, 10) for at in range(100, 1200, 200)],
    receivers=[(at, 10) for at in range(0, 1201, 20)],
    samples=226,
    interval_s=0.004,
)


def solver(velocity: np.ndarray) -> echolith.Solver:
    return echolith.Solver(echolith.Model(velocity, spacing=10), survey, echolith.ricker(12))
