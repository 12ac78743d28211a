"""Waveform inversion by Adam, with a loss that ignores each trace's gain."""

import torch
from earth import smooth, solver, true, z

import echolith.torch

start = smooth + 300 * (z > 445)
modeller, recorded = solver(start), torch.from_numpy(solver(true).forward())


def velocity(knots: torch.Tensor) -> torch.Tensor:
    """Any network could stand here. This one interpolates a coarse, smooth change."""
    change = torch.nn.functional.interpolate(knots, start.shape, mode="bicubic", align_corners=True)
    return torch.tensor(start, dtype=torch.float32) + change[0, 0]


knots = torch.zeros(1, 1, 13, 7, requires_grad=True)
optimizer = torch.optim.Adam([knots], lr=10, eps=1e-15)
for _ in range(40):
    optimizer.zero_grad()
    traces = echolith.torch.forward(modeller, velocity(knots))
    likeness = (traces * recorded).sum(-1) / (traces.norm(dim=-1) * recorded.norm(dim=-1))
    (1 - likeness).mean().backward()
    optimizer.step()

first, last = ((velocity(it) - torch.tensor(true)).norm() for it in (0 * knots, knots))
print("the velocity's error falls to", (last / first).item())
