"""Training's cameras, each followed by the pipeline that the agent deploys."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_perception.camera import Camera, Frame
from manivid3d_perception.pipeline import Percept, Pipeline
from manivid3d_perception.scene import Scene
from manivid3d_perception.scene.goal import roles_for
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_policy.settings import TrainSettings
from manivid3d_sim.batch import BatchSim
from manivid3d_sim.sensors.pointing import goal_for


class Cameras:
    """Every world has a random camera, and the first `paired_worlds` a reference camera too."""

    def __init__(self, sim: BatchSim, viewnet: PoseEstimator, settings: TrainSettings) -> None:
        self._sim, self._settings = sim, settings
        new = partial(Pipeline, viewnet, settings.align, settings.preprocess, checks=False)
        new = partial(new, period=1 / settings.control.rate, guards=False)
        self._pipelines = [
            [new() for _ in range(1 + (world < settings.paired_worlds))]
            for world in range(sim.worlds)
        ]

    def reset(self, worlds: Sequence[int], rngs: Sequence[np.random.Generator]) -> None:
        """These worlds have begun new episodes, with those generators."""
        for world in worlds:
            goal = goal_for(self._sim, world, roles_for(self._settings.align), pixels=False)
            for pipeline in self._pipelines[world]:
                pipeline.reset(**goal)

    def look(self) -> list[list[Percept]]:
        """For each world, what its cameras show, in the order of `Camera`."""
        return self._sim.look(self._process, self._settings.paired_worlds)

    def scenes(self) -> list[list[Scene | None]]:
        """The same, without the alignments."""
        return [[percept.scene for percept in own] for own in self.look()]

    def _process(self, world: int, clouds: Sequence[Array]) -> list[Percept]:
        sim = self._sim
        now, joints = round(1e9 * sim.seconds[world]), sim.state.joints[world]
        height, width = sim.stages[world].sensor.shape
        camera = Camera(width, height, sim.intrinsics(world))
        percepts = []
        poses = sim.base_from_camera[world]
        for pipeline, cloud, pose in zip(self._pipelines[world], clouds, poses, strict=False):
            image = sim.image(world, pose)
            frame = Frame(cloud, camera, now, None if image is None else image.reshape(-1, 3))
            percepts.append(pipeline.process(frame, joints, pose))
        return percepts
