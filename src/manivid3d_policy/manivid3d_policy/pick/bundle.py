"""The `pick` agent's bundle: the grasp model, with one arm and that arm's ViewNet."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from manivid3d_core.bundles import Manifest, locate_for
from manivid3d_core.registry import PICK
from manivid3d_core.settings import Settings
from manivid3d_core.storage import Format
from manivid3d_core.weights import load_weights, weights_of
from manivid3d_description.model import Robot
from manivid3d_description.stored import ROBOT_FILE, store_robot
from manivid3d_motion.actions import ControlSettings
from manivid3d_motion.guard import GuardSettings
from manivid3d_perception.pose.aligner import AlignSettings
from manivid3d_perception.preprocess import PreprocessSettings
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_policy.pick.gripper import jaws_of
from manivid3d_policy.pick.model import GraspModel

GRASP_MODEL = Format("grasp-model")
MODEL_FILE = "grasps.safetensors"


class PickSettings(Settings):
    # Fingers must come near the table for a flat thing, and a thing may lie anywhere in reach.
    control: ControlSettings = ControlSettings(guard=GuardSettings(clearance=0.003, margin=2.0))
    preprocess: PreprocessSettings = PreprocessSettings(points=256, backdrops=True)
    align: AlignSettings = AlignSettings()

    def on_table(self, height: float) -> Self:
        """For a table whose top is at that height in the base frame."""
        names = "control.table", "control.guard.table", "align.table"
        return self.updated(dict.fromkeys(names, height), "the table's height")


@dataclass(frozen=True)
class PickBundle:
    task: ClassVar[str] = PICK

    settings: PickSettings
    viewnet: PoseEstimator
    model: GraspModel
    provenance: dict[str, Any]

    @property
    def robot(self) -> Robot:
        return self.viewnet.robot

    def for_robot(self, robot: Robot) -> Self:
        """The model serves every two-fingered gripper, so only the ViewNet changes."""
        jaws_of(robot)
        depth = max(self.settings.preprocess.max_depth, robot.max_depth)
        settings = self.settings.updated({"preprocess.max_depth": depth})
        return replace(self, settings=settings, viewnet=PoseEstimator.find(robot))

    def save(self, folder: Path) -> None:
        """The manifest comes last, so a folder with one is complete."""
        self.viewnet.save(folder)
        store_robot(self.robot, folder / ROBOT_FILE)
        GRASP_MODEL.write_tensors(folder / MODEL_FILE, weights_of(self.model))
        Manifest(
            agent=PICK,
            task=PICK,
            robot=self.robot.name,
            joints=self.robot.joint_names,
            settings=self.settings.model_dump(),
            provenance=self.provenance,
        ).write(folder)

    @classmethod
    def load(cls, policy: Path | None = None) -> Self:
        """From a folder that `train pick` wrote, or else the shipped one."""
        manifest = Manifest.read(folder := locate_for(PICK, policy), PICK)
        model, path = GraspModel(), folder / MODEL_FILE
        load_weights(model, GRASP_MODEL.read_tensors(path)[0], path)
        settings = PickSettings.parse(manifest.settings, str(folder))
        return cls(settings, PoseEstimator.load(folder), model, manifest.provenance)
