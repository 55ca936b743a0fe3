"""The fault table and the operator's commands, on real node processes and an injected clock."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy")
pytest.importorskip("manivid3d_msgs.msg")
sys.path.append(str(Path(__file__).parent))

from fault_rig import CUBE, NAMESPACE, Rig
from fault_table import TESTED, failings, trial
from geometry_msgs.msg import Point, PointStamped, TransformStamped
from manivid3d_msgs.msg import AlignedCloud
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from manivid3d.nodes.remote import remote
from manivid3d_core.bundles import Manifest, locate
from manivid3d_core.errors import ManividError
from manivid3d_core.ros import messages, qos
from manivid3d_description.model import find_robot
from manivid3d_motion.actions import ControlSettings, ToolControl


@pytest.fixture(scope="module")
def rig(ros, tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("rig")) as rig:
        yield rig
    assert "Traceback" not in rig.logs()


@contextmanager
def operating(rig):
    """`manivid3d arm`, and a function that carries out one of its orders while the clock runs."""
    with remote(NAMESPACE, moves=False) as arm, ThreadPoolExecutor(1) as operator:

        def do(order, *arguments, meanwhile=lambda: None):
            done = operator.submit(order, *arguments)
            rig.until(lambda: meanwhile() or done.done(), order.__name__, 0.05)
            return done.result()

        rig.until(lambda: rig.latest("align")[1] == "running", "a scene", 0.05)
        rig.awaits_scenes = True
        try:
            rig.run(0.2, 0.05)
            yield arm, do
        finally:
            rig.awaits_scenes = False


def test_an_operator_enables_homes_runs_cancels_and_stops(rig):
    rig.use("topic")
    rig.until(lambda: rig.state and rig.idle(), "the nodes", 0.05)
    assert rig.sent == []

    with operating(rig) as (arm, do):
        with pytest.raises(ManividError, match="disabled"):
            do(arm.run, 1)
        rig.send_goal()
        rig.until(lambda: "the driver is disabled" in rig.latest("policy")[1], "a refusal", 0.05)
        assert do(arm.call, "enable") == "holding"
        rig.run(0.2, 0)
        assert rig.sent == []

        def interrupt_in(state):
            arm.interrupted |= rig.state == state

        with pytest.raises(KeyboardInterrupt):
            do(arm.home, meanwhile=lambda: interrupt_in("homing"))
        arm.interrupted = False
        rig.until(lambda: rig.state == "disabled" and rig.speed < 1e-3, "a rest", 0)
        rig.run(0.3, 0)  # it may have been too slow to show, and still be braking
        assert do(arm.call, "enable") == "holding"
        assert do(arm.home).startswith("at the start pose, and still gripping")
        assert max(command[-1] for command in rig.sent) < CUBE - 0.003
        assert do(arm.release) == "the gripper is open"
        control = ToolControl(find_robot("airbot-play"), ControlSettings())
        start = Manifest.read(locate("cube-lift")).settings["control"]["start"]
        home = control.solve(np.array(start))
        # The report may overtake the last commands.
        rig.until(lambda: np.allclose(rig.command, home, atol=1e-6), "the start pose", 0.05)
        with pytest.raises(ManividError, match="rejected the goal"):
            do(arm.run, 1e9)
        result = do(arm.run, 0.5)
        assert result["message"] == "the time is up"
        assert result["steps"] > 0 and result["elapsed"] >= 0.5
        rig.run(0.3, 0)
        rig.until(lambda: rig.state == "holding" and rig.idle(), "a hold", 0.05)
        assert do(arm.run, 0, meanwhile=lambda: interrupt_in("following"))["message"] == "cancelled"
        arm.interrupted = False
        rig.until(lambda: rig.state == "holding" and rig.idle(), "a hold", 0.05)

        def stop():
            if rig.state == "following":
                rig.call("stop")

        with pytest.raises(ManividError, match=r"task is ended.*emergency stop"):
            do(arm.run, 0, meanwhile=stop)
        rig.until(rig.idle, "the goal's end", 0.05)
        rig.run(0.1, 0)
        assert do(arm.call, "reset") == "disabled"
        nodes = do(arm.status)
    assert sorted(nodes) == ["align", "driver", "policy", "preprocess"]
    assert all({"message", "rate_hz", "latency_ms"} <= set(node) for node in nodes.values())


def under_way(rig):
    rig.use("topic")
    rig.rewind()
    rig.resume()


def test_a_goal_that_names_no_object_moves_nothing_and_a_click_waits_for_a_goal(rig):
    under_way(rig)  # so that scenes for an earlier goal are at hand
    rig.call("disable")
    rig.until(lambda: rig.idle() and rig.speed < 1e-4, "a rest", 0.04)
    assert rig.call("enable").success
    node, frames = rig.link.node, []
    heard = node.create_subscription(AlignedCloud, "aligned", frames.append, 1)
    clicks = node.create_publisher(PointStamped, "clicked_point", 1)
    base_from_map = [[0, -1, 0, 1], [1, 0, 0, 0], [0, 0, 1, -0.7], [0, 0, 0, 1]]
    link = TransformStamped(header=Header(frame_id="map"), child_frame_id="base_link")
    link.transform = messages.matrix_to_transform(np.linalg.inv(base_from_map))
    static = node.create_publisher(TFMessage, "/tf_static", qos.LATCHED)
    static.publish(TFMessage(transforms=[link]))

    with operating(rig) as (arm, do):
        sent = len(rig.sent)
        for objects, why in [
            (([300, 20],), "outside the 240x240 image"),
            ((rig.pixel((0, 0, 0.05)),), "on the robot"),
            ((rig.pixel((0.3, 0.2, 0)),), "on the bare table"),
            (([], [0.39, 0.05, 0.04]), "takes no place"),
        ]:
            with pytest.raises(ManividError, match=why):
                do(arm.run, 1, *objects)
        clicks.publish(PointStamped(header=link.header, point=Point(x=0.05, y=0.61, z=0.74)))
        rig.until(lambda: len(frames[-1].choice.pick) == 3, "the click", 0.05)
        clicked = frames[-1].choice
        assert list(clicked.pick) == pytest.approx([0.39, 0.05, 0.04])
        rig.run(0.2, 0.05)
        assert len(rig.sent) == sent
        assert do(arm.run, 0.3)["steps"] > 0
        assert frames[-1].choice == clicked and len(rig.sent) > sent
    node.destroy_subscription(heard)


def waits_for_a_person(rig):
    """Once the arm has come to rest: whether it stays there, and both nodes say what to do."""
    rig.until(rig.idle, "the task's end", 0.04)
    rig.until(lambda: "waits for a person" in rig.latest("driver")[1], "the interlock", 0)
    return rig.stays_still(0.4) and "manivid3d arm run" in rig.latest("policy")[1]


@pytest.mark.parametrize(
    ("name", "faulty", "sound"),
    [("camera", "frozen", "working"), ("camera", "sees no arm", "working"), ("rival", True, False)],
)
def test_after_a_long_fault_the_arm_waits_for_a_person(rig, name, faulty, sound):
    under_way(rig)
    setattr(rig, name, faulty)
    try:
        rig.run(1.4, 0.04)
        rig.until(rig.idle, "the task's end", 0.04)
    finally:
        setattr(rig, name, sound)
    assert waits_for_a_person(rig)


def test_a_goal_that_cannot_start_does_not_start_later(rig):
    rig.use("topic")
    rig.rewind()
    rig.call("disable")
    rig.until(rig.idle, "the task's end", 0.04)
    rig.camera = "stopped"
    rig.run(0.3, 0)
    assert rig.call("enable").success
    rig.send_goal()
    rig.until(lambda: "waiting for /rig/aligned" in rig.latest("policy")[1], "the goal", 0)
    rig.until(lambda: "held for over 1 s" in rig.latest("policy")[1], "the goal's end", 0)
    rig.camera = "working"
    assert waits_for_a_person(rig)


def test_a_goal_ends_with_its_client_and_enabling_starts_nothing(rig):
    under_way(rig)
    rig.call("disable")
    rig.until(lambda: rig.idle() and rig.speed < 1e-4, "a rest", 0.04)
    assert rig.call("enable").success
    assert rig.stays_still(0.4)

    command = [sys.executable, "-m", "manivid3d", "arm", "run", "--seconds=0"]
    with subprocess.Popen([*command, f"--namespace={NAMESPACE}"]) as run:
        try:
            rig.until(lambda: rig.state == "following" or run.poll(), "the task")
        finally:
            run.kill()
    # The clock stands still, so nothing else can end the goal.
    assert rig.link.until(lambda: "client is gone" in rig.latest("policy")[1], 120)


def test_a_goal_ends_when_an_action_client_without_a_heartbeat_leaves(rig):
    under_way(rig)
    rig.replace_client(lambda: rig.link.until(rig.idle, 120))
    assert "client is gone" in rig.latest("policy")[1]


def test_autostart_starts_the_task_once(rig):
    rig.use("topic")
    rig.rewind()
    rig.call("disable")
    rig.kill("policy")
    rig.start("policy", autostart=True)
    rig.until(lambda: rig.idle() and rig.latest("align")[1] == "running", "the policy", 0.04)
    rig.run(0.3, 0.04)
    assert rig.call("enable").success
    rig.until(lambda: rig.state == "following" and rig.speed > 0.2, "the arm to move")
    rig.camera = "covered"
    rig.run(1.4, 0.04)
    rig.camera = "working"
    assert waits_for_a_person(rig)
    assert rig.call("disable").success and rig.call("enable").success
    assert rig.stays_still(0.4)
    rig.resume()


@pytest.mark.parametrize("fault", TESTED, ids=lambda fault: fault.name)
def test_the_arm_holds_keeps_its_grip_says_why_and_resumes_gently(rig, fault):
    result = trial(rig, fault)
    print(result)
    assert failings(result) == []
