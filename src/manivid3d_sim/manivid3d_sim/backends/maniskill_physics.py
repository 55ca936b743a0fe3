"""ManiSkill's scenes behind the `Physics` interface."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sapien

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_description.model import Robot
from manivid3d_sim.backends.base import NO_EXTRAS, Extras
from manivid3d_sim.backends.maniskill_extras import WorldExtras, pushes
from manivid3d_sim.backends.maniskill_scene import SUBSTEPS, SceneEnv
from manivid3d_sim.objects.convex import solid_all_over
from manivid3d_sim.objects.props import Prop
from manivid3d_sim.objects.things import Things

_BARE: dict[str, Any] = {"obs_mode": "none", "reward_mode": "none", "control_mode": "pd_joint_pos"}
_NO_EXTRAS = "only the backends mujoco and maniskill-cpu have objects beside a task's own"


class CpuPhysics:
    """See `Physics`. ManiSkill builds a scene for each world, and we step its SAPIEN objects.

    SAPIEN holds Python's lock while it steps, so more `threads` would gain nothing.
    """

    def __init__(
        self,
        robot: Robot,
        props: Sequence[Prop],
        worlds: int,
        threads: int,
        extras: Extras = NO_EXTRAS,
    ) -> None:
        solid = solid_all_over(robot) if any(extras) else robot
        self._envs = [SceneEnv(solid, props, **_BARE) for _ in range(worlds)]
        self._extras = [WorldExtras(env, robot, extras) for env in self._envs if any(extras)]
        servos = [env.agent.controller for env in self._envs]
        self._spread, self._driven = servos[0].spread, servos[0].driven
        self._arms = [env.agent.robot._objs[0] for env in self._envs]
        self._setters = [[joint._objs[0].set_drive_target for joint in s.joints] for s in servos]
        self._systems = [env.scene.px for env in self._envs]
        self._fingers = [{link._objs[0]: f for f, link in env.fingers} for env in self._envs]
        self._shape = (worlds, len(props), len(robot.fingers))
        self._parts = {
            index: [env.built[index].whole._objs[0] for env in self._envs]
            for index, prop in enumerate(props)
            if prop.part
        }
        self._unstepped = set(range(worlds))
        self._factors = np.ones((worlds, 2))

    def reset(
        self, worlds: Array, joints: Array, base_from_prop: Array, scales: Array, travels: Array
    ) -> Array:
        for row, world in enumerate(worlds.tolist()):
            env, arm = self._envs[world], self._arms[world]
            env.renew(scales[row], *self._factors[world])
            for built, pose in zip(env.built, base_from_prop[row], strict=True):
                built.whole._objs[0].pose = sapien.Pose(pose)
            for index, copies in self._parts.items():
                copies[world].qpos = travels[row, index, None]
            arm.qpos, arm.qvel = self._spread(joints[row]), np.zeros(arm.dof)
            self._unstepped.add(world)
            if self._extras:
                self._extras[world].reset()
        return scales

    def vary(self, worlds: Array, factors: Array) -> None:
        self._factors[worlds] = factors[:, :2]
        for world, gain in zip(worlds.tolist(), factors[:, 2].tolist(), strict=True):
            self._envs[world].agent.controller.set_drive_property(gain)

    def run(self, commands: Array) -> None:
        """All of one world's ticks come before the next one's, while it is still in the cache."""
        plans = self._spread(commands).tolist()
        for extras in self._extras:
            extras.met[:] = False
        for world, (system, setters) in enumerate(zip(self._systems, self._setters, strict=True)):
            for targets in plans[world]:
                for set_target, target in zip(setters, targets, strict=True):
                    set_target(target)
                for _ in range(SUBSTEPS):
                    system.step()
                if self._extras:
                    self._extras[world].note_contacts()
        while self._unstepped:
            self._envs[self._unstepped.pop()].stepped()

    def joints(self) -> Array:
        return np.array([arm.qpos for arm in self._arms], np.float64)[:, self._driven]

    def props(self) -> tuple[Array, Array, Array]:
        bodies = [[built.pieces[0]._bodies[0] for built in env.built] for env in self._envs]
        poses = [[body.entity_pose.to_transformation_matrix() for body in row] for row in bodies]
        velocities = [[body.linear_velocity for body in row] for row in bodies]
        touched = np.zeros(self._shape, bool)
        for world, (env, fingers) in enumerate(zip(self._envs, self._fingers, strict=True)):
            props = {
                piece._bodies[0]: p for p, built in enumerate(env.built) for piece in built.pieces
            }
            for contact in () if world in self._unstepped else self._systems[world].get_contacts():
                pair = contact.bodies
                finger, prop = pair if pair[0] in fingers else pair[::-1]
                if finger in fingers and prop in props and pushes(contact):
                    touched[world, props[prop], fingers[finger]] = True
        return np.array(poses, np.float64), np.array(velocities, np.float64), touched

    def travels(self) -> Array:
        travels = np.zeros(self._shape[:2])
        for index, copies in self._parts.items():
            travels[:, index] = [copy.qpos[0] for copy in copies]
        return travels

    def put(self, worlds: Array, slots: Array, things: Things, poses: Array, held: bool) -> None:
        for world, slot, thing, pose in zip(worlds, slots, things.props, poses, strict=True):
            self._extras[world].put(slot, thing, pose, held)

    def others(self) -> tuple[Array, Array, Array]:
        met = np.array([extras.met for extras in self._extras])
        return np.array([extras.poses() for extras in self._extras]), met[:, 0], met[:, 1:]


class _PlacedEnv(SceneEnv):
    def _initialize_episode(self, env_idx: Any, options: dict[str, Any]) -> None:
        if "start" in options:
            self.place(*options["start"])


class BatchedPhysics:
    """See `Physics`. All worlds are one scene, reached through ManiSkill's tensors.

    GPU geometry is fixed once built. A reset of all worlds rebuilds it with the sizes asked for;
    in a reset of some, each keeps the sizes that it has.
    """

    def __init__(
        self, robot: Robot, props: Sequence[Prop], worlds: int, sim_backend: str = "physx_cuda"
    ) -> None:
        self._env: SceneEnv = _PlacedEnv(robot, props, worlds, sim_backend, **_BARE)

    def reset(
        self, worlds: Array, joints: Array, base_from_prop: Array, scales: Array, travels: Array
    ) -> Array:
        env = self._env
        options = {"env_idx": worlds, "start": (worlds, joints, base_from_prop, scales, travels)}
        if len(worlds) == env.num_envs and not np.array_equal(scales, env.scales[worlds]):
            env.reset(options=options | {"reconfigure": True, "scales": scales[np.argsort(worlds)]})
        else:
            env.reset(options=options)
        return np.asarray(env.scales[worlds])

    def vary(self, worlds: Array, factors: Array) -> None:
        raise InputError(
            "ManiSkill's GPU physics cannot change mass, friction and gains between episodes; "
            "use the backend mujoco or maniskill-cpu for this scene"
        )

    def run(self, commands: Array) -> None:
        env = self._env
        for tick in commands.swapaxes(0, 1):
            env.agent.controller.command(tick.copy())
            for _ in range(SUBSTEPS):
                env.scene.step()
        if env.gpu_sim_enabled:
            env.scene._gpu_fetch_all()
        env.stepped()

    def joints(self) -> Array:
        return np.asarray(self._env.agent.controller.positions())

    def props(self) -> tuple[Array, Array, Array]:
        return self._env.read_props()

    def travels(self) -> Array:
        return self._env.read_travels()

    def put(self, worlds: Array, slots: Array, things: Things, poses: Array, held: bool) -> None:
        raise InputError(_NO_EXTRAS)

    def others(self) -> tuple[Array, Array, Array]:
        raise InputError(_NO_EXTRAS)
