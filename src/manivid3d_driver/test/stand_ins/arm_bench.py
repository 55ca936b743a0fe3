"""The driver on an arm's stand-in, all in this process, on a clock that the test turns."""

import time
from contextlib import ExitStack, suppress
from itertools import count

import numpy as np

from manivid3d_core.errors import InputError
from manivid3d_description.model import find_robot
from manivid3d_driver.arm import ArmError
from manivid3d_driver.arms import find_arm, open_arm
from manivid3d_driver.driver import Driver

ROBOT = find_robot("airbot-play")
CUBE, TICK = 0.02, 0.02
START = np.append(ROBOT.home[:-1], CUBE)
_PATIENCE = 60
_COUNT = count()


class Bench:
    """The arm follows its commands exactly, except that a cube stops its fingers."""

    def __init__(self, stand_in, **changes):
        self.stand_in, self.now, self.read, self.sent = stand_in, 100.0, None, []
        self.joints, self.node, self._cleanup = START, None, ExitStack()
        if stand_in.uses_ros:
            from rclpy.parameter import Parameter

            from manivid3d.nodes.client import client

            # DDS goes on listing an earlier bench's names for a while.
            self.node = self._cleanup.enter_context(client("bench", f"bench{next(_COUNT)}")).node
            self.node.set_parameters([Parameter("use_sim_time", value=True)])
            stand_in.attach(self.node, lambda: self.now, as_process=False)
        stand_in.place(START)
        given = {"arm": stand_in.arm, "blind": True, **stand_in.parameters, **changes}
        settings = find_arm(stand_in.arm).Settings().updated(given)
        self.arm = open_arm(ROBOT, settings, lambda: self.now, self.node)
        self.driver = Driver(self.arm, ROBOT, settings, lambda: self.now)
        self.arm.listen(self._observe)

    def step(self, target=None, done=None, patience=_PATIENCE):
        """One tick, which lasts until it is `done`: by default, until the arm has been read."""
        self.now += TICK
        if self.node:
            from rclpy.time import Time

            self.node.get_clock().set_ros_time_override(Time(seconds=self.now))
        if target is not None:
            with suppress(InputError):
                self.driver.command(self.now, target)
        done = done or (lambda: self.read and abs(self.read.stamp - self.now) < 1e-6)
        deadline = time.monotonic() + patience
        self._exchange()
        while not done() and time.monotonic() < deadline:
            time.sleep(0.001)
            self._exchange()
        for command in self.stand_in.obeyed():
            self.sent.append(command)
            self.joints = np.append(command[:-1], max(command[-1], CUBE))
        if not self.node:
            self.stand_in.place(self.joints)
        return done()

    def run(self, seconds, target=None):
        for _ in range(round(seconds / TICK)):
            assert self.step(target), self.driver.holding

    def refusal(self, words=""):
        """Try to enable it, until that works or is refused with those words. Returns a refusal."""
        deadline, why = time.monotonic() + _PATIENCE, ""
        while time.monotonic() < deadline and not (words and words in why):
            self.step(patience=0.01, done=lambda: False)
            try:
                self.driver.enable()
            except (ArmError, InputError) as error:
                why = str(error)
            else:
                return ""
        return why

    def close(self):
        self.driver.shut_down(lambda _: None)
        self.stand_in.close()
        self._cleanup.close()

    def _observe(self, state):
        self.read = state
        self.driver.observe(state)

    def _exchange(self):
        if self.node:
            self.stand_in.place(self.joints)
            self._run_ready_callbacks()
        self.driver.tick()

    def _run_ready_callbacks(self):
        from rclpy.executors import TimeoutException

        with suppress(TimeoutException):
            while True:
                task, _, _ = self.node.executor.wait_for_ready_callbacks(timeout_sec=0)
                task()
                if task.exception():
                    raise task.exception()
