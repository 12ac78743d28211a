"""Progress, Ctrl-C, threads and forks."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import layers, solver_of

import echolith


def test_progress_is_drawn_or_told(capsys):
    shares = []
    solver_of(layers(81), progress=shares.append, threads=1).forward()
    assert shares == pytest.approx([1 / 3, 2 / 3, 1]) and not capsys.readouterr().err
    solver_of(layers(81), progress=True).forward()
    assert "/3 shots" in capsys.readouterr().err


def test_ctrl_c_stops_a_shot_and_leaves_the_solver_whole():
    # The shot would take many minutes. The timer's thread runs only if the GIL is free.
    survey = echolith.Survey([(9, 9, 9)], [(3900, 3900, 9)], 20000, 0.004)
    shares = []
    # A shell starts a job in the background with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    solver = solver_of(layers(400, 400), survey, progress=shares.append)
    for _ in range(2):
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            solver.forward()
    assert not shares


def test_an_interrupted_job_resumes(job):
    def interrupt(share):
        if share > 0:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        echolith.invert(
            job, {"invert.iterations": 1000, "invert.bands_hz": [20]}, progress=interrupt
        )
    keys = {"invert.iterations": 2, "invert.bands_hz": [20]}
    assert echolith.invert(job, keys).report["shots_resumed"] > 0


def test_threads_share_a_solver():
    solver, velocities = solver_of(layers(81)), [layers(81) + it for it in range(6)]
    expected = [solver.forward(it) for it in velocities]
    with ThreadPoolExecutor(3) as threads:
        assert np.array_equal(list(threads.map(solver.forward, velocities)), expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_process_uses_its_parents_solver(job):
    solver = solver_of(layers(81))

    def work():
        image = echolith.migrate(job, restart=True, threads=1).image
        return np.r_[
            solver.forward().ravel(), solver.jacobian() @ layers(81).ravel(), image.ravel()
        ]

    expected = work()
    child = multiprocessing.get_context("fork").Process(target=lambda: np.save("child", work()))
    child.start()
    child.join(120)
    child.kill()
    assert np.array_equal(np.load("child.npy"), expected)
