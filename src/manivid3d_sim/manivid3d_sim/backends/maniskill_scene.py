"""A robot, a table and props as a ManiSkill scene."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import sapien
import torch
from mani_skill.envs.sapien_env import BaseEnv
from mani_skill.utils.structs import Actor
from mani_skill.utils.structs.types import DefaultMaterialsConfig, SceneConfig, SimConfig
from sapien import physx

from manivid3d_core.arrays import Array
from manivid3d_core.errors import MissingDependencyError
from manivid3d_core.transforms import from_xyz_rpy, from_xyz_wxyz, quaternion_wxyz
from manivid3d_description.model import Robot
from manivid3d_description.render import FAR
from manivid3d_sim.backends.base import TICK
from manivid3d_sim.backends.maniskill_agent import Agent
from manivid3d_sim.task import Prop

SUBSTEPS = 1
"""Physics steps in a `TICK`."""
ITERATIONS = 12
"""PhysX's solver also advances time in each. With fewer, fingers sink into what they hold."""

_FRICTION = 0.6  # of the table and the robot
_X_UP = from_xyz_rpy((0, 0, 0), (0, -np.pi / 2, 0))  # the axis of PhysX's planes and cylinders is x


def why_no_gpu() -> str | None:
    """What keeps PhysX off the GPU, if anything does."""
    if not torch.cuda.is_available():
        return "there is no CUDA device"
    # Where `sapien.physx.enable_gpu` looks, before it starts a download that nobody asked for.
    if not any(Path.home().glob(f".sapien/physx/{physx.version()}/*PhysXGpu_64.*")):
        fetch = "python -c 'import sapien; sapien.physx.enable_gpu()'"
        return f"PhysX's GPU library is not installed; fetch it once with: {fetch}"
    return None


def to_rows(a_from_b: Array) -> torch.Tensor:
    """(n, 4, 4) transforms as SAPIEN's (n, 7) positions and wxyz quaternions."""
    return torch.from_numpy(np.hstack([a_from_b[:, :3, 3], quaternion_wxyz(a_from_b)])).float()


class SceneEnv(BaseEnv):  # type: ignore[misc]
    """Worlds without a task. Subclasses choose the props' sizes, and when to `place` things."""

    def __init__(
        self,
        description: Robot,
        props: Sequence[Prop],
        num_envs: int = 1,
        sim_backend: str = "auto",
        render_backend: str = "none",
        **options: Any,
    ) -> None:
        on_cpu = num_envs == 1 if sim_backend == "auto" else sim_backend.endswith("cpu")
        if not on_cpu and (reason := why_no_gpu()):
            raise MissingDependencyError(f"several environments or GPU physics, but {reason}")
        self.description, self.props = description, props
        options.update(sim_backend=sim_backend, render_backend=render_backend)
        super().__init__(num_envs, **options)

    @property
    def _default_sim_config(self) -> SimConfig:
        return SimConfig(
            sim_freq=round(SUBSTEPS / TICK),
            control_freq=10,
            scene_config=SceneConfig(
                solver_position_iterations=ITERATIONS,
                solver_velocity_iterations=1,
                contact_offset=0.004,
                sleep_threshold=5e-5,
            ),
            default_materials_config=DefaultMaterialsConfig(_FRICTION, _FRICTION),
        )

    def _clear(self) -> None:
        if self.scene is not None:  # it collects garbage, which takes longer than a whole build
            super()._clear()

    def _load_agent(self, options: dict[str, Any]) -> None:
        control = (self._control_freq, self._control_mode)
        self.agent = Agent(self.description, self.scene, *control, initial_pose=sapien.Pose())

    def _choose_scales(self, options: dict[str, Any]) -> Array:
        """(B, P): the sizes to build the props with."""
        return np.array(options.get("scales", np.ones((self.num_envs, len(self.props)))))

    def _load_scene(self, options: dict[str, Any]) -> None:
        table = self.scene.create_actor_builder().set_initial_pose(sapien.Pose())
        table.add_plane_collision(sapien.Pose(_X_UP))
        if self.scene.can_render():
            table.add_box_visual(sapien.Pose([0, 0, -0.5]), (2 * FAR, 2 * FAR, 0.5))
        table.build_static("table")
        self.scales = self._choose_scales(options)
        self.actors = [
            self._add_prop(*pair) for pair in zip(self.props, self.scales.T, strict=True)
        ]
        self.fingers = [self.agent.robot.links_map[name] for name in self.description.fingers]
        self._unstepped = np.ones(self.num_envs, bool)
        self._retired: list[Any] = []

    def _add_prop(self, prop: Prop, scales: Array) -> Actor:
        copies = []
        for world, scale in enumerate(scales):
            builder = self._builder(prop, scale).set_initial_pose(sapien.Pose([0, 0, 1]))
            copies.append(builder.set_scene_idxs([world]).build(f"{prop.name}-{world}"))
            _weigh(copies[-1]._bodies[0], prop.mass)
            self.remove_from_state_dict_registry(copies[-1])
        actor = Actor.merge(copies, prop.name)
        self.add_to_state_dict_registry(actor)
        return actor

    def _builder(self, prop: Prop, scale: float) -> Any:
        # PhysX takes the mean of two frictions and MuJoCo the larger; this mean is that larger one.
        friction = 2 * max(prop.friction, _FRICTION) - _FRICTION
        material = physx.PhysxMaterial(friction, friction, 0.0)
        builder = self.scene.create_actor_builder()
        for shape in prop.shapes:
            half, frame = np.multiply(shape.half_size, scale), shape.link_from_shape
            frame[:3, 3] *= scale
            pose = sapien.Pose(frame @ _X_UP if shape.kind == "cylinder" else frame)
            size = {"box": [half], "cylinder": half[::2], "sphere": half[:1]}[shape.kind]
            getattr(builder, f"add_{shape.kind}_collision")(pose, *size, material=material)
            if self.scene.can_render():
                getattr(builder, f"add_{shape.kind}_visual")(pose, *size, material=(0.8, 0.2, 0.2))
        return builder

    def resize(self, scales: Array) -> None:
        """Give the one world of CPU physics new props, of (P,) sizes."""
        for index, (prop, actor) in enumerate(zip(self.props, self.actors, strict=True)):
            builder, entity = self._builder(prop, scales[index]), actor._objs[0]
            # SAPIEN's contacts point at the old body until the next step, so keep it alive.
            self._retired += entity.components
            for component in entity.components:
                entity.remove_component(component)
            body = builder.build_physx_component()
            _weigh(body, prop.mass)
            entity.add_component(body)
            if builder.visual_records:
                entity.add_component(builder.build_render_component())
            actor._bodies[0] = self.scene.actors[f"{prop.name}-0"]._bodies[0] = body
        self.scales[0] = scales

    def place(self, worlds: Array, joints: Array, base_from_prop: Array, scales: Array) -> Array:
        """`Physics.reset`, for `_initialize_episode`, where setters reach only these `worlds`."""
        if not self.gpu_sim_enabled:
            self.resize(scales[0])
        order = np.argsort(worlds)  # they reach them through a mask
        poses = keep_on_table(base_from_prop, scales, self.scales[worlds])[order]
        for index, actor in enumerate(self.actors):
            actor.set_pose(to_rows(poses[:, index]).to(self.device))
        servos = self.agent.controller
        servos.hold(worlds, joints)
        self.agent.robot.set_qpos(torch.from_numpy(joints[order][:, servos.leaders]).float())
        self._unstepped[worlds] = True
        return np.asarray(self.scales[worlds])

    def stepped(self) -> None:
        """Call this once physics has advanced: the contacts are now those of these episodes."""
        self._unstepped[:] = False
        self._retired.clear()

    def read_props(self) -> tuple[Array, Array, Array]:
        """`Physics.props`. A finger touches a prop when it pushes on it."""
        rows = torch.stack([actor.get_state() for actor in self.actors], 1).cpu().double().numpy()
        touched = np.zeros((*rows.shape[:2], len(self.fingers)), bool)
        if not self._unstepped.all():
            for p, f in np.ndindex(touched.shape[1:]):
                impulses = self.scene.get_pairwise_contact_impulses(self.fingers[f], self.actors[p])
                touched[:, p, f] = impulses.cpu().numpy().any(1) & ~self._unstepped
        return from_xyz_wxyz(rows[..., :7]), rows[..., 7:10], touched


def keep_on_table(base_from_prop: Array, asked: Array, built: Array) -> Array:
    """Move (..., 4, 4) poses meant for props of the `asked` sizes to suit the `built` sizes."""
    poses = base_from_prop.copy()
    poses[..., 2, 3] *= built / asked
    return poses


def _weigh(body: Any, mass: float) -> None:
    body.inertia, body.mass, body.angular_damping = body.inertia * mass / body.mass, mass, 0.0
