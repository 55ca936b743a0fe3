"""What the arm does in order to see: it waits, moves aside, and makes a first small motion."""

from collections.abc import Callable
from contextlib import suppress
from itertools import product

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_policy.pick.following import Follower, Steps
from manivid3d_policy.pick.moves import Moves, NoPlanError, Room
from manivid3d_policy.pick.pipeline import ACUITY, STARING, PickPipeline
from manivid3d_policy.pick.pointing import is_behind_robot
from manivid3d_policy.pick.ways import find_way
from manivid3d_policy.supervision.probing import UNCONFIRMED

LOOKING = "it is looking"
HAND_ROOM = 0.12
"""Metres around a place in which what is unseen may be in the hand's way."""

_QUIET = 0.0015  # metres of noise to which a look averages the depths, if the frames allow
_FRAMES = 4, 16  # the fewest and the most frames of a look
_STARE = 60  # frames, at most
_ELSEWHERE = 0.1  # seconds from a posture at which the arm hides other places
_BEYOND = 0.02  # metres by which the arm goes farther aside than it must
_SWING, _TURN = 0.012, 0.12  # metres of the tool and radians of the wrist, to each side, in a probe
# The two ends of a probe, in swings and in turns: to both sides if there is room, or else to one.
_SIDES = (1, -1), (-1, 1), (2, 0), (-2, 0)
_PROBES = np.array(list(product(_SIDES, repeat=2)))
_PROBING = 32  # ticks, after which the probe gives up


class Looking:
    """`is_confirmed` says whether the image has been seen to follow the joint readings."""

    def __init__(
        self, pipeline: PickPipeline, moves: Moves, arm: Follower, is_confirmed: Callable[[], bool]
    ) -> None:
        self._pipeline, self._moves, self._arm = pipeline, moves, arm
        self._is_confirmed = is_confirmed

    @property
    def scene(self) -> SceneMap:
        return self._pipeline.map

    def room(self) -> Room:
        return Room(self._moves, self._pipeline.around(), self._arm.readings)

    def vouch(self, place: Array | None, radius: float = 0.0) -> None:
        """Take a (3,) place to be as free as it shows, until this is called with None."""
        self._pipeline.vouched = None if place is None else (place, radius)

    def look(
        self, place: Array | None, fewest: int = _FRAMES[0], most: int = _FRAMES[1]
    ) -> Steps[None]:
        """Stay still until the depths near a (3,) place are as good as a short wait makes them."""
        frames = 0
        for waited in range(2 * max(fewest, most)):
            view = self.scene.view
            frames = min(frames + 1, view.frames)
            noise = view.noise if place is None else view.noise_near(place)
            is_steady = frames >= min(view.frames * (noise / _QUIET) ** 2, most)
            # A camera that keeps moving gets no better.
            if waited >= fewest and (is_steady or (noise <= 2 * _QUIET and not view.is_still)):
                return
            yield LOOKING

    def stare(self, place: Array, shows: Callable[[], object]) -> Steps[None]:
        """Average for longer, while that may yet raise a flat thing at a (3,) place from the noise.

        It ends a little after the thing `shows`, since its thinner parts show later.
        """
        self.scene.viewer.acuity, since = STARING, 0
        for _ in range(_STARE):
            view = self.scene.view
            noise = view.noise_near(place)
            if (since := since + bool(shows())) > _FRAMES[1] or noise < _QUIET or not view.is_still:
                return
            yield LOOKING

    def relax(self) -> None:
        """After a `stare`, once its thing no longer matters."""
        self.scene.viewer.acuity = ACUITY

    def reveal(self, place: Array, radius: float, most: int = _FRAMES[1]) -> Steps[bool]:
        """If the arm hides some of the ball around a (3,) place, move it aside and look."""
        if not is_behind_robot(self.scene, place, radius):
            return False
        eye, arm = self.scene.view.base_from_camera[:3, 3], self._arm
        path = self._moves.aside(arm.posture, eye, place, radius + _BEYOND, self.room())
        if (path[0] == path[-1]).all():
            return False
        yield from self.confirm()
        arm.doing = "moving aside"
        yield from arm.travel(path)
        yield from self.look(place, most=most)
        return True

    def go_back(self, posture: Array, place: Array) -> Steps[None]:
        """Look at a (3,) place from a posture that the arm had before, if it finds a way there."""
        arm = self._arm
        if self._moves.seconds(arm.posture, posture) > _ELSEWHERE:
            yield from self.confirm()
            with suppress(NoPlanError):
                posture = np.where(self._moves.jaws.fingers, arm.posture, posture)
                way = yield from find_way(self._moves, arm.posture, posture, self.room())
                arm.doing = "moving aside"
                yield from arm.travel(way)
        yield from self.look(place)

    def reveal_near(self, place: Array) -> Steps[bool]:
        """Uncover what has only been guessed at near a (3,) place, since that counts as taken."""
        scene = self.scene
        unseen = np.hstack([scene.blind_spots.places, *(each.beyond for each in scene.objects)]).T
        near = unseen[np.hypot(*(unseen - place).T[:2]) < HAND_ROOM]
        return bool(len(near) and (yield from self.reveal(np.median(near, axis=0), HAND_ROOM / 2)))

    def confirm(self) -> Steps[None]:
        """Before the first motion, a small one shows whether the image follows the readings.

        It does not steer by the readings, since one with the wrong sign would drive the arm away.
        """
        if self._is_confirmed():
            return
        start, (first, *_, last) = self._arm.command, self._moves.chain
        changes = np.zeros((len(_PROBES), 2, len(start)))
        swing = _SWING / max(float(np.hypot(*self._moves.tool(start)[:2, 3])), 0.15)
        changes[..., first], changes[..., last] = swing * _PROBES[:, 0], _TURN * _PROBES[:, 1]
        ends, self._arm.doing = self._moves.wiggle(start, changes, self.room()), "probing"
        for tick in range(_PROBING):
            yield ends[tick // 2 % 2]
            if self._is_confirmed():
                yield start
                return
        yield start
        raise NoPlanError(UNCONFIRMED)
