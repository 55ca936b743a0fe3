"""Training's cameras, seen through the same perception that the agent deploys."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_perception.pose.aligner import Aligner
from manivid3d_perception.pose.registration import Fit
from manivid3d_perception.preprocess import segment, summarise
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_policy.settings import TrainSettings
from manivid3d_sim.batch import BatchSim, Camera


class Eyes:
    """A camera is aligned from its frames whenever it has moved; by ViewNet alone, at each one."""

    def __init__(self, sim: BatchSim, viewnet: PoseEstimator, settings: TrainSettings) -> None:
        self._sim, self._settings = sim, settings
        # The simulator's readings and lenses are right, so testing them would only cost time.
        new_aligner = partial(Aligner, viewnet, settings.align, checks=False)
        self._aligners = [
            [new_aligner() for _ in range(1 + (world < settings.paired_worlds))]
            for world in range(sim.worlds)
        ]
        self._views = list(sim.views)
        self._sensors = [stage.sensor for stage in sim.stages]
        self._searched: set[Aligner] = set()
        self._rngs: dict[int, np.random.Generator] = {}

    def reset(self, worlds: Sequence[int], rngs: Sequence[np.random.Generator]) -> None:
        """These worlds have begun new episodes, so their random cameras have moved."""
        self._rngs.update(zip(worlds, rngs, strict=True))
        for world in worlds:
            self._views[world] = self._sim.views[world]
            sensor = self._sim.stages[world].sensor
            same_sensor, self._sensors[world] = sensor is self._sensors[world], sensor
            for camera, aligner in enumerate(self._aligners[world]):
                fit = aligner.fit if camera == Camera.REFERENCE and same_sensor else None
                aligner.reset()
                aligner.fit = fit
                self._searched.discard(aligner)

    def look(self) -> tuple[list[Array], list[Array]]:
        """`Alignment.points` of each world's random camera, and the paired worlds' reference."""
        scenes = self._sim.look(self._look, self._settings.paired_worlds)
        paired = scenes[: self._settings.paired_worlds]
        return [s[Camera.RANDOM] for s in scenes], [s[Camera.REFERENCE] for s in paired]

    def _look(self, world: int, clouds: Sequence[Array]) -> list[Array]:
        sim, rng, preprocess = self._sim, self._rngs[world], self._settings.preprocess
        joints, scenes = sim.state.joints[world], []
        if self._views[world] is not sim.views[world]:
            self._views[world] = sim.views[world]
            self._aligners[world][Camera.RANDOM].fit = None
        for camera, (cloud, aligner) in enumerate(zip(clouds, self._aligners[world], strict=True)):
            seen = segment(cloud, preprocess, rng)
            known = aligner.fit if aligner.settings.refine else None
            if aligner.settings.pose == "true":
                known = Fit(sim.base_from_camera[world, camera].copy())
            # The geometric search costs a hundred frames, and seldom succeeds at a second try.
            fresh, summary = (
                aligner not in self._searched,
                partial(summarise, seen, preprocess, rng),
            )
            if known is None:
                self._searched.add(aligner)
            scenes.append(aligner.align(seen, summary, joints, known, fresh).points)
        return scenes
