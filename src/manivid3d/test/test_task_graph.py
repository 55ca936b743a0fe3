"""A task with two kinds of object and a layout of its own, in the graph, by its bundle alone."""

import json

import numpy as np
import pytest

pytest.importorskip("rclpy")
pytest.importorskip("manivid3d_msgs.msg")

from manivid3d_msgs.msg import AlignedCloud
from sensor_msgs.msg import JointState
from typer.testing import CliRunner
from visualization_msgs.msg import MarkerArray

from manivid3d.bringup import running_graph
from manivid3d.cli import app
from manivid3d_core.bundles import locate
from manivid3d_core.messages.wire import cloud_to_points
from manivid3d_perception.bags.bag import Bag
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_policy.bundle import Bundle
from manivid3d_policy.networks.encoder import Actor
from manivid3d_policy.settings import AgentSettings
from manivid3d_sim.task import find_task
from manivid3d_sim.training.recipe import fitted_to, train_settings

CUBE = (0.33, 0.1)
BOWL = (0.3, -0.12)
TWIN = (0.4, 0.0)


def untrained(folder):
    places = {"cube": CUBE, "bowl": BOWL}
    objects = {name: {"x": (x, x), "y": (y, y)} for name, (x, y) in places.items()}
    others = {"twin": {"like": "cube", "x": TWIN[0], "y": TWIN[1]}}
    layout = {"layout.objects": objects, "layout.others": others}
    settings = train_settings(layout, task="pick-place")
    settings = fitted_to(find_task("pick-place", settings.layout), settings).for_agent(
        AgentSettings
    )
    viewnet, actor = PoseEstimator.load(locate("cube-lift")), Actor(settings.network, 1, 2)
    folder.mkdir()
    Bundle("pick-place", settings, viewnet, actor, {}).save(folder)
    return folder


def test_the_named_twin_and_the_bowl_reach_the_policy_and_the_recording_replays(probe, tmp_path):
    frames, commands = (
        probe.record(AlignedCloud, "aligned"),
        probe.record(JointState, "joint_command"),
    )
    markers, bag = probe.record(MarkerArray, "sim/markers"), tmp_path / "run.mcap"
    arguments = [f"policy:={untrained(tmp_path / 'policy')}", "views:=reference"]
    arguments += [f"pick:={TWIN[0]},{TWIN[1]},0.03"]
    with running_graph([*arguments, f"record:={bag}", "camera_qos:=reliable"]) as graph:
        probe.until(lambda: graph.poll() or (len(commands) >= 10 and markers))
        probe.until(lambda: graph.poll() or {"align", "policy"} <= Bag(bag).notes.keys())
        assert graph.poll() is None

    frame = next(frame for frame in frames if frame.header.stamp == commands[0].header.stamp)
    cloud, obstacles = frame.points, cloud_to_points(frame.surroundings.obstacles)
    gaps = [np.linalg.norm(obstacles[:, :2] - place, axis=1).min() for place in (CUBE, TWIN)]
    assert gaps[0] < 0.01 and gaps[1] > 0.03
    assert any(frame.colour_stamp == frame.header.stamp for frame in frames)
    assert [field.name for field in cloud.fields] == ["x", "y", "z", "kind"]
    rows = np.frombuffer(cloud.data, "<f4").reshape(-1, 4)
    for kind, place in enumerate([TWIN, BOWL]):
        assert rows[rows[:, 3] == kind, :2].mean(0) == pytest.approx(place, abs=0.03)

    cube, *bowl, _ = [(m.pose.position.x, m.pose.position.y) for m in markers[0].markers]
    assert len(bowl) > 1
    np.testing.assert_allclose([cube, np.mean(bowl, 0)], [CUBE, BOWL], atol=0.005)

    result = json.loads(CliRunner().invoke(app, ["replay", str(bag), "--json"]).stdout)
    assert (result["same"], result["missing"]) == (True, 0)
    arguments = ["replay", str(bag), "--pick", "900,20", "--json"]
    assert "outside the 240x240" in json.loads(CliRunner().invoke(app, arguments).stdout)["refusal"]
