"""`autostart`: a run that begins with no goal, once, when frames come and the driver is ready."""

from collections.abc import Sequence

from rclpy.clock import Clock
from rclpy.clock_type import ClockType
from rclpy.node import Node
from std_srvs.srv import SetBool

from manivid3d_policy.nodes.runs import TICK, Runs

_START_UP = 15.0  # seconds after `enable` in which nodes that are still loading may send a frame


class Autostart:
    """Where no arm can move, as in a replay or a dry run, the run has no end.

    The service `~/autostart` ends the run, or has it begin again. The simulator calls it between
    episodes, in the place of the person who would set the scene and start the task.
    """

    def __init__(
        self, node: Node, runs: Runs, pick: Sequence[float], place: Sequence[float]
    ) -> None:
        self._runs, self._driver, self._pick, self._place = runs, runs.driver, pick, place
        self.due = True
        """Whether a run is yet to begin."""
        self._ordered = self._running = self._began_without_arm = self._seen_frames = False
        self._enabled_at: float | None = None
        node.create_service(SetBool, "~/autostart", self._on_order)
        node.create_timer(TICK, self._check, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def on_frame(self) -> None:
        self._check()
        self._seen_frames, driver = True, self._driver
        if self.due and (driver.enabled or not driver.moves):
            self.due, self._running, self._began_without_arm = False, True, not driver.moves
            self._runs.begin(self._on_end, self._pick, self._place, self._endless)

    def _endless(self) -> bool:
        """A simulated episode has its own time limit for the first step."""
        driver = self._driver
        return not driver.moves or (driver.simulated and not self._runs.progress.steps)

    def _on_end(self, _succeeded: bool, _message: str) -> None:
        self._running = False
        self.due = self._began_without_arm  # so a driver that appears late still gets its one run

    def _check(self) -> None:
        runs, driver = self._runs, self._driver
        if self._running and self._began_without_arm and driver.moves:
            runs.end("a driver has started")
        if not (self.due and driver.moves and driver.enabled):
            self._enabled_at = None
            return
        if self._enabled_at is None:
            self._enabled_at = runs.now()
        patience = runs.max_hold if self._seen_frames else _START_UP
        if driver.waiting and not (self._ordered or driver.was_disabled):
            self._give_up("the policy was restarted while the arm was enabled")
        elif not driver.simulated and abs(runs.now() - self._enabled_at) > patience:
            self._give_up(f"no frame came within {patience:g} s of enabling")

    def _give_up(self, reason: str) -> None:
        self.due = False
        self._runs.decline(f"autostart is called off, since {reason}")

    def _on_order(self, order: SetBool.Request, reply: SetBool.Response) -> SetBool.Response:
        driver = self._driver
        if not order.data:
            if self._running:
                self._runs.end("autostart was switched off")
            self.due, reply.success = False, True
        elif driver.moves and not driver.enabled:
            reply.message = driver.holding
        elif self._runs.running and not self._running:
            reply.message = "a goal is running"
        else:
            self.due, self._ordered, self._enabled_at = not self._running, True, None
            reply.success = True
        return reply
