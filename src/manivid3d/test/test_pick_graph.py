"""`pick` in the graph: the action, its feedback, a cancel, and the markers."""

import pytest

pytest.importorskip("rclpy")
pytest.importorskip("manivid3d_msgs.msg")

from action_msgs.msg import GoalStatus
from manivid3d_msgs.action import RunTask
from manivid3d_msgs.msg import AlignedCloud
from rclpy.action import ActionClient
from visualization_msgs.msg import MarkerArray

from manivid3d.bringup import running_graph
from manivid3d_description.model import find_robot
from manivid3d_sim.batch import BatchSim, Purpose, episode_rng
from manivid3d_sim.grasping.episodes import PickTask, Stock, give_order

SEED = 0


def order():
    """That of the sim node's first episode."""
    rng, task = episode_rng(Purpose.EVALUATION, SEED, 0), PickTask(None, find_robot("airbot-play"))
    task.arrange(Stock(task.robot_model).draw(rng), rng)
    sim = BatchSim(task, 1, "reference")
    sim.reset([0], [rng])
    return {role: at.tolist() for role, at in give_order(sim, task, rng, pixels=False).items()}


def test_a_goal_is_refused_with_its_cause_and_one_that_is_followed_can_be_cancelled(probe):
    frames, markers = (
        probe.record(AlignedCloud, "aligned"),
        probe.record(MarkerArray, "pick/markers"),
    )
    client, stages = ActionClient(probe.node, RunTask, "run_task"), []

    def ended(until=None, **goal):
        sent = client.send_goal_async(
            RunTask.Goal(**goal), lambda m: stages.append(m.feedback.doing)
        )
        probe.until(sent.done)
        result = sent.result().get_result_async()
        if until:
            probe.until(lambda: until in stages or result.done())
            sent.result().cancel_goal_async()
        probe.until(result.done)
        return result.result().status, result.result().result.message

    arguments = ["task:=pick", "autostart:=false", "views:=reference", f"seed:={SEED}"]
    with running_graph(arguments) as graph:
        probe.until(
            lambda: graph.poll() or (client.server_is_ready() and any(f.aligned for f in frames))
        )
        assert graph.poll() is None
        status, message = ended(pick=[900.0, 5.0])
        assert status == GoalStatus.STATUS_ABORTED and "outside" in message
        assert ended("reaching", **order()) == (GoalStatus.STATUS_CANCELED, "cancelled")
        assert {marker.ns for marker in markers[-1].markers} >= {"grasp", "place"}
    client.destroy()
