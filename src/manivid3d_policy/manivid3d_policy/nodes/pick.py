"""The align node and the policy node of `pick`, in one process, as it plans on the map."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from manivid3d_msgs.msg import Choice, PreprocessedCloud
from std_msgs.msg import Header
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

from manivid3d_core.arrays import Array
from manivid3d_core.messages import wire
from manivid3d_core.ros import qos
from manivid3d_core.ros.bundle import declare_bundle
from manivid3d_core.ros.main import run
from manivid3d_core.ros.parameters import declare
from manivid3d_perception.io.aligned import named
from manivid3d_perception.nodes.align import AlignNode
from manivid3d_perception.pipeline import Percept
from manivid3d_perception.scene.goal import ROLES
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_policy.nodes.acting import ActingNode
from manivid3d_policy.nodes.choosing import Choosing
from manivid3d_policy.nodes.pick_markers import markers_of
from manivid3d_policy.nodes.policy import CloudPolicySettings
from manivid3d_policy.pick.bundle import PickBundle
from manivid3d_policy.pick.picker import Picker
from manivid3d_policy.pick.pipeline import PickPipeline, spots
from manivid3d_policy.supervision.schedule import Schedule

_STRAYED = 0.05  # radians by which a joint may move before a plan that waits is void
_OPENED = 0.01  # the same for the fingers, in metres


class _Align(AlignNode):
    """It aligns only the frames that get a tick, which leaves time to plan."""

    def __init__(self, rate: float, use: Callable[[Header, Percept, Array], None]) -> None:
        super().__init__(CloudPolicySettings.model_fields)
        self._schedule, self._use, self._latest = Schedule(rate), use, 0.0

    def _new_pipeline(self, viewnet: PoseEstimator) -> PickPipeline:
        self.table = self._settings.table
        self.pipeline = PickPipeline(viewnet, self._settings, retries=True)
        return self.pipeline

    def _on_choice(self, choice: Choice) -> None:
        """The policy tells the pipeline itself."""

    def _align(self, frame: PreprocessedCloud) -> None:
        before, self._latest = self._latest, wire.stamp_to_seconds(frame.header.stamp)
        if self._latest < before:
            self._schedule.restart(self._latest)
        if self._schedule.is_due(self._latest):
            super()._align(frame)

    def _after(self, header: Header, percept: Percept, joints: Array) -> None:
        self._use(header, percept, joints)


class _Runner:
    """To look and to plan are steps of the task, and only a fault is a hold that may end it."""

    def __init__(self, picker: Picker) -> None:
        self._picker = picker
        picker.max_hold = picker.max_wait = float("inf")  # The node goes by its own clock.

    @property
    def done(self) -> bool:
        return self._picker.outcome == "succeeded"

    @property
    def holding(self) -> str:
        return self._picker.reason or self._picker.fault

    def restart(self) -> None:
        """Each goal begins the picker anew."""

    def targets(self, stamp: float, scene: Percept, joints: Array) -> Array:
        return self._picker.step(scene, joints)


class PickNode(ActingNode):
    def __init__(self) -> None:
        super().__init__()
        bundle = PickBundle.load(declare_bundle(self))
        settings = declare(self, CloudPolicySettings())
        spots(*named(settings.pick, settings.place))
        self.companions = [align := _Align(bundle.settings.control.rate, self._on_frame)]
        bundle = replace(bundle, settings=bundle.settings.on_table(align.table))
        self._picker = Picker(bundle, align.pipeline)
        self._picker.warm_up()
        goal = settings.pick, settings.place
        self._serve(bundle, _Runner(self._picker), settings.autostart, "preprocessed", *goal)
        self._health.values["task"] = bundle.task
        base = self._robot.links[0].name
        self._choosing = Choosing(self, len(ROLES), spots, base, lambda: self._runs.running)
        self._markers = self.create_publisher(MarkerArray, "pick/markers", qos.NEWEST_RELIABLE)
        self._planned_from: Array | None = None
        self.create_service(Trigger, "run_task/confirm", self._on_confirm)
        self.get_logger().info("ready")

    def destroy_node(self) -> None:
        self.companions[0].destroy_node()
        super().destroy_node()

    def _on_start(self, pick: Sequence[float], place: Sequence[float], clear: bool) -> None:
        self._choosing.begin(pick, place)
        choice, self._choosing.keeps = self._choosing.choice, False
        # To clear a table, the one click is on the box.
        is_box = clear and self._choosing.by_click and not choice.place
        goal = named((), choice.pick) if is_box else named(choice.pick, choice.place)
        self._picker.begin(goal[0], goal[1], clear, self._runs.is_unconfirmed)
        self._starting, self._planned_from = True, None

    def _on_confirm(self, _: Trigger.Request, reply: Trigger.Response) -> Trigger.Response:
        reply.success = self._runs.running and self._picker.is_asking
        if reply.success:
            self._picker.confirm()
            self._runs.confirm()
        else:
            reply.message = "no plan waits to be confirmed"
        return reply

    def _on_frame(self, header: Header, percept: Percept, joints: Array) -> None:
        if self._idles():
            return
        if self._planned_from is None:
            self._planned_from = joints
        gap, before = self._picker.moves.jaws.gap, self._planned_from
        has_strayed = np.abs(joints - before).max() > _STRAYED
        if self._runs.is_unconfirmed and (has_strayed or abs(gap(joints) - gap(before)) > _OPENED):
            self._runs.end("the arm was moved while its plan waited", succeeded=False)
            return
        picker, progress = self._picker, self._runs.progress
        progress.confidence = float(percept.alignment.confidence)
        self._command(header, percept, joints)
        progress.doing, progress.asking = picker.arm.doing, picker.is_asking
        progress.chance = float(picker.script.pick.chance) if picker.script.pick else 0.0
        if self._markers.get_subscription_count():
            self._markers.publish(markers_of(picker, header.frame_id))
        if picker.outcome == "failed":
            self._runs.fail(picker.reason)


def main() -> int:
    return run(PickNode)
