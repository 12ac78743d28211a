import pickle

import numpy as np
import pytest
from conftest import SPACING, blobs, error, layers, line, solver_of
from scipy.special import hankel2

import echolith

TTI = {"epsilon": 0.2, "delta": 0.1, "tilt_deg": 25, "density": layers(81) - 200}
IN_TIME = {"migrate.method": "kirchhoff-time"}


def cube():
    receivers = [(x, y, 10) for x in range(20, 300, 60) for y in range(20, 200, 60)]
    return echolith.Survey([(150, 100, 10)], receivers, 126, 0.004)


def test_traces_are_those_of_the_exact_solution():
    survey = echolith.Survey([200, 200], [(500, 240), (700, 120)], 176, 0.004)
    traces = solver_of(layers(81, below=2000), survey).forward()
    hz = np.fft.rfftfreq(2048, 0.004)[1:]
    spectrum = np.fft.rfft(echolith.ricker(15).sampled(2048, 0.004))[1:]
    for trace, receiver in zip(traces[0], survey.receivers[0], strict=True):
        green = -0.25j * hankel2(0, 2 * np.pi * hz * np.hypot(*(receiver - 200)) / 2000)
        assert error(trace, np.fft.irfft(np.r_[0, spectrum * green])[:176]) < 0.01


@pytest.mark.parametrize(
    "velocity, survey, medium, options",
    [
        (layers(81), line(), {}, {}),
        (layers(81), line(), {}, {"free_surface": True}),
        (layers(81), line(), TTI, {}),
        (layers(31, 21), cube(), {}, {"wavelet": echolith.ricker(8)}),
    ],
)
def test_the_jacobian_passes_the_dot_test(velocity, survey, medium, options):
    jacobian = solver_of(velocity, survey, medium=medium, **options).jacobian()
    change = np.random.default_rng(1).normal(size=jacobian.shape[1])
    scattered = jacobian @ change
    traces = scattered + np.random.default_rng(2).normal(0, scattered.std(), scattered.shape)
    assert (jacobian.T @ traces) @ change == pytest.approx(scattered @ traces, rel=1e-4)


@pytest.mark.parametrize(
    "velocity, survey, peak_hz", [(layers(81), line(), 15), (layers(31, 21), cube(), 8)]
)
def test_the_jacobian_is_the_derivative_of_the_traces(velocity, survey, peak_hz):
    solver, change = solver_of(velocity, survey, echolith.ricker(peak_hz)), blobs(velocity.shape, 3)
    plus, minus = (solver.forward(velocity + step * change) for step in (2, -2))
    assert error(solver.jacobian() @ change.ravel(), (plus - minus).ravel() / 4) < 0.01


def test_a_velocity_far_from_the_models_gives_its_own_traces():
    for other in [layers(81, below=3000), 0.7 * layers(81)]:
        assert error(solver_of(layers(81)).forward(other), solver_of(other).forward()) < 1e-5


@pytest.mark.parametrize("options", [{}, {"free_surface": True}, {"medium": TTI}])
def test_a_velocity_near_the_models_gives_its_own_traces_too(options):
    # A receiver beside the source hears the grid.
    survey = echolith.Survey([(20, 15)], [(x, 10) for x in range(200, 801, 100)], 176, 0.004)
    # So does a step in the velocity.
    uniform = layers(81, below=2000)
    solver = solver_of(uniform, survey, **options)
    for share in (0.97, 1.03, 1.1):
        expected = solver_of(share * uniform, survey, **options).forward()
        assert error(solver.forward(share * uniform), expected) < 0.015
    plus, minus = (solver.forward(share * uniform) for share in (1.003, 0.997))
    assert error(solver.jacobian() @ uniform.ravel(), (plus - minus).ravel() / 0.006) < 0.01


def test_modelling_sees_all_that_the_records_reach():
    survey = echolith.Survey([(20, 200)], [(100, 200)], 251, 0.004)
    uniform = layers(81, below=2000)
    walled = np.where(np.arange(81)[:, None] < 60, uniform, 3000)
    late = [np.abs(solver_of(it, survey).forward()[..., 140:]).max() for it in (uniform, walled)]
    assert late[1] > 20 * late[0]


def test_a_solvers_inputs_cannot_be_changed_behind_it():
    solver = solver_of(layers(81))
    with pytest.raises(ValueError, match="read-only"):
        solver.model.velocity *= 1.1
    with pytest.raises(AttributeError, match="make a new Solver"):
        solver.wavelet = echolith.ricker(6)


def test_a_volume_brings_its_grid_to_a_model():
    grid = echolith.Grid.of((81, 46), 10, (0, -50))
    assert echolith.Model(echolith.Volume(layers(81), grid)).grid == grid


def test_traces_of_the_other_sign_give_an_image_of_the_other_sign():
    solver = solver_of(layers(81))
    traces = solver.forward()
    assert error(solver.migrate(-traces), -solver.migrate(traces)) < 1e-4


def test_any_dtype_and_order_give_the_same_traces():
    expected, velocity = solver_of(layers(81)).forward(), layers(81)
    for given in [
        velocity.astype(">f8"),
        np.asfortranarray(velocity.astype(np.int16)),
        np.repeat(velocity, 2, axis=1)[::-1, ::2],
        velocity.tolist(),
    ]:
        assert np.array_equal(solver_of(given).forward(), expected)
    assert np.array_equal(pickle.loads(pickle.dumps(solver_of(velocity))).forward(), expected)


def test_samples_serve_as_a_wavelet():
    sampled = solver_of(layers(81), wavelet=echolith.ricker(15).sampled(60, 0.004))
    # A receiver on the source hears the grid, so both need the same one.
    expected = solver_of(layers(81), max_hz=sampled.max_hz).forward()
    assert sampled.max_hz == pytest.approx(37.5, 0.02) and error(sampled.forward(), expected) < 1e-3


def test_shots_may_be_chosen_and_may_differ_in_their_receivers():
    whole, receivers = solver_of(layers(81)).forward(), line().receivers.copy()
    receivers[1, 5:9] = np.nan
    solver = solver_of(layers(81), echolith.Survey(line().sources, receivers, 176, 0.004))
    whole[1, 5:9] = 0
    assert error(solver.forward(shots=[2, 1]), whole[[2, 1]]) < 1e-4
    jacobian = solver.jacobian(shots=[1])
    scattered = jacobian @ np.ones(81 * 46)
    assert (jacobian.T @ scattered).sum() == pytest.approx(scattered @ scattered, rel=1e-4)


def test_reflections_alone_image_as_a_peak_at_the_step():
    background = solver_of(layers(81, below=2000))
    image = background.migrate(solver_of(layers(81)).forward() - background.forward())
    assert image.shape == (81, 46)
    assert sorted(np.argsort(image[40])[-2:]) == [29, 30]
    assert image[40, 29] == pytest.approx(image[40, 30], rel=0.15)


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda: solver_of(layers(81)).forward(layers(81).T), r"expected \(81, 46\).*transposed"),
        (lambda: solver_of(layers(81)).migrate(np.zeros((3, 41))), r"expected \(3, 41, 176\)"),
        (lambda: solver_of(layers(81)).forward(shots=[3]), "shots: index 3"),
        (lambda: solver_of(layers(81)).forward(np.nan * layers(81)), "velocity is NaN"),
        (lambda: solver_of(layers(81) / 1000), "between 50 and 10000 m/s"),
        (lambda: solver_of(layers(81) + 0j), "real numbers"),
        (lambda: solver_of(layers(21)), r"sources\[1\] is \[405.0, 15.0\], outside the model"),
        (lambda: solver_of(layers(81)).forward(shots=[]), "one or more shots"),
        (lambda: solver_of(layers(81)).migrate(np.ones((3, 41, 176)), IN_TIME), "output.dir"),
        (lambda: solver_of(layers(81), cube()), r"expected \(x, z\)"),
        (lambda: solver_of(layers(81), medium={"rho": 1000}), "rho"),
        (lambda: solver_of(layers(81), medium={"density": layers(80)}), r"expected \(81, 46\)"),
        (lambda: solver_of(layers(81), device="gpu"), "auto, cpu or cuda"),
        (lambda: echolith.Model(layers(81), [SPACING] * 3), "one number or 2"),
        (lambda: echolith.Survey([(0, 0)], np.zeros((2, 5, 2)), 9, 1), r"\(1, receivers, 2\)"),
        (lambda: echolith.Solver(echolith.Model(layers(81), 10), line()).forward(), "a wavelet"),
    ],
)
def test_bad_input_says_what_was_expected(call, words):
    with pytest.raises(echolith.InputError, match=words):
        call()


def test_too_little_memory_says_how_much_is_needed():
    with pytest.raises(echolith.MemoryLimitError) as refusal:
        solver_of(layers(81), memory="1MB").forward()
    solver_of(layers(81), memory=refusal.value.needed_bytes).forward()
