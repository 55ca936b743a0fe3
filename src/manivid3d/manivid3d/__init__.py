"""Robot manipulation from one uncalibrated depth camera.

The public Python interface is `__all__`, and the environments `manivid3d/TASK-v0` that importing
this package registers with Gymnasium. `manivid3d.extend` is provisional, and the other submodules
are internal.
"""

from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

import gymnasium
from numpy.typing import ArrayLike

from manivid3d_core import registry
from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError, ManividError

if TYPE_CHECKING:
    from manivid3d_policy.gym.agent import GymAgent

__all__ = ["Agent", "ManividError", "load", "load_gym"]


class Agent(Protocol):
    """A trained policy with its perception.

    An observation holds `depth` (H, W; metres, 0 for none), `intrinsics` (3, 3) and `joints`, which
    is an array in the order of `joint_names` or a mapping by name. It may hold a `stamp` in
    seconds. An image policy needs an `image` (H, W, 3; uint8 RGB).
    """

    @property
    def joint_names(self) -> list[str]:
        """The driven joints, the gripper's among them."""

    @property
    def rate(self) -> float:
        """Ticks per second. Without stamps, each call of `targets` or `act` is one tick."""

    @property
    def holding(self) -> str:
        """Why the arm is held still, or why the agent has failed; empty while it is acting."""

    @property
    def outcome(self) -> Literal["succeeded", "failed"] | None:
        """None until the agent has seen its task done or has given up. It then holds the arm."""

    @property
    def done(self) -> bool:
        """Whether `outcome` is "succeeded"."""

    def reset(self, pick: ArrayLike | None = None, place: ArrayLike | None = None) -> None:
        """Start an episode, with no outcome. What the gripper holds, it keeps.

        `pick` names the task's first object and `place` its second, each by a pixel (u, v) of the
        next frame or by a point (x, y, z) in the base frame. Without them, their sizes decide.
        """

    def targets(self, obs: Mapping[str, Any]) -> Array:
        """Guarded positions for `joint_names`, in radians and metres, to reach in one tick."""

    def act(self, obs: Mapping[str, Any]) -> Array:
        """The action for a Gymnasium environment. A loop calls either this or `targets`."""


def load(
    policy: str | PathLike[str],
    robot: str | PathLike[str] | None = None,
    joint_offsets: str | PathLike[str] | None = None,
    table: float | None = None,
) -> Agent:
    """`"pick"`, the shipped agent of a task, or the agent in a bundle's folder.

    With `robot`, a name or a file as in `--robot`, a policy of another arm is carried over to it.
    With `joint_offsets`, a file from `calibrate --joint-offsets`, the agent takes the arm's own
    uncorrected readings, and `targets` gives commands in those same terms.
    For `pick`, `table` is the height of the table's top in the base frame, if that is not 0.
    The first call after an install compiles the agent's kernels, and says so on standard error.
    """
    from manivid3d_core.bundles import locate

    folder = locate(policy if isinstance(policy, str) else Path(policy))
    from manivid3d_core.warm_up import warming_up

    # These bring in most of the kernels, which can then compile while PyTorch is imported.
    import_module("manivid3d_motion.scene_guard")
    import_module("manivid3d_perception.pose.checks.audit")
    import_module("manivid3d_perception.scene.surroundings")
    with warming_up():
        from manivid3d_policy.bundle import load_agent
        from manivid3d_policy.retarget import bundle_for

        agent: Agent = load_agent(bundle_for(folder, fspath(robot or "")))
    if table is not None:
        if not (apply_table := getattr(agent, "apply_table", None)):
            raise InputError(f"the agent in {folder} was trained for its table, so it takes none")
        apply_table(table)
    if joint_offsets is not None:
        if not (apply_offsets := getattr(agent, "apply_offsets", None)):
            raise InputError(f"the agent in {folder} takes no joint_offsets")
        apply_offsets(joint_offsets)
    if own_warm_up := getattr(agent, "warm_up", None):
        own_warm_up()
    return agent


def load_gym(policy: str | PathLike[str]) -> "GymAgent":
    """The agent in a folder that `train-gym` wrote. Its actions are that environment's own."""
    from manivid3d_policy.gym.agent import GymAgent, GymPolicy

    return GymAgent(GymPolicy.load(Path(policy).expanduser()))


for _task in registry.names("task"):
    with suppress(gymnasium.error.Error):  # a name that Gymnasium refuses must not stop the rest
        gymnasium.register(
            f"manivid3d/{_task}-v0", "manivid3d_sim.gym_env:TaskEnv", kwargs={"task": _task}
        )
