"""From one camera's frames to what the policy reads: the workspace's points, without the robot."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_perception.camera import Frame
from manivid3d_perception.pose.aligner import Aligner, Alignment, AlignSettings
from manivid3d_perception.preprocess import Preprocessed, PreprocessSettings, preprocess
from manivid3d_perception.scene import view as views
from manivid3d_perception.scene.summaries import first_in_cell
from manivid3d_perception.stages.outliers import has_neighbours
from manivid3d_perception.stages.sampling import farthest_points
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_policy.observation import LENGTH

_ACUITY = views.Acuity(2, 0.008)  # Things move fast, so few frames are averaged.
_CELL = 0.008  # metres between remembered points
_STRAY = 3, 0.025  # neighbours that a point needs, and metres within which they count
_FOCUS = 0.06  # metres from the tool beyond which the sample thins out
_STEP = 0.02  # metres to a unit of the tool's motion
_RETRY = 4  # refused frames after which the camera is searched for again


def body_size(joints: int, actions: int) -> int:
    """The tool's place and motion, the joints, the previous action, and whether it is aligned."""
    return 7 + joints + actions


class Sight:
    """Follows one camera. `units` is (2, joints): the joints' usual values and their spreads.

    What is hidden stays where it was seen, and so does all while the camera is not found. A
    simulator has none of the mistakes that alignment's audit looks for, so that is left out.
    """

    def __init__(self, viewnet: PoseEstimator, table: float, points: int, units: Array) -> None:
        robot, self._count, self._units = viewnet.robot, points, units
        self._box, self._tool = np.array(robot.workspace, np.float32), robot.tools[0]
        self._align = AlignSettings(table=table)
        self._preprocessing = PreprocessSettings(
            points=256, backdrops=True, max_depth=robot.max_depth
        )
        self.aligner = Aligner(viewnet, self._align, checks=False, bears_noise=True)
        self.reset()

    def reset(self, keeps_camera: bool = False) -> None:
        """Forget the scene, and the camera."""
        if not keeps_camera:
            self.aligner.reset()
        reach = views.Reach(0.0, float(np.linalg.norm(np.abs(self._box).max(0))))
        table, tolerance = self._align.table, self._align.tolerance
        self._viewer = views.Viewer(self._box.mean(0), reach, table, tolerance, _ACUITY)
        self._points, self._shown = np.empty((3, 0), np.float32), 0  # those in view come first
        self._before: Array | None = None
        self._refused = 0

    def observe(self, frame: Frame, joints: Array, previous: Array) -> tuple[Array, Array]:
        """(N, 4) points, as metres from the tool in base axes and 1 if hidden; and the body."""
        seen = preprocess(frame, self._preprocessing)
        self.alignment = alignment = self.aligner.align(seen, joints)
        self._refused = 0 if alignment.aligned else self._refused + 1
        self._shown = self._remember(seen, alignment) if alignment.aligned else 0
        if self._refused and not self._refused % _RETRY:
            self.aligner.reset()
        tool = self.aligner.surface.base_from_link[self._tool, :3, 3]
        motion, self._before = tool - (tool if self._before is None else self._before), tool
        place, posture = (
            (tool - self._box.mean(0)) / LENGTH,
            (joints - self._units[0]) / self._units[1],
        )
        body = np.hstack([place, motion / _STEP, posture, previous, alignment.aligned], dtype="f4")
        return self._sample(tool), body

    def _remember(self, seen: Preprocessed, alignment: Alignment) -> int:
        """How many of the points are then in view."""
        surface = self.aligner.surface
        view = self._viewer.look(
            seen.segmented, None, alignment.fit, alignment.correction, surface.solids
        )
        new = view.points[:3]
        new = new.compress(((new > self._box[:1].T) & (new < self._box[1:].T)).all(0), axis=1)
        new = new.compress(first_in_cell(new, _CELL), axis=1)
        new = new.compress(has_neighbours(new, *_STRAY), axis=1)
        old = self._points.compress(view.judge(self._points)[0] >= views.BEHIND_ROBOT, axis=1)
        both = np.hstack([new, old])
        self._points = both.compress(first_in_cell(both, _CELL), axis=1)
        return len(new.T)

    def _sample(self, tool: Array) -> Array:
        if not self._points.size:
            return np.zeros((self._count, 4), np.float32)
        around = self._points - tool[:, None].astype(np.float32)
        distances = np.linalg.norm(around, axis=0)
        drawn_in = around / np.sqrt(distances + np.float32(_FOCUS))
        chosen = np.resize(
            farthest_points(drawn_in, self._count, int(distances.argmin())), self._count
        )
        return np.column_stack([around[:, chosen].T, chosen >= self._shown]).astype(np.float32)
