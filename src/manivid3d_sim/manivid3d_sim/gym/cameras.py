"""A depth camera before each copy of an environment, at a new place in each episode."""

from collections import Counter

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import parallel_map
from manivid3d_core.errors import InputError
from manivid3d_description.solids import Solids
from manivid3d_perception.camera import Frame
from manivid3d_policy.gym.sight import Sight
from manivid3d_sim.gym.environments import Environments, Step
from manivid3d_sim.gym.look import Look
from manivid3d_sim.gym.play import Play
from manivid3d_sim.scenes import Stage, Stager, scene_parts
from manivid3d_sim.sensors.depth import DepthSensor
from manivid3d_sim.sensors.depth_models import MODELS
from manivid3d_sim.sensors.views import View, find_views

SIZE = 320, 240
_MOVES = 2, 9  # the actions between which it is moved, early enough for the shortest task
_PARTS = *MODELS, "moving-camera"
_TRIAL = 24, 6  # single frames that are tried before a training, and how many must be aligned


def check_camera(views: str, scene: str) -> None:
    find_views(views)
    if scene_parts(scene) - set(_PARTS):
        raise InputError(
            f"the environment has its own scene, so `scene` is clean or any of {', '.join(_PARTS)}"
        )


class Cameras:
    """One that `stays` begins each episode where it ended the last, which spares a search."""

    def __init__(
        self,
        look: Look,
        envs: Environments,
        views: str,
        scene: str,
        stays: bool = False,
        blind: bool = False,
    ) -> None:
        self._blind = blind
        self._stays = stays and "moving-camera" in scene_parts(scene)
        self._look, self._envs, self._family = look, envs, find_views(views)
        self._stager = Stager(scene, look.robot, self._family, DepthSensor(*SIZE))
        self._episodes: dict[int, tuple[np.random.Generator, Stage, int]] = {}
        self.views = [View()] * envs.copies
        """Where each stood for its latest frame."""

    def observe(self, play: Play, sights: list[Sight], threads: int) -> tuple[Array, Array]:
        """Each copy's points and body, stacked. It must be called at every step."""
        solids, joints = self._look.solids(play.step), self._look.joints(play.step)

        def observe(copy: int) -> tuple[Array, Array]:
            if not play.ages[copy]:
                sights[copy].reset(keeps_camera=self._stays)
            frame = self._frame(play, copy, solids.world(copy))
            return sights[copy].observe(frame, joints[copy], play.previous[copy])

        points, body = zip(*parallel_map(observe, range(len(sights)), threads), strict=True)
        return np.array(points), np.array(body)

    def check_found(self, steps: Step, sight: Sight) -> None:
        """Refuse a robot that the camera seldom finds in `steps`, or its policy would be blind."""
        (tries, needed), rng = _TRIAL, np.random.default_rng(0)
        look = self._look
        solids, joints, tools = look.solids(steps), look.joints(steps), look.tool(steps)
        reasons: Counter[str] = Counter()
        for index in rng.integers(len(joints), size=tries):
            view, tool = self._family.draw(rng), tools[[index]]
            stage = self._stager.draw(rng, view, tool, tool)
            frame = self._capture(stage, view, solids.world(index), rng)
            sight.reset()
            sight.observe(frame, joints[index], np.zeros(self._envs.actions))
            reasons[sight.alignment.reason] += 1
            if reasons[""] == needed:
                return
        found = reasons.pop("", 0)
        raise InputError(
            f"the camera found the robot in {found} of {tries} frames, so a policy would be blind "
            f"({reasons.most_common(1)[0][0]}). The robot must stand well above the table, which "
            "is at env.table over its first body"
        )

    def _frame(self, play: Play, copy: int, solids: Solids) -> Frame:
        if not play.ages[copy]:
            (rng,) = self._envs.rng(int(play.episodes[copy])).spawn(1)
            view, tool = self._family.draw(rng), self._look.tool(play.step)[[copy]]
            if not (self._stays and copy in self._episodes):
                self.views[copy] = view
            stage = self._stager.draw(rng, view, tool, tool)
            self._episodes[copy] = rng, stage, int(rng.integers(*_MOVES))
        rng, stage, moves_at = self._episodes[copy]
        if stage.move and play.ages[copy] == moves_at:
            self.views[copy] = stage.move[1]
        return self._capture(stage, self.views[copy], solids, rng)

    def _capture(self, stage: Stage, view: View, solids: Solids, rng: np.random.Generator) -> Frame:
        pose = view.base_from_camera(self._look.robot)
        depth = stage.sensor.capture(solids, pose, rng, floor=self._look.floor)
        return Frame.from_depth(depth * (not self._blind), stage.sensor.intrinsics)
