"""Fits rival accounts to one frame, under one measure of its noise, so that scores compare."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.surface import Surface
from manivid3d_perception.frames import columns
from manivid3d_perception.pose.checks.chain import Chain
from manivid3d_perception.pose.checks.fitting import (
    JOINTS,
    LONG_STEPS,
    STRETCH,
    Explanation,
    Shot,
    clear_gain,
    fit,
    lens_axes,
    range_noise,
)
from manivid3d_perception.pose.checks.rivals import Rival
from manivid3d_perception.pose.checks.sizing import restretched
from manivid3d_perception.pose.correction import UNCORRECTED
from manivid3d_perception.pose.registration import refine
from manivid3d_perception.pose.verdict import Verdict, VerdictSettings, judge, settle
from manivid3d_perception.preprocess import PreprocessSettings, Segmented, segment

_QUICK_GATES = ((0.05, 0.03, 0.02, 0.015),)  # metres, for a registration that only ranks
_QUICK_POINTS = 192
_SEARCHED_POINTS = 32_768  # of the dense cloud; more only slow a search down
_PROMISING = 0.3  # of a clear gain, from which a rival's fit is run to its end
_SAMPLES = 3  # thinnings of the frame, over which a close call is averaged
_SAME_POINTS = 0.2  # the log of a change of volume, up to which the thinned points can be kept
_SAME_CROP = 0.5  # the log of a change of depth, up to which the crop can be kept
_RECROP = PreprocessSettings(max_depth=4.0, backdrops=True)


@dataclass(frozen=True)
class Account:
    """A rival, fitted. The readings and the camera as they were given are a rival with no cause."""

    rival: Rival
    shot: Shot
    state: Explanation
    settings: VerdictSettings

    @property
    def score(self) -> float:
        return self.state.score

    @property
    def joints(self) -> Array:
        return np.asarray(self.rival.joints + self.state.offsets)

    @cached_property
    def verdict(self) -> Verdict:
        """What alignment would say, if it were told that this is the truth."""
        frame = UNCORRECTED.stretched(self.state.stretch).frame(self.shot.segmented)
        surface = self.shot.body.at(self.joints)
        return settle(surface, frame, self.state.base_from_camera, self.settings)

    @property
    def base_from_camera(self) -> Array:
        """With the camera where the robot's width puts it, since relief is too unsure for that."""
        return restretched(self.shot, self.state, self.state.stretch[[1, 1, 1]]).base_from_camera

    def gain(self, other: "Account") -> float:
        """Its lead over the other, where 1 is a clear one."""
        return (self.score - other.score) / clear_gain(self.state)


class Fitter:
    """Serves one frame, whose noise it measures in the first call of `from_verdict`."""

    def __init__(
        self, chain: Chain, joints: Array, segmented: Segmented, settings: VerdictSettings
    ) -> None:
        self._chain, self._segmented, self._settings = chain, segmented, settings
        self._shot = Shot.of(chain.body, joints, segmented)
        self._axes, self._lens = np.eye(JOINTS.start + len(joints)), lens_axes(len(joints))
        self.noise = 0.0
        """Metres: the camera's, along its rays."""

    def from_verdict(self, rival: Rival, verdict: Verdict) -> Account:
        rough, free = verdict.fit, self._free(rival)
        start = Explanation(rough.base_from_camera, 0 * rival.joints, np.full(3, rough.depth_scale))
        shot, guess = self._shot_of(rival), 1.5 * rough.noise
        state = fit([shot], start, guess, free, LONG_STEPS)
        if not self.noise:
            # With every joint free, the points' spread is the camera's and not a wrong reading's.
            every = np.vstack([self._lens, self._axes[JOINTS][self._chain.arm]])
            self.noise = range_noise(shot, fit([shot], state, guess, every), guess)
        return Account(rival, shot, fit([shot], state, self.noise, free), self._settings)

    def beside(self, rival: Rival, given: Account) -> Account:
        """For a rival that has a pose."""
        assert rival.base_from_camera is not None
        state = replace(given.state, base_from_camera=rival.base_from_camera)
        shot, free = self._shot_of(rival), self._free(rival)
        if rival.correction is not UNCORRECTED:
            state = fit([shot], state, self.noise, free, LONG_STEPS[:3])
        account = Account(rival, shot, fit([shot], state, self.noise, free), self._settings)
        if account.gain(given) < _PROMISING:
            return account
        return replace(account, state=fit([shot], account.state, self.noise, free, LONG_STEPS))

    def ranked(self, rivals: Iterable[Rival]) -> list[tuple[Rival, Verdict]]:
        """Rivals that have a pose, by a quick registration of each, the best first."""
        dense, found = columns(self._segmented.dense), []
        surfaces: dict[bytes, Surface] = {}  # A mesh's is slow to make, and serves several poses.
        for rival in rivals:
            assert rival.base_from_camera is not None
            if (key := rival.joints.tobytes()) not in surfaces:
                surfaces[key] = self._chain.body.at(rival.joints)
            view = [(surfaces[key], dense)]
            rough = refine(view, rival.base_from_camera, _QUICK_GATES, _QUICK_POINTS)
            found.append((rival, judge(surfaces[key], self._segmented, rough, self._settings)))
        return sorted(found, key=lambda pair: pair[1].evidence.merit, reverse=True)

    def retried(self, given: Account, rival: Account) -> Account:
        """The given account, from a rival's pose if that suits it: a start can be all the lead."""
        if rival.rival.correction is not UNCORRECTED:
            return given
        stretch = rival.state.stretch[[1, 1, 2]]
        start = replace(rival.state, offsets=given.state.offsets, stretch=stretch)
        state = fit([given.shot], start, self.noise, self._lens, LONG_STEPS)
        return replace(given, state=state) if state.score > given.score else given

    def closer_look(self, given: Account, rival: Account) -> tuple[Account, Account]:
        """Both, fitted to more of the frame. The rival must leave the camera's model as it is."""
        body, joints = self._chain.body, given.rival.joints
        shots = [Shot.of(body, joints, self._segmented, seed) for seed in range(_SAMPLES)]

        def again(account: Account) -> Account:
            own = [replace(shot, joints=account.rival.joints) for shot in shots]
            state = fit(
                own, account.state, self.noise, self._free(account.rival), LONG_STEPS[3:] * 2
            )
            return replace(account, state=state)

        return again(given), again(rival)

    def frame_of(self, rival: Rival) -> Segmented:
        """The frame as that rival's camera would have given it, thinned for a search."""
        correction, seen = rival.correction, self._segmented
        if abs(np.log(correction.depth_factor)) > _SAME_CROP:
            # The crop has taken the wrong part of the frame, but the survey samples all of it.
            cloud = correction.points(seen.survey, seen.camera)
            return segment(cloud, _RECROP, np.random.default_rng(0))
        dense = columns(seen.dense[:: len(seen.dense) // _SEARCHED_POINTS + 1]).T
        return correction.frame(replace(seen, dense=dense, frame=seen.survey, thinning=None))

    def _shot_of(self, rival: Rival) -> Shot:
        if rival.correction is UNCORRECTED:
            return replace(self._shot, joints=rival.joints)
        if abs(np.linalg.slogdet(rival.correction.matrix)[1]) < _SAME_POINTS:
            return self._shot.corrected(rival.correction)
        return Shot.of(self._chain.body, rival.joints, self.frame_of(rival))

    def _free(self, rival: Rival) -> Array:
        own = [self._axes[STRETCH][0]] * (rival.cause == "aspect")
        own += [] if rival.joint is None else [self._axes[JOINTS][rival.joint]]
        return np.vstack([self._lens, *own])
