"""Guesses how things go on behind the robot, where the camera has never had a look.

A hand that hides the neck of a bottle is just the one that will hit it. So a thing whose outline
ends at the robot's is taken to reach farther, until a view shows otherwise. A view from before the
thing came there shows nothing about it.
"""

import math
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.surface import Surface
from manivid3d_perception.scene.view import BEHIND_ROBOT, EMPTY, ROBOT, SEEN, View

_PLACES = 3  # of the camera, whose last views are kept
_ELSEWHERE = 0.03  # metres from its earlier place at which a camera has a new one
_STEPS = np.arange(1, 15, dtype=np.float32)  # by which a thing may go on, in each way
_SIDEWAYS = 0.0035  # metres in each of them
_UPWARDS = 0.012  # the same for going up, as things are often taller than they are wide
_NECK = 0.025  # metres behind a thing's front at which it may rise too, as a bottle does
_BORDER = 2  # pixels from the robot's outline within which a thing ends at it
_MOST_SEEDS = 80  # points on that border from which things go on in one frame
_CONTRADICTED = 0.1  # the share of a thing's points that a view may have empty, and still agree
_SHOWN = 0.02  # and the share that it must show
_OFF_ROBOT = 0.012  # metres around the robot where nothing is guessed, so that it can leave


class _Memory(NamedTuple):
    view: View
    times: Array
    """(pixels,): the capture time of what each pixel shows."""

    def judge(self, places: Array, since: Array) -> tuple[Array, Array]:
        """The verdicts on some places, and which of them date from before their times."""
        verdicts, pixels = self.view.judge(places)
        return verdicts, (self.times.take(pixels) < since) & (pixels >= 0)


class Shadow:
    """Follows one camera. Places are (3, N) float32 metres in the base frame."""

    def __init__(self) -> None:
        self._memories: deque[_Memory] = deque(maxlen=_PLACES)
        self._eye = np.full(3, np.inf)

    def update(self, view: View, seconds: float) -> None:
        """Where the robot hides a pixel, keep what that pixel last showed."""
        eye, times = view.base_from_camera[:3, 3], np.full(len(view.shows), seconds)
        self._latest = view
        is_same = not view.is_new and math.dist(eye, self._eye) < _ELSEWHERE
        if is_same and self._memories[-1].times.shape == times.shape:
            (earlier, shown), hidden = self._memories.pop(), np.flatnonzero(view.shows == ROBOT)
            view = replace(view, layers=view.layers.copy(), shows=view.shows.copy())
            view.layers[:, hidden] = earlier.layers.take(hidden, axis=1)
            view.shows[hidden], times[hidden] = earlier.shows.take(hidden), shown.take(hidden)
        else:
            self._eye = eye
        self._memories.append(_Memory(view, times))

    def beyond(
        self, pixels: Array, xyz: Array, arrivals: Array, robot: Surface
    ) -> tuple[Array, Array]:
        """Places where things may go on, and for each the index of the point that it starts from.

        `pixels` are where the latest view shows the things' points `xyz`, and `arrivals` the times
        since which those things have been there.
        """
        view, memory = self._latest, self._memories[-1]
        around = _BORDER * np.array([[-1], [1], [-view.width], [view.width]])
        is_unknown = memory.view.shows.take(pixels + around, mode="clip") == ROBOT
        is_unknown |= memory.times.take(pixels + around, mode="clip") < arrivals
        seeds = np.flatnonzero(is_unknown.any(0))
        seeds = seeds[:: len(seeds) // _MOST_SEEDS + 1]
        if not len(seeds):
            return xyz[:, :0], seeds
        away = xyz[:2, seeds] - view.base_from_camera[:2, 3:]
        (x, y), zero = away / (np.hypot(*away) + 1e-9), np.zeros(len(seeds))
        # Up, up from farther back, away from the camera, and to either side: (3, ways, seeds).
        ways = _SIDEWAYS * np.array([[zero, zero, x, -y, y], [zero, zero, y, x, -x], [zero] * 5])
        ways[2, :2] = _UPWARDS
        starts = np.repeat(xyz[:, None, seeds], 5, axis=1)
        starts[:2, 1] += _NECK * np.array([x, y])
        grid = starts[..., None] + ways[..., None].astype(np.float32) * _STEPS
        places = grid.reshape(3, -1)
        since = np.broadcast_to(arrivals[seeds, None], grid.shape[1:]).ravel()
        verdicts, is_stale = memory.judge(places, since)
        verdicts[is_stale] = view.judge(places.compress(is_stale, axis=1))[0]
        verdicts = verdicts.reshape(grid.shape[1:])
        possible = verdicts == BEHIND_ROBOT
        some = np.flatnonzero(possible)
        possible.flat[some] = self._may_be_taken(places.take(some, axis=1), since[some], robot)
        # A thing ends at the first place that is known to be free.
        ended = (verdicts == EMPTY) | (~possible & (verdicts == BEHIND_ROBOT))
        kept = np.flatnonzero(possible & ~np.logical_or.accumulate(ended, axis=-1))
        return places.take(kept, axis=1), seeds[kept // len(_STEPS) % len(seeds)]

    def never_empty(self, guessed: Array, thing: Array) -> Array:
        """Those places behind a thing that the camera has not seen empty from its earlier places.

        `thing` is that thing's own points. Only a view that shows it at the same place counts.
        """
        for view, _ in list(self._memories)[:-1]:
            verdicts = view.judge(thing)[0]
            if (verdicts == EMPTY).mean() < _CONTRADICTED and (verdicts == SEEN).mean() > _SHOWN:
                guessed = guessed.compress(view.judge(np.ascontiguousarray(guessed))[0] != EMPTY, 1)
        return guessed

    def _may_be_taken(self, places: Array, since: Array, robot: Surface) -> Array:
        possible = robot.distances(places)[0] > _OFF_ROBOT
        for memory in list(self._memories)[:-1]:
            verdicts, is_stale = memory.judge(places, since)
            possible &= (verdicts != EMPTY) | is_stale
        return np.asarray(possible)
