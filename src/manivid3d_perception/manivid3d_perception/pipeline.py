"""A frame's one path: preprocess it, find the camera, and pick out the scene.

The agent, training, `replay` and the nodes all run this. Only the frames' source differs.
"""

import math
from dataclasses import replace
from typing import NamedTuple

from numpy.typing import ArrayLike

from manivid3d_core.arrays import Array
from manivid3d_perception.camera import Frame
from manivid3d_perception.pose.aligner import Aligner, Alignment, AlignSettings
from manivid3d_perception.preprocess import Preprocessed, PreprocessSettings, preprocess
from manivid3d_perception.scene import Scene
from manivid3d_perception.scene.choice import Choice
from manivid3d_perception.scene.goal import pointers
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_perception.scene.selection import Selection
from manivid3d_perception.scene.surroundings import surroundings_of
from manivid3d_perception.viewnet.estimator import PoseEstimator

NO_COLOUR = (
    "the task's object is told by its colour, and no colour image is registered to the depth; "
    "give one, or point at the object"
)

_GAP = 0.5  # seconds without a frame, after which the objects may be anywhere
# Seconds after which an aligner that has given up starts again. The arm has long been waiting for a
# person by then, so nothing moves until someone says so.
_RETRY = 10.0
_UNCOLOURED = 1.0  # seconds for which a chosen object stays chosen, as images may be dropped
_DEFAULTS = PreprocessSettings()


class Percept(NamedTuple):
    """What the pipeline made of one frame."""

    alignment: Alignment
    scene: Scene | None = None
    """None if the alignment is refused."""


class Pipeline:
    """Follows one camera. Joints are the readings at a frame's capture time.

    Without `checks`, it takes the readings and the camera's model on trust. Training can do so,
    since its simulator makes none of the mistakes that the checks look for. Without `guards`,
    scenes have no surroundings, which only a guard reads.

    `period` is the seconds between frames, where those come only with each action. Without
    `retries`, an aligner that has given up waits for `reset`.
    """

    _bears_noise = False  # See `Aligner`.

    def __init__(
        self,
        viewnet: PoseEstimator,
        align: AlignSettings,
        preprocessing: PreprocessSettings = _DEFAULTS,
        checks: bool = True,
        period: float = 0.0,
        retries: bool = True,
        guards: bool = True,
    ) -> None:
        self._robot, self._align, self._preprocessing = viewnet.robot, align, preprocessing
        self._gap, self._retries, self._guards = max(_GAP, 2 * period), retries, guards
        self.aligner = Aligner(viewnet, align, checks, self._bears_noise)
        self.map = self._new_map()
        """All that stands in the robot's reach."""
        self._latest = self._coloured = -math.inf
        self.reset()

    @property
    def choices(self) -> list[Choice]:
        """One for each object that the goal names."""
        return self.selection.choices

    def reset(self, pick: ArrayLike | None = None, place: ArrayLike | None = None) -> None:
        """Forget the camera, and begin another task.

        `pick` names the task's first object and `place` its second, each by a pixel (u, v) of the
        next frame or by a point (x, y, z) in the base frame. The others are found by their kinds.

        The map keeps what the arm hides, unless the frames' clock starts again too.
        """
        self.choose(pick, place)
        self.forget_camera()

    def forget_camera(self) -> None:
        self.aligner.reset()
        self._trusted, self._is_reset = -math.inf, True

    def choose(self, pick: ArrayLike | None = None, place: ArrayLike | None = None) -> None:
        """`reset` for a camera that has stayed: only the task's objects are chosen anew."""
        self._goal = pointers(self._align, pick, place)
        self.selection = Selection(self._robot, self._align, self._goal)
        self.map.release()
        self.map.graspable = ()

    def process(self, frame: Frame, joints: Array, true_pose: Array | None = None) -> Percept:
        """Only the ablation `align.pose=true` reads `true_pose`."""
        return self.perceive(preprocess(frame, self._preprocessing), joints, true_pose)

    def perceive(
        self, seen: Preprocessed, joints: Array, true_pose: Array | None = None
    ) -> Percept:
        """The rest of `process`, for a frame that another node or a GPU has preprocessed."""
        self._forget_what_is_stale(seen.seconds)
        alignment = self.aligner.align(seen, joints, true_pose)
        return self._percept(seen, joints, alignment)

    def _percept(self, seen: Preprocessed, joints: Array, alignment: Alignment) -> Percept:
        for choice in self.choices:
            choice.check(seen.segmented)
        if not alignment.aligned:
            return Percept(alignment)
        self._coloured = self._coloured if seen.colour is None else seen.seconds
        if self.selection.needs_colour and not abs(seen.seconds - self._coloured) <= _UNCOLOURED:
            return Percept(replace(alignment, reason=NO_COLOUR))
        is_placed = self._align.pose != "camera"  # That ablation never finds the base frame.
        if is_placed or self._align.show == "objects":
            self.map.update(seen, self.aligner.surface, joints, alignment.fit, alignment.correction)
        objects = self.selection.update(self.map, seen, alignment)
        self.map.graspable = self.selection.tracks
        scene = Scene(objects, eye=alignment.base_from_camera[:3, 3] if is_placed else None)
        if is_placed and self._guards:
            scene = replace(scene, surroundings=surroundings_of(self.map, self.selection.tracks))
        return Percept(alignment, scene)

    def _new_map(self) -> SceneMap:
        align = self._align
        return SceneMap(self._robot, align.table, align.tolerance, guesses=self._guards)

    def _forget_what_is_stale(self, now: float) -> None:
        if now <= self._latest - (0 if self._is_reset else self._gap):
            self.map = self._new_map()
            self.selection = Selection(self._robot, self._align, self._goal)
        elif self._is_reset or now > self._latest + self._gap:
            self.map.doubt()
            self.selection.describe_anew()
        if not self.aligner.has_given_up:
            self._trusted = now
        elif self._retries and abs(now - self._trusted) > _RETRY:
            self.aligner.reset()
        self._latest, self._is_reset = now, False
