"""The fault table and the operator's commands, on real node processes and an injected clock."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy")
pytest.importorskip("manivid3d_msgs.msg")
sys.path.append(str(Path(__file__).parent))

from fault_rig import NAMESPACE, Rig
from fault_table import FAULTS, failings, trial

from manivid3d.nodes.remote import remote
from manivid3d_core.errors import ManividError
from manivid3d_description.model import find_robot


@pytest.fixture(scope="module")
def rig(ros, tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("rig")) as rig:
        yield rig
    assert "Traceback" not in rig.logs()


def test_an_operator_enables_homes_runs_cancels_and_stops(rig):
    rig.use("topic")
    rig.until(lambda: rig.state and rig.idle(), "the nodes", 0.05)
    assert rig.sent == []

    with remote(NAMESPACE, moves=False) as arm, ThreadPoolExecutor(1) as operator:

        def do(order, *arguments, meanwhile=lambda: None):
            done = operator.submit(order, *arguments)
            rig.until(lambda: meanwhile() or done.done(), order.__name__, 0.05)
            return done.result()

        with pytest.raises(ManividError, match="disabled"):
            do(arm.run, 1)
        rig.send_goal()  # as if its client had been killed
        rig.until(lambda: rig.latest("policy")[1] == "running", "the policy to act")
        assert do(arm.enable) == "holding"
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
        assert do(arm.home) == "at the start pose"
        home = find_robot("airbot-play").home  # the report may overtake the last commands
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


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_the_arm_holds_keeps_its_grip_says_why_and_resumes_gently(rig, fault):
    result = trial(rig, fault)
    print(result)
    assert failings(result) == []
