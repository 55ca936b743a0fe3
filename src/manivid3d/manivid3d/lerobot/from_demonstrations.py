"""A folder of demonstrations as episodes to export."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors
from scipy.spatial.transform import Rotation

from manivid3d.columns import action_columns
from manivid3d.lerobot.info import DEPTH, REFERENCE_DEPTH
from manivid3d.lerobot.source import ExportSettings, Source, padded
from manivid3d.lerobot.writer import Column, Take
from manivid3d_core import registry
from manivid3d_core.errors import InputError
from manivid3d_description.load.robot_files import load_robot
from manivid3d_motion.actions import control_for
from manivid3d_perception.camera import Camera
from manivid3d_sim import demonstrations
from manivid3d_sim.demonstrations import DEMONSTRATION, Demonstration

_SCALES = {"rate", "step", "turn", "joint_step"}


class DemonstrationSource(Source):
    """An episode of T actions has T + 1 frames, of which the last repeats the last targets."""

    paced = True

    def __init__(self, path: Path, settings: ExportSettings) -> None:
        self._files = sorted(path.glob("episode-*.safetensors"))
        made = [
            demonstrations.Source.parse(DEMONSTRATION.read_content(file), str(file))
            for file in self._files
        ]
        if not settings.robot and made[0].robot not in registry.names("robot"):
            raise InputError(f"{path} is of {made[0].robot}; give that arm's file as --robot")
        super().__init__(path, robot := load_robot(settings.robot or made[0].robot), settings)
        self.fps = made[0].control.rate
        if settings.fps not in (None, self.fps):
            raise InputError(f"--fps is for bags, and {path} has {self.fps:g} frames a second")
        for file, source in zip(self._files, made, strict=True):
            if (source.robot, source.joint_names) != (robot.name, robot.joint_names):
                raise InputError(
                    f"{file} is of {source.robot} with {source.joint_names}, not of {robot.name} "
                    f"with {robot.joint_names}"
                )
            if settings.with_reference and source.seed is None:
                raise InputError(f"{file} has one camera, so leave out --with-reference")
        height, width = np.max([_depth_shape(file) for file in self._files], axis=0).tolist()
        self.shape = height, width

    def takes(self, shape: tuple[int, int], paced: bool) -> Iterator[Take]:
        for file in self._files:
            shown = Demonstration.read(file)
            size = shown.source.control.action_size(len(self.robot.arms))
            if not len(shown.actions) or shown.actions.shape[1] != size:
                raise InputError(f"{file} must hold one or more actions, of {size} numbers")
            yield self._take(shown, shape, paced)

    def _take(self, shown: Demonstration, shape: tuple[int, int], paced: bool) -> Take:
        settings, control = self._settings, control_for(self.robot, shown.source.control)
        targets = control.targets(shown.joints[:-1], shown.actions)
        camera = Camera(shown.depth.shape[3], shown.depth.shape[2], shown.intrinsics)
        columns = self._columns(shown.joints, np.vstack([targets, targets[-1]]), camera, paced)
        names = action_columns(control.settings, len(self.robot.arms))
        last = np.where([name.endswith("opening") for name in names], shown.actions[-1], 0)
        scales = control.settings.model_dump(include=_SCALES)
        columns["gym_action"] = Column(np.vstack([shown.actions, last]), names, scales)
        if shown.rewards is not None:
            columns["next.reward"] = Column(np.append(shown.rewards, 0)[:, None])
        keys = [DEPTH, REFERENCE_DEPTH][: 1 + settings.with_reference]
        if shown.base_from_camera is not None:
            for index, key in enumerate(["base_from_camera", "base_from_reference"][: len(keys)]):
                poses = shown.base_from_camera[:, index]
                rows = np.hstack(
                    [poses[:, :3, 3], Rotation.from_matrix(poses[:, :3, :3]).as_quat()]
                )
                columns[f"camera.{key}"] = Column(rows, ["x", "y", "z", "qx", "qy", "qz", "qw"])
        images = (
            {key: padded(counts, shape) for key, counts in zip(keys, cameras, strict=False)}
            for cameras in shown.depth
        )
        return Take(settings.instruction or shown.source.task, columns, images)


def _depth_shape(file: Path) -> list[int]:
    """The height and the width of an episode's images, from its header alone."""
    with safetensors.safe_open(file, framework="numpy") as tensors:
        names = tensors.keys()
        shape: list[int] = tensors.get_slice("depth").get_shape() if "depth" in names else []
    if len(shape) != 4:
        raise InputError(f"{file} lacks depth images")
    return shape[2:]
