"""Compares what moves in the image with the joint readings.

One frame cannot show that the first joint's sign is flipped, since that only turns the camera about
the base. Nor can it tell the robot from a twin in the same posture. Both show as soon as the arm
moves: the estimated camera then seems to swing in step with the readings.
"""

import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply, invert
from manivid3d_perception.pose.checks import reasons
from manivid3d_perception.pose.checks.chain import Chain
from manivid3d_perception.pose.checks.fitting import Explanation, Shot, fit
from manivid3d_perception.preprocess import Segmented

_WINDOW = 32  # frames
_MIN_FRAMES = 5
_NOISY, _NOISY_FRAMES = 0.005, 9  # metres of noise from which so many are needed to find a fault
_STILL = 0.001  # metres of tool travel under which the arm has not moved
_MIN_SWING = 0.006  # metres of travel to and fro, as a root sum of squares, that are worth fitting
_POSE_NOISE = 0.0005  # metres by which one frame misplaces the tool sideways, at best
_POSE_NOISE_SHARE = 0.12  # and more, as a share of the camera's noise
_SIGMAS = 2.5
_CAMERA_MOVED = 0.04  # metres by which the base shifts between two frames
_NEAR_ZERO = 0.15  # radians within which a reading looks the same with either sign
_TURNED = 0.01  # radians that a joint must have turned before its sign is tested
_VISIBLE = 0.006  # metres between a joint's two possible tool places that are worth a test
_CLEAR = 0.012  # the summed lead in score that settles a joint's sign
_MAX_TESTS = 8


@dataclass
class _Sample:
    time: float
    joints: Array
    segmented: Segmented
    base_from_camera: Array
    fitted: tuple[Shot, Explanation] | None = None


class MotionCheck:
    """Follows one camera and one robot, from their first accepted frame on."""

    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self._samples: deque[_Sample] = deque(maxlen=_WINDOW)
        self._start: Array | None = None
        self._leads: dict[int, list[float]] = {}
        """For each joint whose sign is open: by how much the other sign has fitted better."""
        self._follows = False
        self.confirmed = False
        """Whether the image has been seen to follow the readings."""
        self.reason = ""
        """How the image contradicts the readings; empty if it does not."""

    @property
    def finished(self) -> bool:
        """Whether nothing is left to test, so that no more frames need be added."""
        return bool(self.reason or (self._follows and not self._leads))

    def add(
        self,
        time: float,
        joints: Array,
        segmented: Segmented,
        base_from_camera: Array,
        noise: float,
    ) -> None:
        """A frame with its own estimate of the pose. `noise` is the camera's, in metres."""
        if self._start is None:
            self._start, chain = joints.copy(), self._chain
            hidden = [j for j in chain.arm if abs(joints[j]) < _NEAR_ZERO or j in chain.last]
            # A lone arm's first joint is the pose's to tell.
            self._leads = {j: [] for j in hidden if [j] != chain.first}
        sample = _Sample(time, joints.copy(), segmented, base_from_camera)
        self._test_signs(sample, noise)
        if not (self._follows or self.reason):
            self._keep(sample)
            self._test_swing(noise)
        leaning = any(sum(leads) > 0 for leads in self._leads.values())
        if self._follows and not (self.confirmed or leaning or self.reason):
            self.confirmed = True
            # From now on the tool works among things, which a turned tool may happen to fit.
            self._leads = {joint: [] for joint in self._leads if joint not in self._chain.last}

    def _keep(self, sample: _Sample) -> None:
        samples = self._samples
        if samples:
            now, before = sample.base_from_camera[:3], samples[-1].base_from_camera[:3]
            turn = now[:, :3] @ before[:, :3].T
            # Turning about the base is what this check looks for, and the base stays put then.
            if math.dist(now[:, 3], turn @ before[:, 3]) > _CAMERA_MOVED or turn[2, 2] < 0.99:
                samples.clear()
        samples.append(sample)
        if len(samples) == 3 and self._chain.tool_shift(samples[0].joints, sample.joints) < _STILL:
            samples.popleft()

    def _fitted(self, sample: _Sample, noise: float) -> tuple[Shot, Explanation]:
        if sample.fitted is None:
            shot = Shot.of(self._chain.body, sample.joints, sample.segmented)
            start = Explanation(sample.base_from_camera, 0 * sample.joints)
            sample.fitted = shot, fit([shot], start, noise, widths=(2, 1, 1))
        return sample.fitted

    def _test_signs(self, sample: _Sample, noise: float) -> None:
        """Fit the frame once more with each open joint's travel reversed."""
        assert self._start is not None
        for joint, leads in list(self._leads.items()):
            if abs(self._start[joint] - sample.joints[joint]) < _TURNED:
                continue
            other = sample.joints.copy()
            other[joint] = 2 * self._start[joint] - other[joint]
            if self._chain.tool_shift(sample.joints, other) < _VISIBLE:
                continue
            shot, state = self._fitted(sample, noise)
            flipped = fit([replace(shot, joints=other)], state, noise, widths=(2, 1))
            leads.append(flipped.score - state.score)
            if sum(leads) > _CLEAR * (4 if self.confirmed else 2) and len(leads) > 1:
                self.reason = reasons.reversed_joint(self._chain.names[joint])
            elif sum(leads) < -_CLEAR or len(leads) == _MAX_TESTS:
                del self._leads[joint]

    def _test_swing(self, noise: float) -> None:
        if len(self._samples) < _MIN_FRAMES:
            return
        shares = [self._share_not_seen(joint, noise) for joint in self._chain.first]
        # A noisy camera's poses may swing in step with a few frames by chance.
        has_enough = noise < _NOISY or len(self._samples) >= _NOISY_FRAMES
        for joint, (share, error) in zip(self._chain.first, shares, strict=True):
            if has_enough and share > max(0.55, (_SIGMAS + 1) * error):
                name = self._chain.names[joint]
                self.reason = reasons.reversed_joint(name) if share > 1.5 else reasons.twin(name)
        self._follows = not self.reason and any(
            share < min(0.45, 1 - _SIGMAS * error) for share, error in shares
        )
        if self._follows or self.reason:
            self._samples.clear()

    def _share_not_seen(self, joint: int, noise: float) -> tuple[float, float]:
        """How much of a first joint's travel the pose soaked up, and that figure's standard error.

        It is 0 if the arm moved as it reads, 1 if it stood still, and 2 if it went the other way.
        A camera that drifts steadily is allowed for, so only travel to and fro tells anything.
        """
        samples, first = self._samples, self._samples[0]
        tools = self._chain.tools(first.joints)
        nudged = self._chain.tools(first.joints + 1e-4 * (np.arange(len(first.joints)) == joint))
        velocities = (nudged - tools) / 1e-4
        fastest = np.linalg.norm(velocities, axis=1).argmax()
        tool, lever = tools[fastest], float(np.linalg.norm(velocities[fastest]))
        times = np.array([sample.time - first.time for sample in samples])
        drift = np.linalg.qr(np.column_stack([np.ones(len(times)), times]))[0]
        travel = lever * np.array([sample.joints[joint] for sample in samples])
        travel -= drift @ (drift.T @ travel)
        if (swing := float(np.linalg.norm(travel))) < _MIN_SWING:
            return 0.0, np.inf
        poses = [self._fitted(sample, noise)[1].base_from_camera for sample in samples]
        in_camera = apply(invert(poses[0]), tool[None])
        shifts = (
            np.array([apply(pose, in_camera)[0] @ velocities[fastest] for pose in poses]) / lever
        )
        shifts -= drift @ (drift.T @ shifts)
        share = float(shifts @ travel / swing**2)
        scatter = np.linalg.norm(shifts - share * travel) / np.sqrt(len(times) - 3)
        return share, max(float(scatter), _POSE_NOISE + _POSE_NOISE_SHARE * noise) / swing
