"""`Eyes` for all worlds at once, on the card."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from manivid3d_core.arrays import Array
from manivid3d_core.compute import parallel_map
from manivid3d_core.cuda import find_card, upload
from manivid3d_perception.cuda.clouds import deproject
from manivid3d_perception.cuda.preprocess import SegmentedBatch, segment, summarise
from manivid3d_perception.cuda.scene import ScenePicker
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_policy.settings import TrainSettings
from manivid3d_sim.batch import BatchSim, Camera
from manivid3d_sim.sensors.cuda import capture
from manivid3d_sim.training.eyes import Eyes


class CudaEyes(Eyes):
    """Only the policy's points come back to the host, and the frames that still need aligning."""

    def __init__(self, sim: BatchSim, viewnet: PoseEstimator, settings: TrainSettings) -> None:
        super().__init__(sim, viewnet, settings)
        self._device = find_card(settings.device)
        self._generator = torch.Generator(self._device)
        self._picker = ScenePicker(viewnet.robot, settings.align)
        frames = [(world, Camera.RANDOM) for world in range(sim.worlds)]
        frames += [(world, Camera.REFERENCE) for world in range(settings.paired_worlds)]
        self._worlds, self._cameras = np.array(frames).T
        self._frame_aligners = [self._aligners[world][camera] for world, camera in frames]

    def reset(self, worlds: Sequence[int], rngs: Sequence[np.random.Generator]) -> None:
        """One generator serves the whole batch; the episodes' own seed it, so that runs repeat."""
        super().reset(worlds, rngs)
        if rngs:
            self._generator.manual_seed(int(rngs[0].integers(1 << 63)))

    def look(self) -> tuple[list[Array], list[Array]]:
        sim, generator = self._sim, self._generator
        solids = replace(  # a world for each frame, since only some have two cameras
            sim.solids,
            world_from_solid=sim.solids.world_from_solid[self._worlds],
            half_sizes=sim.solids.half_sizes[self._worlds],
        )
        joints = sim.state.joints[self._worlds]
        cameras = sim.base_from_camera[self._worlds, self._cameras, None]
        depth = capture(sim.sensor, solids, cameras, self._device, generator)[:, 0]
        clouds = deproject(depth, sim.sensor.intrinsics)
        seen = segment(clouds, self._settings.preprocess, generator)
        found = [aligner.fit for aligner in self._frame_aligners]
        poses = upload([fit.base_from_cloud if fit else np.eye(4) for fit in found], self._device)
        scenes = self._picker.points(seen.dense, poses, joints).download()
        if lost := [frame for frame, fit in enumerate(found) if fit is None]:
            for frame, points in zip(lost, self._align(seen, joints, lost), strict=True):
                scenes[frame] = points
        return scenes[: sim.worlds], scenes[sim.worlds :]

    def _align(self, seen: SegmentedBatch, joints: Array, frames: list[int]) -> list[Array]:
        seen = seen.only(upload(frames, self._device, np.int64))
        summaries = summarise(seen, self._settings.preprocess, self._generator).download()
        segmented = seen.download()

        def align(i: int) -> Array:
            aligner = self._frame_aligners[frames[i]]
            fresh = aligner not in self._searched
            self._searched.add(aligner)
            return aligner.search(segmented[i], summaries[i], joints[frames[i]], fresh).points

        return parallel_map(align, range(len(frames)), self._settings.threads)
