"""How a goal ends, with a scripted runner in the real node, and a clock that the test turns."""

from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("rclpy")
pytest.importorskip("manivid3d_msgs.msg")

import rclpy
from action_msgs.msg import GoalStatus
from manivid3d_msgs.action import RunTask
from rclpy.action import ActionClient
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.time import Time

from manivid3d_core.ros.messages import make_header
from manivid3d_core.ros.parameters import declare
from manivid3d_description.model import find_robot
from manivid3d_motion.actions import ControlSettings
from manivid3d_policy.nodes.acting import ActingNode, PolicyNodeSettings

ROBOT = find_robot("airbot-play")
NO_OBJECT = "it sees no object"


class Scripted(ActingNode):
    """It is its own runner."""

    done, holding, commands, now = False, "", 0, 100.0

    def __init__(self):
        super().__init__()
        self.set_parameters([Parameter("use_sim_time", value=True)])
        self.get_clock().set_ros_time_override(Time(seconds=self.now))
        declare(self, PolicyNodeSettings())
        settings = SimpleNamespace(control=ControlSettings())
        self._serve(SimpleNamespace(robot=ROBOT, task="", settings=settings), self, False, "frames")

    def restart(self): ...

    def targets(self, stamp, scene, joints):
        self.commands += 1
        return joints

    def see(self, frames):
        for _ in range(frames):
            self.now += 0.1
            self.get_clock().set_ros_time_override(Time(seconds=self.now))
            if not self._idles():
                self._command(make_header(self.now), np.zeros((1, 3)), np.array(ROBOT.home))


@pytest.fixture
def run(probe):
    """A node with a goal under way, its feedback, and ways to wait."""
    rclpy.init(args=[])
    node, executor, feedback = Scripted(), SingleThreadedExecutor(), []
    executor.add_node(node)
    client = ActionClient(probe.node, RunTask, "run_task")

    def until(condition):
        return probe.until(lambda: executor.spin_once(timeout_sec=0) or condition())

    until(client.server_is_ready)
    goal = until(client.send_goal_async(RunTask.Goal(), lambda m: feedback.append(m)).result)
    ended = goal.get_result_async()
    until(lambda: feedback)
    yield SimpleNamespace(
        node=node,
        says=lambda text: until(lambda: feedback[-1].feedback.holding == text),
        ending=lambda: until(ended.result),
    )
    client.destroy()
    node.destroy_node()
    rclpy.shutdown()


def test_a_goal_outlasts_a_short_hold_and_succeeds_when_the_task_is_done(run):
    run.node.see(3)
    run.node.holding = NO_OBJECT
    run.node.see(8)
    run.says(NO_OBJECT)
    run.node.holding = ""
    run.node.see(20)
    run.says("")
    run.node.done, run.node.holding = True, "the task is done"
    run.node.see(10)
    ending = run.ending()
    assert ending.status == GoalStatus.STATUS_SUCCEEDED
    assert (ending.result.message, ending.result.steps) == ("the task is done", 23)
    assert run.node.commands == 3 + 8 + 20 + 1


def test_an_object_that_is_put_down_later_starts_nothing(run):
    run.node.holding = NO_OBJECT
    run.node.see(12)
    before, run.node.holding = run.node.commands, ""
    run.node.see(10)
    ending = run.ending()
    assert (ending.status, run.node.commands) == (GoalStatus.STATUS_ABORTED, before)
    assert NO_OBJECT in ending.result.message and "arm run" in ending.result.message
