"""Training's cameras with all worlds' frames drawn and segmented at once, on the card."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from manivid3d_core.compute import parallel_map
from manivid3d_core.cuda import find_card
from manivid3d_perception.camera import Camera
from manivid3d_perception.cuda.clouds import deproject
from manivid3d_perception.cuda.preprocess import segment
from manivid3d_perception.pipeline import Percept
from manivid3d_perception.preprocess import Preprocessed, summarise
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_policy.settings import TrainSettings
from manivid3d_sim.batch import BatchSim
from manivid3d_sim.sensors.cuda import capture
from manivid3d_sim.training.cameras import Cameras


class CudaCameras(Cameras):
    """The host takes each frame from there, through the same pipeline as without a card."""

    def __init__(self, sim: BatchSim, viewnet: PoseEstimator, settings: TrainSettings) -> None:
        super().__init__(sim, viewnet, settings)
        self._device = find_card(settings.device)
        self._generator = torch.Generator(self._device)
        self._frames = [(w, c) for w, row in enumerate(self._pipelines) for c in range(len(row))]

    def reset(self, worlds: Sequence[int], rngs: Sequence[np.random.Generator]) -> None:
        """One generator serves the whole batch. An episode's own seeds it, so that runs repeat."""
        super().reset(worlds, rngs)
        if rngs:
            self._generator.manual_seed(int(rngs[0].integers(1 << 63)))

    def look(self) -> list[list[Percept]]:
        sim, settings = self._sim, self._settings.preprocess
        worlds, cameras = np.array(self._frames).T
        solids = replace(  # There is a world for each frame, since only some have two cameras.
            sim.solids,
            world_from_solid=sim.solids.world_from_solid[worlds],
            half_sizes=sim.solids.half_sizes[worlds],
        )
        poses = sim.base_from_camera[worlds, cameras]
        depth = capture(sim.sensor, solids, poses[:, None], self._device, self._generator)[:, 0]
        clouds = deproject(depth, sim.sensor.intrinsics)
        segmented = segment(clouds, settings, self._generator).download()
        model = Camera(*sim.sensor.shape[::-1], sim.sensor.intrinsics)

        def perceive(index: int) -> Percept:
            (world, camera), own = self._frames[index], replace(segmented[index], camera=model)
            summary = partial(summarise, own, settings, np.random.default_rng(0))
            seen = Preprocessed(own, summary, float(sim.seconds[world]))
            pipeline = self._pipelines[world][camera]
            return pipeline.perceive(seen, sim.state.joints[world], poses[index])

        percepts = iter(parallel_map(perceive, range(len(poses)), self._settings.threads))
        return [[next(percepts) for _ in row] for row in self._pipelines]
