"""The agent: from a depth image, its intrinsics and the joint readings to an action."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from manivid3d_core import registry
from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_motion.actions import ToolState
from manivid3d_motion.surroundings import Surroundings
from manivid3d_perception.camera import Frame, is_registered
from manivid3d_perception.io.camera_health import CameraHealth
from manivid3d_perception.pipeline import Percept, Pipeline
from manivid3d_perception.pose.aligner import Alignment
from manivid3d_perception.pose.registration import Fit
from manivid3d_perception.scene import Scene
from manivid3d_policy.base_agent import BaseAgent
from manivid3d_policy.bundle import AnyBundle, Bundle, load_agent
from manivid3d_policy.networks.numpy_actor import NumpyActor
from manivid3d_policy.observation import Observer
from manivid3d_policy.steering.forecast import forecast
from manivid3d_policy.steering.handling import Handling
from manivid3d_policy.steering.pilot import Pilot
from manivid3d_policy.supervision.probing import UNCONFIRMED, Probe
from manivid3d_policy.supervision.reach import Reach
from manivid3d_policy.supervision.scouting import Scout

ANOTHER = "the gripper holds another thing than the task's object; take it out"


class PointCloudAgent(BaseAgent):
    """`act` is `perceive`, then `decide`. In the ROS graph, separate nodes run those parts."""

    runs: ClassVar[type[Bundle]] = Bundle

    def __init__(self, bundle: Bundle) -> None:
        self.bundle, settings = bundle, bundle.settings
        # The place of an object is known only if no other shares its points.
        sought = settings.align.sought
        self._kinds = sought if all(kind.count == 1 for kind in sought) else ()
        super().__init__(bundle, self._kinds)
        self._pipeline = Pipeline(
            bundle.viewnet, settings.align, settings.preprocess, period=1 / self.rate, retries=False
        )
        self.observer = bundle.new_observer(settings, bundle.robot)
        self._numpy_actor = NumpyActor(bundle.actor) if NumpyActor.serves(bundle.actor) else None
        self._pilot = Pilot(self.control, self._scene)
        # Only an actor with no memory, which sees no arm, can be asked what it would do elsewhere.
        plain = self._numpy_actor is not None and type(self.observer) is Observer
        self._foresees = plain and len(bundle.robot.arms) == 1 and not settings.control.joints
        grasps = settings.finish.grip != "any" and bool(self._kinds) and self._kinds[0].carried
        self._pinches = self._foresees and grasps and self.control.grips.mask.sum() == 1
        self._camera_health = CameraHealth(settings.preprocess.max_depth)
        self.provisional = False
        """That of the frame which `decide` gets next; while it is true, the arm only probes."""
        self.reset()

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(cls.runs.load(folder))

    def warm_up(self) -> None:
        super().warm_up()
        self._pipeline.aligner.warm_up()

    def reset(self, pick: ArrayLike | None = None, place: ArrayLike | None = None) -> None:
        """Also forget the camera and the scene. `Pipeline.reset` explains `pick` and `place`."""
        self._pipeline.reset(pick, place)
        super().reset()
        self.observer.reset([0])
        self._pilot.reset()
        boxes, table = self.control.boxes, self.bundle.settings.align.table
        self._scout = Scout(self.bundle.robot, self.control, self._kinds, table)
        self.scouts = self._has_begun = False
        """Whether it is moving out of the camera's way, and whether the actor has acted."""
        self._reach = Reach(boxes, self._kinds, self.rate)
        self._probe = Probe(self.control, self._pilot.allows)
        self._handling = Handling(self.control, self._pilot.depth, self._kinds)
        self.percept: Percept | None = None
        """Of the latest frame."""

    def perceive(self, frame: Frame, joints: Array, true_pose: Any = None) -> Percept:
        """`Pipeline.process`, unless the camera is frozen or sends garbage."""
        if fault := self._camera_fault(frame.points, joints):
            return self._refuse(fault)
        self.percept = self._pipeline.process(frame, joints, true_pose)
        self.provisional = self.percept.alignment.provisional
        return self.percept

    def expect(self, provisional: bool, moves_arm: bool) -> None:
        """Describe the next frame, if it was aligned elsewhere.

        A dry run or a replay moves no arm. It is there to show what the policy would do, so it has
        neither the test motion nor a time limit.
        """
        self.provisional, self.supervisor.has_time_limit = provisional and moves_arm, moves_arm

    def decide(self, scene: Scene | None, joints: Array) -> Array:
        """The action for a scene, or a hold for None."""
        supervisor, tool = self.supervisor, self.control.tool_state(joints)
        previous, objects, action = supervisor.previous(tool), [], None
        choices = self._pipeline.choices
        for refused in (choice for choice in choices if choice.is_refused):
            supervisor.give_up(refused.fault)
        if scene is None:
            fault = (self.percept and self.percept.alignment.reason) or "the frame is not aligned"
        else:
            scene, told = self._reach.within(scene), self._pilot.believed(tool, previous)
            seen = self.observer.observe([scene], told[0][None], told[1][None], joints[None])
            objects = list(self.observer.memory.scene(0).objects) if self._kinds else []
            fault = next((choice.fault for choice in choices if choice.fault), "")
            fault = fault or self._object_fault(objects, scene, tool, joints)
            if not (fault or supervisor.outcome):
                self._pilot.see(scene.surroundings, tool, joints, previous)
                if (wanted := self._wanted(seen, objects, tool, joints, previous)) is None:
                    fault = UNCONFIRMED
                elif (action := self._pilot.amended(wanted)) is None:
                    fault = self._pilot.fault
        if not supervisor.permits(fault, tool, objects) or action is None:
            action = supervisor.hold(tool, joints)
            self._pilot.rest()
        return supervisor.record(action, tool, joints)

    def _wanted(
        self,
        seen: tuple[Array, Array],
        objects: list[Array],
        tool: Array,
        joints: Array,
        previous: Array,
    ) -> Array | None:
        """The action that would serve the task, or None if the test motion has ended in vain."""
        if self.provisional:
            probing = self._probe.action(tool, previous)
            return None if probing is None else self.control.nudge(probing, joints)
        self._probe.restart()  # A jump of the camera may call for the motion again.
        if self.scouts:
            return self.control.from_tool_action(self._scout.action(tool, previous), joints)
        self._has_begun = True
        if self._foresees and (detour := self._pilot.detour(self._forecast)) is not None:
            return detour
        action = self._pilot.follow(self._choose(seen[0][0], seen[1][0]))
        if not self._pinches:
            return action
        load = next(iter(self._pilot.surroundings.loads), objects[0][:0])
        return self._handling.amended(action, tool, previous, objects, load)

    def _forecast(self, tool: Array, previous: Array) -> Array:
        """The actor's way from a tool state that it is told, with what it holds coming along."""
        start, gripping = ToolState(tool, 0).position, bool(self.supervisor.gripping(tool)[0])
        carried = np.array([kind.carried for kind in self.bundle.settings.align.sought] or [True])

        def actor(state: Array, before: Array) -> Array:
            shifts = np.outer(gripping * carried, ToolState(state, 0).position - start)
            return self._choose(*self.observer.imagine(state, before, shifts))

        may_grasp = carried.any() and self.bundle.settings.finish.may_need_grasp
        solid = self._pilot.surroundings.touchable[: 0 if may_grasp else None]
        return forecast(actor, self.control, tool, previous, gripping, solid)

    @property
    def must_scout(self) -> bool:
        """Whether `observer` has yet to see an object, without which the actor is not asked."""
        return self.bundle.settings.scouts and bool(self.observer.blank[0])

    def _act(self, obs: Mapping[str, Any], stamp: float, joints: Array, fault: str) -> Array:
        image = obs.get("image")
        # An image that is not registered is left out, unless it may choose the object.
        chooses = self._pipeline.choices or self._pipeline.selection.needs_colour
        if not (chooses or is_registered(image, obs["depth"])):
            image = None
        frame = Frame.from_depth(obs["depth"], obs["intrinsics"], stamp, image)
        true_pose = obs.get("base_from_camera")
        percept = self._refuse(fault) if fault else self.perceive(frame, joints, true_pose)
        return self.decide(percept.scene, joints)

    def _surroundings(self) -> Surroundings | None:
        return self.percept.scene.surroundings if self.percept and self.percept.scene else None

    def _refuse(self, reason: str) -> Percept:
        last = self.percept.alignment.fit if self.percept else Fit(np.eye(4))
        self.percept = Percept(Alignment(last, 0.0, reason))
        return self.percept

    def _camera_fault(self, cloud: Array, joints: Array) -> str:
        try:
            sample = self._camera_health.sample(cloud, in_scan_order=False)
        except InputError as garbage:
            return str(garbage)
        return self.supervisor.frozen(sample, joints)

    def _sought(self, scene: Scene, tool: Array) -> list[Array]:
        """The points of each object that is unseen or, before the actor begins, only glimpsed."""
        settings = self.bundle.settings
        # Fingers hide most of what they hold, wherever the arm goes.
        is_busy = self._has_begun or self.supervisor.gripping(tool).any()
        if not settings.scouts:
            # An actor that sees the arm too would guess, but the guard keeps it out of the shadow.
            things = scene.surroundings.touchable
            return [things] if settings.scout and not (is_busy or len(things)) else []
        objects = self.observer.memory.scene(0).objects
        if is_busy or not self._kinds:
            return [points for points in objects if not len(points)]
        sought = []
        for points, kind in zip(objects, self._kinds, strict=False):
            if len(points) and np.linalg.norm(np.ptp(points, axis=0)) < kind.length:
                sought.append(points[:0])  # The rest of a long object may lie anywhere.
            elif len(points) < settings.align.points:
                sought.append(points)
        return sought

    def _object_fault(self, objects: list[Array], scene: Scene, tool: Array, joints: Array) -> str:
        """Why the objects give no cause to move, if they give none."""
        if fault := self._reach.fault(objects, lambda: any(self.supervisor.gripping(tool))):
            return fault
        if not self._has_begun and self._holds_another(objects, tool):
            return ANOTHER
        self.scouts = bool(sought := self._sought(scene, tool)) and self._scout.goes_on(
            scene.eye, tool, joints, sought
        )
        if self.scouts or not self.must_scout:
            return ""
        named = [f", at {choice.pointer}" for choice in self._pipeline.choices if not choice.track]
        return self._scout.missing(objects) + "".join(named[:1])

    def _holds_another(self, objects: list[Array], tool: Array) -> bool:
        """The actor would open its fingers to fetch its own object, and drop what they hold."""
        if not (objects and self._kinds[0].carried and len(objects[0])):
            return False
        tools = ToolState(tool).position[self.supervisor.gripping(tool)]
        gaps = np.linalg.norm(objects[0] - tools[:, None], axis=2).min(1)
        return bool((gaps > self._kinds[0].width).any())

    def _choose(self, points: Array, body: Array) -> Array:
        """The likeliest action for the observer's (N, 3) points and its body."""
        if self._numpy_actor:
            return self._numpy_actor(points, body)
        with torch.inference_mode():
            mean, _ = self.bundle.actor(torch.tensor(points[None]), torch.tensor(body[None]))
        return np.asarray(mean[0].tanh())


def open_policy(folder: Path) -> AnyBundle:
    """The bundle of one of our agents, or of a baseline's."""
    if not isinstance(bundle := getattr(load_agent(folder), "bundle", None), AnyBundle):
        raise InputError(f"{folder} holds an agent that only `manivid3d.load` can run")
    return bundle


def open_bundle(folder: Path) -> Bundle:
    """The bundle of a `PointCloudAgent`, or of a subclass."""
    if not isinstance(bundle := open_policy(folder), Bundle):
        raise InputError(f"{folder} holds a policy for colour images, and this needs one for depth")
    return bundle


def agent_for(bundle: Bundle) -> PointCloudAgent:
    """A fresh one. Several may share a bundle."""
    agent: PointCloudAgent = registry.find("agent", bundle.agent)(bundle)
    return agent
