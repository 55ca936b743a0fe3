"""An RL3D bundle from the command line, and through the demo, the report and the ROS graph."""

import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import manivid3d
from manivid3d import graph
from manivid3d.cli import app
from manivid3d_core.errors import InputError

CONFIG = Path(__file__).parents[3] / "config"
SCENE = "image.size=16 encoder.width=4 encoder.stages=2 voxels.pose=1 voxels.decoder=8 threads=1"


def run(*words, settings=""):
    options = [f"--set={pair}" for pair in settings.split()]
    ran = CliRunner().invoke(app, [*map(str, words), *options, "--json"], catch_exceptions=False)
    return json.loads(ran.stdout)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    scene, out = tmp_path_factory.mktemp("scene"), tmp_path_factory.mktemp("rl3d")
    run("pretrain", "--out", scene, "--steps", 1, settings=f"{SCENE} sequences=2 tasks=reach")
    own = f"{SCENE} pretrained={scene} worlds=2 warmup_steps=4 steps_per_update=4 batch_size=2"
    assert run("train", "reach", "--algo=rl3d", "--out", out, "--steps", 8, settings=own)[
        "finished"
    ]
    return out


def test_the_commands_take_it(bundle, tmp_path):
    pytest.importorskip("matplotlib")
    assert len(run("novel-views", bundle, "--episodes", 1)["angles"]) == 4
    shown = run("demo", "reach", "--policy", bundle, "--episodes", 1, "--out", tmp_path / "a.gif")
    assert shown["frames"] == 41
    made = run("report", bundle, "--episodes", 1, "--out", tmp_path / "report.html")
    (cost,) = made["tables"]["cost"]
    weights = manivid3d.load(bundle).bundle.actor.parameters()
    assert cost["Actor parameters"] == sum(weight.numel() for weight in weights)
    assert cost["Actor MFLOPs"] > 0
    assert cost["Whole step, ms"] is not None


def test_what_needs_depth_says_so(bundle):
    with pytest.raises(InputError, match="colour images"):
        run("probe", "reach", "--policy", bundle)
    with pytest.raises(InputError, match="another command's run"):
        run("pretrain", "--out", bundle, "--resume")
    for given in ({"camera": "zed"}, {"record": "a.mcap"}, {"rviz": "true"}):
        with pytest.raises(InputError, match=f"{min(given)} is for depth"):
            graph.nodes({"policy": str(bundle), **given}, CONFIG)
    with pytest.raises(InputError, match="add blind:=true"):
        graph.nodes({"policy": str(bundle), "image_topic": "/colour/image_raw"}, CONFIG)


def test_an_image_topic_needs_only_the_policy_and_the_driver(bundle):
    given = {"policy": str(bundle), "image_topic": "/colour/raw", "blind": "true"}
    policy, driver = graph.nodes(given, CONFIG)
    assert driver.parameters["blind"] is True
    assert (policy.executable, driver.executable) == ("image_policy", "driver")
    wanted = {"camera/image:=/colour/raw", "camera/camera_info:=/colour/camera_info"}
    assert wanted <= set(policy.ros_arguments())
    assert "allow_repeats" not in policy.parameters
    assert graph.nodes({"policy": str(bundle)}, CONFIG)[-1].parameters["views"] == "reference"


def test_the_node_acts_as_the_agent_does_and_holds_for_a_bad_camera(bundle, start_node, probe):
    from diagnostic_msgs.msg import DiagnosticArray
    from sensor_msgs.msg import CameraInfo, Image, JointState

    from manivid3d_core.ros import messages, qos, sensors
    from manivid3d_description.render import pinhole

    start_node("manivid3d_baselines", "image_policy", policy=bundle, autostart=True)
    commands = probe.record(JointState, "joint_command", qos.RECORDED)
    reports = probe.record(DiagnosticArray, "/diagnostics")
    topics = (
        (JointState, "joint_states"),
        (CameraInfo, "camera/camera_info"),
        (Image, "camera/image"),
    )
    publishers = [probe.publisher(*topic) for topic in topics]
    agent, lens = manivid3d.load(bundle), pinhole(80, 60, 1.0)
    joints, names = agent.control.home, agent.bundle.robot.joint_names
    pictures = np.random.default_rng(0).integers(256, size=(2, 6, 8, 3), dtype=np.uint8)
    pictures, sent = pictures.repeat(10, 1).repeat(10, 2), [0]

    def show(picture_at, until, encoding="bgr8"):
        """Frames are stamped a second apart, so that the agent starts afresh at each."""

        def send():
            sent[0] += 1
            header = messages.make_header(sent[0], "lens")
            image = sensors.colour_to_image(picture_at(sent[0])[..., ::-1], header)
            image.encoding = encoding
            state = messages.vector_to_joints(joints, names, header)
            for publisher, message in zip(
                publishers, (state, sensors.camera_info(80, 60, lens, header), image), strict=True
            ):
                publisher.publish(message)

        timer = probe.node.create_timer(0.05, send)
        probe.until(until)
        probe.node.destroy_timer(timer)

    def said(text):
        reports.clear()
        return lambda: any(text in status.message for one in reports for status in one.status)

    show(lambda index: pictures[index % 2], lambda: commands)
    seen = {"image": pictures[commands[0].header.stamp.sec % 2], "intrinsics": lens}
    wanted = agent.control.targets(joints, agent.act(seen | {"joints": joints}))
    assert np.abs(wanted - joints)[:6].max() > 1e-3
    np.testing.assert_allclose(commands[0].position, wanted, atol=1e-4)

    show(lambda _: pictures[0], said("the camera is frozen"))
    show(lambda _: pictures[0], said("colour encoding"), "32FC1")
    dark = sent[0]
    show(lambda _: 0 * pictures[0], said("is the lens covered"))
    show(lambda _: 0 * pictures[0], lambda: commands[-1].header.stamp.sec > dark)
    np.testing.assert_allclose(commands[-1].position[:6], joints[:6])


def test_the_graph_runs_it_on_the_simulators_images(bundle, probe):
    from sensor_msgs.msg import JointState

    from manivid3d.bringup import running_graph

    states = probe.record(JointState, "sim/joint_states")

    def moved():
        return (
            states and np.abs(np.subtract(states[-1].position, states[0].position))[:6].max() > 0.03
        )

    with running_graph([f"policy:={bundle}", "sim:=true", "image_topic:=/eye/raw"]) as nodes:
        probe.until(lambda: nodes.poll() or moved())
        assert nodes.poll() is None
