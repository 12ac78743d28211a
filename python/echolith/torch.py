"""Modelling as a step that PyTorch differentiates."""

import warnings
from typing import Any

import torch
from numpy.typing import ArrayLike

from ._arguments import Floats
from .errors import EcholithWarning, InputError
from .solver import Solver, _Operator

# The band is whole up to this multiple of max_hz.
_WHOLE_BAND = 1.1
_MOST_ENERGY_BEYOND = 0.01


def _array(tensor: torch.Tensor) -> Floats:
    return tensor.detach().to("cpu", torch.float32).numpy()


class _Propagation(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, velocity: torch.Tensor, operator: _Operator, hold: bool) -> Any:
        context.operator = operator
        return torch.from_numpy(operator.forward(hold)).to(velocity)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, residuals: torch.Tensor) -> Any:
        gradient = context.operator.adjoint(_array(residuals))
        return torch.from_numpy(gradient).to(residuals), None, None


def forward(
    solver: Solver,
    velocity: torch.Tensor,
    wavelet: torch.Tensor | None = None,
    *,
    shots: ArrayLike | None = None,
) -> torch.Tensor:
    """The traces of `solver` in `velocity`, as (shot, receiver, sample), of its dtype and device.

    `wavelet` takes the place of the solver's, within its band. It has samples from time zero at the
    survey's interval, as (sample,) or (shot, sample). `shots` picks some of them, counted from 0;
    the wavelets are then those shots' own, in that order.

    Both tensors get gradients. For the velocity's, every shot's source wavefield is held until the
    backward pass; if they do not fit, take fewer `shots` at a time, each with its backward pass.
    """
    velocity = torch.as_tensor(velocity)
    if velocity.is_complex():
        raise InputError(f"velocity must be real numbers, and is of dtype {velocity.dtype}")
    if velocity.dtype != torch.float64:
        velocity = velocity.to(torch.float32)
    hold = torch.is_grad_enabled() and velocity.requires_grad
    operator = _Operator(solver, _array(velocity), shots, hold, impulse=wavelet is not None)
    if wavelet is None:
        return _Propagation.apply(velocity, operator, hold)

    # Traces are linear in the wavelet, so one propagation of an impulse serves for any.
    wavelet, (count, _, samples) = torch.as_tensor(wavelet).to(velocity), operator.shape
    if wavelet.shape[:-1] not in [(), (count,)] or wavelet.dim() == 0 or wavelet.numel() == 0:
        raise InputError(
            f"wavelet has the shape {tuple(wavelet.shape)}; expected (samples,) or "
            f"({count}, samples)"
        )
    length = 1 << (samples + wavelet.shape[-1]).bit_length()
    spectrum = torch.fft.rfft(wavelet, length)
    energy, hz = spectrum.detach().abs().square(), solver.max_hz
    beyond = energy[..., int(_WHOLE_BAND * hz * length * solver.survey.interval_s) + 1 :]
    if beyond.sum() > _MOST_ENERGY_BEYOND * energy.sum():
        text = f"the wavelet's part above {hz:.3g} Hz is left out; give the solver a higher max_hz"
        warnings.warn(text, EcholithWarning, stacklevel=2)
    responses = torch.fft.rfft(_Propagation.apply(velocity, operator, hold), length)
    return torch.fft.irfft(responses * spectrum.unsqueeze(-2), length)[..., operator.lead : samples]
