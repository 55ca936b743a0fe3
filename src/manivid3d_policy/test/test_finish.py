"""The signs of a finished task, on scripted tool states and objects."""

import numpy as np
import pytest

from manivid3d_perception.scene.objects import ObjectKind
from manivid3d_policy.supervision.finish import Finish, FinishMonitor

KINDS = (
    ObjectKind(low=0.04, high=0.04, width=0.06),
    ObjectKind(low=0.07, high=0.07, width=0.15, carried=False),
)
BOWL = np.array([[0.225, -0.2, 0.07], [0.375, -0.1, 0.07]])


def is_done(finish, steps):
    """Each step is the tool's y, its opening, the commanded opening, and the load's y and z."""
    monitor = FinishMonitor(finish, KINDS, 0.0, 10)
    for y, opening, command, *load in steps:
        tool, told = np.array([0.3, y, 0.1, 0, opening]), np.array([0, 0, 0, 0, command])
        done = monitor.update(tool, told, [np.array([[0.3, *load]]), BOWL])
    return done


def carry(to):
    return [(0.1, 0, -1, 0.1, 0.1)] * 4 + [(to, 0, -1, to, 0.1)]


@pytest.mark.parametrize(("let_go", "landed", "done"), [(-0.06, -0.15, True), (-0.15, 0.0, False)])
def test_a_load_counts_where_it_is_seen_to_land(let_go, landed, done):
    finish = Finish(target=1, grip="released", aside=0.07)
    assert is_done(finish, carry(let_go) + [(let_go, 1, 1, landed, 0.03)] * 10) == done


@pytest.mark.parametrize(
    ("openings", "done"), [([-0.3, 0], True), ([0.4, 0.4], True), ([-0.5, -1], False)]
)
def test_a_load_that_shifts_is_still_held_and_one_that_slips_out_is_not(openings, done):
    steps = [(-0.15, opening, -1, -0.15, 0.1) for opening in openings]
    assert is_done(Finish(grip="holding", moved=0.1), carry(-0.15) + steps + steps[1:] * 10) == done


@pytest.mark.parametrize(("raised", "done"), [(0, True), (2, True), (8, False)])
def test_a_lid_is_open_though_few_of_the_points_are_on_it(raised, done):
    points = np.column_stack([np.zeros((24, 2)), np.where(np.arange(24) < raised, 0.15, 0.04)])
    monitor = FinishMonitor(Finish(flat=0.012, dwell=0), KINDS[:1], 0.0, 10)
    assert monitor.update(np.zeros(5), np.zeros(5), [points]) == done
