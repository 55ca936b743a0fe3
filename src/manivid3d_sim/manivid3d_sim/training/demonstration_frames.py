"""Demonstrations, seen through the same perception and observer that the agent deploys."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import cores, parallel_map
from manivid3d_core.errors import InputError
from manivid3d_description.model import Robot
from manivid3d_motion.actions import resting_action
from manivid3d_perception.camera import Frame
from manivid3d_policy.agent import agent_for
from manivid3d_policy.bundle import Bundle
from manivid3d_policy.learning.dataset import Samples
from manivid3d_policy.learning.imitator import ImitationSettings
from manivid3d_sim.batch import Camera
from manivid3d_sim.demonstrations import DEMONSTRATION, Demonstration, Source, read_demonstrations
from manivid3d_sim.task import Task


def check_demonstrations(task: Task, robot: Robot, settings: ImitationSettings) -> None:
    """Refuse, from their headers alone, those that were made for anything else."""
    if task.needs_colour and settings.by_colour and settings.align.show == "objects":
        raise InputError(
            f"{task.name} needs colour, which demonstrations lack; set by_colour=false"
        )
    read_demonstrations(Path(settings.demonstrations))  # refuses a folder that holds none
    for path in settings.inputs():
        source = Source.parse(DEMONSTRATION.read_content(path), str(path))
        # The rest of the control bounds where the tool may go, and changes no action's meaning.
        meaning = ("joints", "joint_step") if source.control.joints else ("joints", "step", "turn")
        facts = [
            ("the task ", source.task, task.name),
            ("the robot ", source.robot, robot.name),
            ("the joints ", source.joint_names, robot.joint_names),
        ]
        facts += [
            (f"control.{name}=", getattr(source.control, name), getattr(settings.control, name))
            for name in ("rate", *meaning)
        ]
        layouts = zip(source.layout.leaves("layout."), task.layout.leaves(), strict=True)
        facts += [(f"{name}=", theirs, ours) for (name, theirs, _), (_, ours, _) in layouts]
        for name, theirs, ours in facts:
            if theirs != ours:
                raise InputError(f"{path} was recorded with {name}{theirs}, not {ours}")
        if source.seed is None and settings.camera == "reference":
            raise InputError(f"{path} has one camera, so camera must be random")
        if source.seed is None and settings.align.pose == "true":
            raise InputError(f"{path} has no true camera poses, which align.pose=true needs")


def samples_of(bundle: Bundle, settings: ImitationSettings) -> Iterator[Samples]:
    """One for each of `settings.inputs()`, as the agent of `bundle` would have seen it."""
    paths, share = settings.inputs(), settings.threads or cores()
    for first in range(0, len(paths), share):
        some = paths[first : first + share]
        yield from parallel_map(lambda path: _samples(path, bundle, settings), some, share)


def _samples(path: Path, bundle: Bundle, settings: ImitationSettings) -> Samples:
    demonstration, camera = Demonstration.read(path), Camera[settings.camera.upper()]
    actions, size = demonstration.actions, settings.control.action_size(len(bundle.robot.arms))
    if not len(actions) or actions.shape[1] != size or np.abs(actions).max() > 1:
        raise InputError(f"{path} must hold one or more actions, of {size} numbers within ±1")
    points, body, asked = _observed(demonstration, camera, bundle)
    reference, paired = points[:, :0], np.zeros_like(asked)
    if settings.losses.weight:
        reference = np.zeros_like(points)
        if camera == Camera.RANDOM and demonstration.depth.shape[1] > 1:
            reference, _, paired = _observed(demonstration, Camera.REFERENCE, bundle)
    first = np.arange(len(actions)) == 0
    return Samples(points, reference, body, actions, asked, asked & paired, first)


def _observed(
    demonstration: Demonstration, camera: int, bundle: Bundle
) -> tuple[Array, Array, Array]:
    """Before each action: the observer's points and body, and whether the actor would be asked."""
    agent, poses = agent_for(bundle), demonstration.base_from_camera
    observer, joints = agent.observer, demonstration.joints
    tools = agent.control.tool_state(joints)
    taken = agent.control.as_tool_action(demonstration.actions, joints[:-1])
    previous = np.vstack([resting_action(tools[:1]), taken])
    # A refused frame never reaches the observer; its row repeats another, and is not learnt from.
    seen = observer.observe([], tools[:1], previous[:1], joints[:1])
    observer.reset([0])
    rows = []
    for step in range(len(demonstration.actions)):
        obs, now = demonstration.observation(step, camera), slice(step, step + 1)
        frame = Frame.from_depth(
            obs["depth"], obs["intrinsics"], step / agent.control.settings.rate
        )
        found, scene = agent.perceive(
            frame, joints[step], None if poses is None else poses[step, camera]
        )
        if scene:
            seen = observer.observe([scene], tools[now], previous[now], joints[now])
        rows.append((*seen, [found.aligned and not agent.must_scout]))
    points, body, asked = (np.concatenate(column) for column in zip(*rows, strict=True))
    return points, body, asked
