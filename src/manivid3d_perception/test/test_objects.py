"""Telling objects by their size, on clouds whose every point has a known owner."""

import numpy as np
import pytest

from manivid3d_perception.frames import columns
from manivid3d_perception.scene.objects import Finder, ObjectKind, Parts

BOX = np.array([(0, -0.5, -0.1), (0.8, 0.5, 0.4)])
CUBE = ObjectKind(low=0.035, high=0.045, width=0.064)
BOWL = ObjectKind(low=0.07, high=0.07, width=0.2, span=0.11, carried=False)
AWAY = (0.1, 0.4, 0.3)


def block(x, y, size, z=0.0):
    """Points on the top and the sides."""
    rng = np.random.default_rng(0)
    points = rng.uniform(-0.5, 0.5, (1000, 3))
    points[range(1000), rng.integers(3, size=1000)] = rng.choice([-0.5, 0.5], 1000)
    return (points[points[:, 2] > -0.5] + (0, 0, 0.5)) * size + (x, y, z)


def bowl(x, y):
    turn, rise = np.random.default_rng(0).random((2, 2000))
    rim = (0.05 + 0.025 * rise) * np.exp(2j * np.pi * turn)
    return np.column_stack([x + rim.real, y + rim.imag, 0.07 * rise])


def shown(finder, things, tool=AWAY, table=0.0):
    """The names of the things that are picked, none of them in part."""
    parts = Parts.of(columns(np.add(np.vstack([*things.values()]), (0, 0, table))), table)
    picked = finder.pick(parts, np.ones(len(parts.sizes), bool), np.array([tool]), 0.002)
    owners = np.repeat([*things], [len(points) for points in things.values()])
    names = set(owners[picked[parts.labels]].tolist())
    assert (picked[parts.labels] == np.isin(owners, [*names])).all()
    return names


CLUTTER = {
    "bottle": block(0.2, 0.3, (0.04, 0.04, 0.15)),
    "coaster": block(0.5, 0.3, (0.05, 0.05, 0.012)),
    "book": block(0.6, -0.3, (0.2, 0.14, 0.04)),
    "cube out of reach": block(0.9, 0, (0.04,) * 3),
    "speck": np.array([(0.5, 0, 0.04), (0.501, 0, 0.04)]),
}


@pytest.mark.parametrize("table", [0, -0.05])
@pytest.mark.parametrize(("kind", "name"), [(CUBE, "cube"), (BOWL, "bowl")])
def test_a_cube_and_a_bowl_are_told_from_each_other_and_from_clutter(kind, name, table):
    things = {"cube": block(0.3, 0.1, (0.04,) * 3), "bowl": bowl(0.3, -0.1)}
    assert shown(Finder(kind, BOX), CLUTTER | things, table=table) == {name}
    assert not shown(Finder(kind, BOX), CLUTTER, table=table)


def test_a_bowl_that_a_shadow_cuts_in_two_is_shown_whole():
    points = bowl(0.3, -0.1)
    pieces = {"near": points[points[:, 0] > 0.32], "far": points[points[:, 0] < 0.28]}
    assert shown(Finder(BOWL, BOX), CLUTTER | pieces) == {"near", "far"}


def test_a_cube_in_the_air_counts_only_in_the_hand():
    lifted = {"cube": block(0.3, 0.1, (0.04,) * 3, z=0.1)}
    assert not shown(Finder(CUBE, BOX), lifted)
    assert shown(Finder(CUBE, BOX), lifted, tool=(0.3, 0.1, 0.12)) == {"cube"}


def test_a_like_thing_that_appears_does_not_displace_the_one_that_is_followed():
    finder, first = Finder(CUBE, BOX), {"first": block(0.3, 0.1, (0.04,) * 3)}
    for _ in range(3):
        shown(finder, first)
    for x in (0.15, 0.45):
        assert shown(finder, {"new": block(x, 0, (0.04,) * 3)} | first) == {"first"}
