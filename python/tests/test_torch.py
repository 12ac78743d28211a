import numpy as np
import pytest
import torch
from conftest import blobs, error, layers, solver_of

import echolith

WAVELET = torch.tensor(echolith.ricker(14, 0.11).sampled(60, 0.004), dtype=torch.float64)


def slopes(loss, point, direction):
    """How fast the loss's remainder after its first derivative falls, as the step is halved."""
    point = point.clone().requires_grad_()
    value = loss(point)
    slope = (torch.autograd.grad(value, point)[0] * direction).sum()
    with torch.no_grad():
        rests = [
            abs(loss(point + h * direction) - value - h * slope) for h in (1, 0.5, 0.25, 0.125)
        ]
    return -np.diff(np.log2(rests))


# The second is too far from the solver's model for its grids to serve.
@pytest.mark.parametrize("below, wavelet", [(2400, None), (3000, None), (2400, WAVELET)])
def test_the_velocitys_gradient_passes_a_taylor_test(below, wavelet):
    solver, recorded = solver_of(layers(81)), torch.tensor(solver_of(layers(81) + 30).forward())

    def loss(velocity):
        return (echolith.torch.forward(solver, velocity, wavelet) - recorded).square().sum()

    point, direction = torch.tensor(layers(81, below=below)), torch.tensor(8 * blobs((81, 46), 1))
    assert slopes(loss, point, direction) == pytest.approx(2, abs=0.1)


def test_the_wavelets_gradient_passes_a_taylor_test():
    solver, velocity = solver_of(layers(81)), torch.tensor(layers(81))

    def loss(wavelets):
        return echolith.torch.forward(solver, velocity, wavelets).pow(4).sum()

    direction = 0.02 * torch.stack([WAVELET.roll(by) for by in (0, 1, 3)])
    assert slopes(loss, WAVELET.repeat(3, 1), direction) == pytest.approx(2, abs=0.1)


def test_the_traces_are_the_solvers_own():
    solver, velocity = solver_of(layers(81)), torch.tensor(layers(81), requires_grad=True)
    traces = echolith.torch.forward(solver, velocity)
    assert traces.dtype == torch.float64
    assert error(traces.detach(), solver.forward()) < 1e-4
    expected = solver_of(layers(81), wavelet=echolith.ricker(14, 0.11), max_hz=solver.max_hz)
    with torch.no_grad():
        assert error(echolith.torch.forward(solver, velocity, WAVELET), expected.forward()) < 2e-3


def test_held_wavefields_give_the_gradient_of_fresh_ones():
    solver, velocity = solver_of(layers(81)), torch.tensor(layers(81), requires_grad=True)
    first, second = (echolith.torch.forward(solver, velocity, shots=it) for it in ([0, 2], [1]))
    loss = (first.square().sum() + second.square().sum()) / 2
    expected = solver.jacobian().T @ solver.forward().ravel()
    for _ in range(2):
        assert (
            error(torch.autograd.grad(loss, velocity, retain_graph=True)[0].ravel(), expected)
            < 1e-4
        )


def test_a_wavelet_beyond_the_band_is_warned_of():
    sharp = torch.tensor(echolith.ricker(40).sampled(30, 0.004))
    with pytest.warns(echolith.EcholithWarning, match="max_hz"):
        echolith.torch.forward(solver_of(layers(81)), torch.tensor(layers(81)), sharp)


def test_held_passes_share_one_limit_on_memory():
    solver = solver_of(layers(81), memory="60MB", threads=1)
    velocity, held = torch.tensor(layers(81), requires_grad=True), []
    with pytest.raises(echolith.MemoryLimitError):
        for _ in range(60):
            held.append(echolith.torch.forward(solver, velocity, shots=[0]))
    assert len(held) > 1
    held.clear()
    echolith.torch.forward(solver, velocity, shots=[0]).sum().backward()
