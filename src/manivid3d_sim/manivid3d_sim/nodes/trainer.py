"""The trainer node: one training run at a time, with `~/start`, `~/cancel` and `~/progress`."""

import threading
import traceback
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from manivid3d_msgs.msg import TrainingProgress
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Header
from std_srvs.srv import Trigger

from manivid3d_core.errors import InputError, ManividError
from manivid3d_core.ros.health import Health
from manivid3d_core.ros.main import request_stop, run
from manivid3d_policy.settings import LearnerSettings
from manivid3d_sim.training.policy import train
from manivid3d_sim.training.request import TrainingRequest
from manivid3d_sim.training.run import Progress

PROGRESS = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides.")


class TrainerSettings(TrainingRequest):
    autostart: bool = True
    """true: train at once, then exit. false: wait for ~/start, and stay up afterwards."""


class TrainerNode(Node):
    def __init__(self) -> None:
        super().__init__("trainer", automatically_declare_parameters_from_overrides=True)
        # Unlike the other nodes' parameters, these may be set again between runs.
        for name, value, field in TrainerSettings().leaves():
            if not self.has_parameter(name):
                self.declare_parameter(name, value, ParameterDescriptor(dynamic_typing=True))
            about = ParameterDescriptor(description=field.description, dynamic_typing=True)
            self.set_descriptor(name, about)
        self._autostart = self._parameters_now().autostart
        self._worker = ThreadPoolExecutor(1)
        self._run: Future[None] | None = None
        self._cancel = threading.Event()
        self._progress = self.create_publisher(TrainingProgress, "~/progress", PROGRESS)
        self._health = Health(self)
        self._health.hold("no run is under way")
        self.create_service(Trigger, "~/start", self._on_start)
        self.create_service(Trigger, "~/cancel", self._on_cancel)
        if self._autostart:
            self.create_timer(0.1, self._run_once)
        else:
            self.get_logger().info(f"waiting for {self.resolve_service_name('~/start')}")

    def destroy_node(self) -> None:
        if self._training:
            self.get_logger().info("stopping once the checkpoint is written")
        self._cancel.set()
        self._worker.shutdown()
        self._progress.wait_for_all_acked(Duration(seconds=5))
        super().destroy_node()

    @property
    def _training(self) -> bool:
        return self._run is not None and not self._run.done()

    def _parameters_now(self) -> TrainerSettings:
        names = [n for n in self.get_parameters_by_prefix("") if not n.startswith(_ROS_OWN)]
        values = {name: self.get_parameter(name).value for name in names}
        return TrainerSettings().updated(values, f"parameters of {self.get_name()}")

    def _run_once(self) -> None:
        if self._run is None:
            self._start()
        elif self._run.done():
            self._run.result()  # raises what the run raised, which sets the exit status
            request_stop()

    def _on_start(self, _: Trigger.Request, reply: Trigger.Response) -> Trigger.Response:
        try:
            reply.success, reply.message = True, str(self._start())
        except ManividError as error:
            reply.success, reply.message = False, str(error)
            self.get_logger().error(f"refused to start: {error}")
        return reply

    def _on_cancel(self, _: Trigger.Request, reply: Trigger.Response) -> Trigger.Response:
        reply.success = self._training
        reply.message = "stopping at a checkpoint" if reply.success else "no run is under way"
        self._cancel.set()
        return reply

    def _start(self) -> Path:
        if self._training:
            raise InputError("a run is under way; cancel it first")
        request = self._parameters_now()
        settings, why = request.resolve()
        out = request.folder()
        self.get_logger().info(f"the back end is {settings.backend}, because {why}")
        self.get_logger().info(f"training {request.task} with {settings.algo} into {out}")
        self._cancel.clear()
        self._run = self._worker.submit(self._train, request, settings, out)
        return out

    def _train(self, request: TrainingRequest, settings: LearnerSettings, out: Path) -> None:
        """Runs on the worker, so that the services stay alive."""
        log, latest = self.get_logger(), Progress(0, settings.steps, 0.0)

        def report(progress: Progress) -> None:
            nonlocal latest
            latest, success = progress, progress.metrics.get("success", 0.0)
            self._publish(request.task, progress, TrainingProgress.RUNNING)
            line = f"step {progress.step} of {progress.total}, success {success:.0%}"
            log.info(line, throttle_duration_sec=10.0)

        self._publish(request.task, latest, TrainingProgress.RUNNING)
        try:
            last = train(request.task, out, settings, request.resume, report, self._cancel.is_set)
        except Exception as error:
            self._publish(request.task, latest, TrainingProgress.FAILED, str(error))
            if not self._autostart:
                log.error(str(error) if isinstance(error, ManividError) else traceback.format_exc())
            raise
        if last.finished:
            log.info(f"finished in {last.seconds:.0f} s; the bundle is {out}")
        else:
            log.info(f"cancelled at step {last.step}; go on with -p out:={out} -p resume:=true")
        state = TrainingProgress.FINISHED if last.finished else TrainingProgress.CANCELLED
        self._publish(request.task, last, state, str(out))

    def _publish(self, task: str, progress: Progress, state: int, text: str = "") -> None:
        message = TrainingProgress(
            header=Header(stamp=self.get_clock().now().to_msg()),
            task=task,
            step=int(progress.step),
            total_steps=int(progress.total),
            episodes=int(progress.metrics.get("episodes", 0)),
            success_rate=float(progress.metrics.get("success", 0)),
            episode_return=float(progress.metrics.get("return", 0)),
            elapsed=float(progress.seconds),
            state=state,
            message=text,
        )
        self._progress.publish(message)
        if state == TrainingProgress.RUNNING:
            self._health.done(message="training")
        elif state == TrainingProgress.FAILED:
            self._health.hold(f"the run failed: {text}", error=True)
        else:
            self._health.hold("no run is under way")


def main() -> int:
    return run(TrainerNode)
