"""One world of the batch simulation as a Gymnasium environment."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from manivid3d_core.arrays import Array, checked
from manivid3d_core.bundles import Manifest, locate_for
from manivid3d_core.errors import unknown_name
from manivid3d_description.layout import Layout
from manivid3d_description.load.robot_files import load_robot
from manivid3d_description.render import FAR
from manivid3d_description.stored import bundle_robot
from manivid3d_motion.actions import ControlSettings
from manivid3d_sim.batch import BatchSim, Camera, Purpose, episode_rng
from manivid3d_sim.sensors.colour import ColourCamera
from manivid3d_sim.sensors.depth import DepthSensor
from manivid3d_sim.sensors.pointing import goal_for
from manivid3d_sim.task import find_task

Observation = dict[str, Array]


class TaskEnv(gymnasium.Env[Any, Array]):
    """An episode terminates on success, and is truncated at the task's time limit.

    `reset(seed=s)` starts the first episode of `eval --seed s`, and each later `reset()` the next.
    With `training`, other seeds are used. With `policy`, actions have that bundle's scale,
    and the table and objects are those that it was trained for. A training `config` gives the
    layout instead and, without a `policy`, the actions' scale too.
    With `robot`, that arm does the task, as in `train --robot`.
    Images are `width` by `height` in every scene, whereas `eval` varies their size in hard ones.
    With `colour`, or a task or a `policy` that needs it, observations hold an RGB `image` too.
    With `render_mode="rgb_array"`, `render()` gives the camera's view in colour.
    `info` holds `success`, and the true `base_from_camera` for judging an agent's alignment.
    At a reset it also holds the `goal`, for `agent.reset(**info["goal"])`: which objects are
    meant, where the scene has others. It is empty in other scenes.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(
        self,
        task: str,
        views: str = "paper",
        scene: str = "clean",
        backend: str = "mujoco",
        width: int = 240,
        height: int = 240,
        robot_model: Path | str | None = None,
        policy: str | Path | None = None,
        training: bool = False,
        config: str | Path | None = None,
        colour: bool = False,
        render_mode: str | None = None,
        robot: str | Path | None = None,
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise unknown_name("render mode", str(render_mode), self.metadata["render_modes"])
        self.render_mode = render_mode
        trained = None
        if config:
            from manivid3d_sim.training import recipe  # PyTorch takes seconds to import

            options = {"robot": robot and str(robot)}
            trained = recipe.train_settings(options, Path(config).expanduser(), task=task)
            robot = trained.robot
        manifest, model = None, load_robot(str(robot)) if robot else None
        if policy:
            folder = locate_for(task, policy)
            if robot:
                from manivid3d_policy.retarget import bundle_for

                folder = bundle_for(folder, str(robot))
            manifest, model = Manifest.read(folder), bundle_robot(folder)
        stored = manifest.settings if manifest else {}
        control = ControlSettings.parse(stored.get("control", {})) if policy else None
        layout = Layout.parse(stored.get("layout", {}))
        if trained:
            layout = trained.layout.for_policy(layout, str(policy)) if policy else trained.layout
            control = control or recipe.fitted_to(find_task(task, layout, model), trained).control
        self._purpose = Purpose.TRAINING if training else Purpose.EVALUATION
        sensor = DepthSensor(width, height)
        look = None if robot_model is None else Path(robot_model)
        self.sim = BatchSim(
            find_task(task, layout, model),
            1,
            views,
            control,
            sensor=sensor,
            strict=True,
            backend=backend,
            robot_model=look,
            scene=scene,
        )
        self.action_space = spaces.Box(-1, 1, (self.sim.control.size,), np.float32)
        self.observation_space = observed = spaces.Dict(
            depth=spaces.Box(0, 2 * FAR, sensor.shape, np.float32),
            intrinsics=spaces.Box(0, 1e5, (3, 3), np.float64),
            joints=spaces.Box(-2 * np.pi, 2 * np.pi, self.sim.control.home.shape, np.float64),
        )
        self.metadata = self.metadata | {"render_fps": self.sim.control.settings.rate}
        self._sees_colour = colour or bool(manifest and manifest.sees_colour)
        self._sees_colour |= self.sim.task.needs_colour
        own = self.sim.colour  # If the task has one, its colours are those that `eval` shows.
        self._camera = own or (ColourCamera(self.sim) if self._sees_colour or render_mode else None)
        if self._sees_colour:
            observed["image"] = spaces.Box(0, 255, (*sensor.shape, 3), np.uint8)
        self._seed, self._episode = int(self.np_random.integers(2**32)), 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self._seed, self._episode = seed, 0
        self.sim.reset([0], rngs := [episode_rng(self._purpose, self._seed, self._episode)])
        if self._camera and not self.sim.colour:
            self._camera.reset([0], rngs)
        self._episode += 1
        observation, info = self._observe()
        return observation, info | {"goal": goal_for(self.sim, 0)}

    def step(self, action: Array) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        reward = self.sim.step(checked("the action", action, (self.sim.control.size,))[None])
        observation, info = self._observe()
        truncated = bool(self.sim.out_of_time[0]) and not info["success"]
        return observation, float(reward[0]), info["success"], truncated, info

    def render(self) -> Any:
        """(H, W, 3) uint8 RGB, or None without a `render_mode`."""
        return self._camera.capture(0) if self._camera and self.render_mode else None

    def _observe(self) -> tuple[Observation, dict[str, Any]]:
        sim = self.sim
        observation = {
            "depth": sim.capture(0),
            "intrinsics": sim.intrinsics(0).copy(),
            "joints": sim.state.joints[0].copy(),
        }
        if self._camera and self._sees_colour:
            observation["image"] = self._camera.capture(0)
        pose = sim.base_from_camera[0, Camera.RANDOM].copy()
        return observation, {"success": bool(sim.success[0]), "base_from_camera": pose}
