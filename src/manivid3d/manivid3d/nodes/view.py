"""The view node: the live page, with the running graph as its cell."""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from action_msgs.srv import CancelGoal
from diagnostic_msgs.msg import DiagnosticArray
from pydantic import Field
from rclpy.node import Node
from std_srvs.srv import SetBool, Trigger

from manivid3d.nodes.view_goal import PageGoal
from manivid3d.nodes.view_watcher import Watcher
from manivid3d.view import CAPTURES, PORT, require_viser
from manivid3d.view.cell import CANCELLED, STOPPED, Cell, Order, Outfit
from manivid3d.view.sight import Sight
from manivid3d_core.errors import InputError
from manivid3d_core.registry import PICK
from manivid3d_core.ros import health
from manivid3d_core.ros.bundle import declare_bundle
from manivid3d_core.ros.main import run
from manivid3d_core.ros.parameters import declare
from manivid3d_core.settings import Settings

_TICK = 0.05  # seconds between heartbeats, and between checks that a motion's page is there
_STALE = 3.0  # seconds after which a node that has not reported counts as gone
_QUEUED = 50  # reports that may wait to be read
_DRIVER = ("stop", "reset", "enable", "disable", "home", "release", "freedrive", "cancel")


class ViewSettings(Settings):
    port: int = Field(PORT, ge=0, le=65535)
    """On 127.0.0.1; 0 for any that is free."""
    rate: float = Field(5.0, ge=0.5, le=30)
    """Pictures a second, while a page is open."""
    silence: float = Field(2.0, ge=0.5, le=60)
    """Seconds without an answer from a page, after which a motion that it started is cancelled."""
    captures: str = CAPTURES
    """The folder under which the page stores frames for `calibrate`."""
    replay: bool = False
    """The frames are a bag's, so the page gives no orders. `bringup replay:=BAG` sets it."""


class GraphCell(Cell):
    """Its loop is the node's executor."""

    def __init__(self, node: Node, bundle: Path, settings: ViewSettings) -> None:
        super().__init__()
        self.outfit, self.is_replay, self._node = Outfit.of(bundle), settings.replay, node
        self.watcher = Watcher(node, self.outfit.robot, settings.rate)
        self._reports: dict[str, tuple[float, dict[str, str]]] = {}
        self._goal: PageGoal | None = None
        self._reason = CANCELLED  # for which this page cancelled its goal
        # Made now, so that stopping never waits for discovery.
        self._services = {name: node.create_client(Trigger, f"driver/{name}") for name in _DRIVER}
        self._services["confirm"] = node.create_client(Trigger, "run_task/confirm")
        self._services["shuffle"] = node.create_client(Trigger, "sim/shuffle")
        self._cancel_all = node.create_client(CancelGoal, "run_task/_action/cancel_goal")
        self._autostart = node.create_client(SetBool, "policy/autostart")
        node.create_subscription(DiagnosticArray, health.TOPIC, self._on_report, _QUEUED)
        self._wake = node.create_guard_condition(self._take_orders)
        node.create_timer(_TICK, self._tick)

    def submit(self, order: Order) -> None:
        super().submit(order)
        self._wake.trigger()

    def look(self) -> Sight | None:
        align = self._values("align")
        factors = (float(align.get(f"{name}_correction", 1)) for name in ("depth", "focal"))
        return self.watcher.look((next(factors), next(factors)), align.get("message", ""))

    def close(self) -> None:
        self._abandon("the view node has ended")
        self.watcher.close()

    def _obey(self, order: Order) -> None:
        if order.name == "run":
            self._goal = PageGoal(self._node, order.goal, ask=self.outfit.task == PICK)
            self._begun(order.goal)
        elif order.name in ("stop", "cancel"):
            try:
                self._call(order.name)
            finally:  # Even if the driver cannot be reached, its commands must end.
                self._abandon(STOPPED if order.name == "stop" else CANCELLED)
                self._cancel_others()
        elif order.name == "confirm" and self._goal:
            self._call("confirm")
            self._goal.is_confirmed = True
        elif order.name == "shuffle":
            self._abandon(CANCELLED)
            self._call("shuffle")
            self._report(scene=self.status.scene + 1, ending="")
        else:
            self._call(order.name)
            self._report(ending="")

    def _abandon(self, reason: str) -> None:
        if self._goal:
            self._reason = reason
            self._goal.cancel()
        elif self.status.driver == "homing":
            self._report(ending=reason, succeeded=False)
        if self._services["cancel"].service_is_ready():
            self._call("cancel")

    def _cancel_others(self) -> None:
        """A person's cancel also ends a task that `arm run` or `autostart` began."""
        if self._cancel_all.service_is_ready():
            self._cancel_all.call_async(CancelGoal.Request())
        if self._autostart.service_is_ready():
            self._autostart.call_async(SetBool.Request(data=False))

    def _call(self, name: str) -> None:
        service = self._services[name]
        if not service.service_is_ready():
            raise InputError(f"nothing serves {service.srv_name}; is its node running?")

        def on_reply(future: Any) -> None:
            if not future.result().success:
                self.notice = f"that was refused: {future.result().message}"

        service.call_async(Trigger.Request()).add_done_callback(on_reply)

    def _on_report(self, report: DiagnosticArray) -> None:
        for status in report.status:
            prefix, _, name = status.name.rpartition("/")
            if prefix == self._node.get_namespace().rstrip("/"):
                values = {pair.key: pair.value for pair in status.values}
                self._reports[name] = time.monotonic(), values | {"message": status.message}

    def _values(self, name: str) -> dict[str, str]:
        at, values = self._reports.get(name, (0.0, {}))
        return values if time.monotonic() - at < _STALE else {}

    def _tick(self) -> None:
        self._take_orders()
        self._follow_goal()
        if not self.is_watched:
            self.watcher.rest()
        driver, camera = self._values("driver"), self._values("preprocess").get("message")
        says = driver.get("message", "").removeprefix("holding: ")
        joints_fault = self.watcher.joints_fault
        if joints_fault and (causes := [part for part in says.split("; ") if "joint" in part]):
            joints_fault = causes[0]  # The driver knows more of why an arm is silent.
        camera = camera or "holding: the preprocess node has not reported; it may still be loading"
        self.can_shuffle = self._services["shuffle"].service_is_ready()
        self._report(
            driver=driver.get("state", ""),
            driver_says=says,
            is_simulated=driver.get("simulated") == "True",
            is_dry_run=driver.get("dry_run") == "True",
            camera_fault=camera.partition("holding: ")[2],
            joints_fault=joints_fault,
        )

    def _follow_goal(self) -> None:
        if not (goal := self._goal):
            is_running = self._values("driver").get("state") == "following"
            holding = self._values("policy").get("message", "").partition("holding: ")[2]
            is_running &= not holding.startswith("no task is running")
            self._report(phase="running" if is_running else "idle", doing="", holding=holding)
            return
        goal.advance(self._values("policy").get("heartbeat", ""))
        if goal.ending is not None:
            goal.close()
            self._goal = None
            is_cancelled = goal.is_cancelled and not goal.succeeded
            self._ended(self._reason if is_cancelled else goal.ending, goal.succeeded)
            return
        now = goal.progress
        phase = "running" if goal.is_confirmed else "asking" if now.asking else "planning"
        self._report(phase=phase, doing=now.doing, holding=now.holding, chance=now.chance)


class ViewNode(Node):
    def __init__(self) -> None:
        super().__init__("view")
        bundle, settings = declare_bundle(self), declare(self, ViewSettings())
        require_viser()
        from manivid3d.view.gate import Gate
        from manivid3d.view.server import Server

        with ExitStack() as cleanup:
            gate = cleanup.enter_context(Gate(settings.port))
            cell = GraphCell(self, bundle, settings)
            cleanup.callback(cell.close)
            cleanup.enter_context(Server(cell, gate, Path(settings.captures), settings.silence))
            self._cleanup = cleanup.pop_all()
        # Not through the logger, which would publish the token on /rosout and store it in a file.
        print(f"Open {gate.link}\nWhoever has that link can move the arm.", flush=True)

    def destroy_node(self) -> None:
        self._cleanup.close()
        super().destroy_node()


def main() -> int:
    return run(ViewNode)
