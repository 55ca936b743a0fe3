"""A frame's one path: preprocess it, find the camera, and pick out the scene.

The agent, training, `replay` and the nodes all run this. Only the frames' source differs.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

from numpy.typing import ArrayLike

from manivid3d_core.arrays import Array
from manivid3d_core.warm_up import warming_up
from manivid3d_perception.camera import Frame
from manivid3d_perception.pose.aligner import Aligner, Alignment, AlignSettings
from manivid3d_perception.preprocess import Preprocessed, PreprocessSettings, preprocess
from manivid3d_perception.scene import Scene
from manivid3d_perception.scene.goal import pointers
from manivid3d_perception.scene.workspace import SceneTracker
from manivid3d_perception.viewnet.estimator import PoseEstimator

if TYPE_CHECKING:
    from manivid3d_perception.scene.choice import Choice
    from manivid3d_perception.scene.scene_map import SceneMap

_GAP = 0.5  # seconds without a frame, after which the objects may be anywhere
# Seconds after which an aligner that has given up starts again. The arm has long been waiting for a
# person by then, so nothing moves until someone says so.
_RETRY = 10.0
_DEFAULTS = PreprocessSettings()


class Percept(NamedTuple):
    """What the pipeline made of one frame."""

    alignment: Alignment
    scene: Scene | None = None
    """None if the alignment is refused."""


class Pipeline:
    """Follows one camera. Joints are the readings at a frame's capture time.

    Without `checks`, it takes the readings and the camera's model on trust. Training can do so,
    since its simulator makes none of the mistakes that the checks look for.

    `period` is the seconds between frames, where those come only with each action. Without
    `retries`, an aligner that has given up waits for `reset`.
    """

    def __init__(
        self,
        viewnet: PoseEstimator,
        align: AlignSettings,
        preprocessing: PreprocessSettings = _DEFAULTS,
        checks: bool = True,
        period: float = 0.0,
        retries: bool = True,
    ) -> None:
        self._robot, self._align, self._preprocessing = viewnet.robot, align, preprocessing
        self._gap, self._retries = max(_GAP, 2 * period), retries
        self.aligner = Aligner(viewnet, align, checks)
        self.reset()

    def reset(self, pick: ArrayLike | None = None, place: ArrayLike | None = None) -> None:
        """Forget the camera and the scene.

        `pick` names the task's first object and `place` its second, each by a pixel (u, v) of the
        next frame or by a point (x, y, z) in the base frame. The others are found by their sizes.
        """
        align, goal = self._align, pointers(self._align, pick, place)
        self.map: SceneMap | None = None
        """All that stands in the robot's reach. It is kept only for a goal that names an object."""
        self.choices: list[Choice] = []
        if goal:
            with warming_up():  # Only those who name an object wait for the map's kernels.
                from manivid3d_perception.scene import choice, scene_map
            kinds = align.sought or (None,)
            self.map = scene_map.SceneMap(self._robot, align.table, align.tolerance)
            self.choices = [choice.Choice(each, kinds[each.slot], align.points) for each in goal]
        self.aligner.reset()
        self._latest = self._trusted = -math.inf  # The next frame then starts a new scene.

    def process(self, frame: Frame, joints: Array, true_pose: Array | None = None) -> Percept:
        """Only the ablation `align.pose=true` reads `true_pose`."""
        return self.perceive(preprocess(frame, self._preprocessing), joints, true_pose)

    def perceive(
        self, seen: Preprocessed, joints: Array, true_pose: Array | None = None
    ) -> Percept:
        """The rest of `process`, for a frame that another node or a GPU has preprocessed."""
        self._forget_what_is_stale(seen.seconds)
        alignment = self.aligner.align(seen, joints, true_pose)
        for choice in self.choices:
            choice.check(seen.segmented)
        if not alignment.aligned:
            return Percept(alignment)
        if self.map:
            return Percept(alignment, self._chosen_scene(self.map, seen, joints, alignment))
        return Percept(alignment, self._scene_of(seen, alignment))

    def _scene_of(self, seen: Preprocessed, alignment: Alignment) -> Scene:
        if self._align.show == "whole":
            sample = seen.summary.metric[: self._align.points]
            return Scene((alignment.to_base(sample, seen.segmented.camera),))
        corrected = alignment.correction.frame(seen.segmented)
        return self._tracker.update(self.aligner.surface, corrected, alignment.fit)

    def _chosen_scene(
        self, scene: "SceneMap", seen: Preprocessed, joints: Array, alignment: Alignment
    ) -> Scene:
        scene.update(seen, self.aligner.surface, joints, alignment.fit, alignment.correction)
        unnamed = len(self.choices) < self._align.slots
        clouds = dict(enumerate(self._scene_of(seen, alignment).objects if unnamed else ()))
        for choice in self.choices:
            choice.follow(scene, seen.segmented, alignment, self.aligner.surface)
            clouds[choice.pointer.slot] = choice.points(scene)
        return Scene(tuple(clouds.values()))

    def _forget_what_is_stale(self, now: float) -> None:
        if abs(now - self._latest) > self._gap:
            self._tracker = SceneTracker(self._robot, self._align, self._align.tolerance)
        if not self.aligner.has_given_up:
            self._trusted = now
        elif self._retries and abs(now - self._trusted) > _RETRY:
            self.aligner.reset()
        self._latest = now
