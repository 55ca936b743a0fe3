"""One episode gives the same poses and actions in training, in the agent and in the nodes."""

import time
from types import SimpleNamespace

import pytest
import torch

from manivid3d_core.bundles import locate
from manivid3d_perception.camera import Frame
from manivid3d_policy.agent import agent_for
from manivid3d_policy.bundle import Bundle
from manivid3d_policy.settings import TrainSettings
from manivid3d_sim.task import find_task
from manivid3d_sim.training.collector import Collector

STEPS = 20


@pytest.fixture(scope="module")
def episode():
    """What training and the agent made of each frame. The camera is moved, and nobody is told."""
    bundle, steps, latest = Bundle.load(locate("cube-lift")), [], {}
    own = {"worlds": 1, "scene": "l515+moving-camera", "views": "paper", "clean_share": 0}
    settings = TrainSettings.parse(bundle.settings.model_dump() | own)
    collector, agent = (
        Collector(find_task("cube-lift"), bundle.viewnet, settings),
        agent_for(bundle),
    )
    sim, capture, look = collector.sim, collector.sim._rig.capture, collector._cameras.look
    sim._rig.capture = lambda *asked: latest.setdefault(asked[2], capture(*asked).copy())
    choose = agent._choose  # The actor's own action, before the agent's steering amends it.
    agent._choose = lambda *seen: latest.update(chosen=choose(*seen)) or latest["chosen"]
    collector._cameras.look = lambda: latest.setdefault("percepts", look())
    collector._start()
    while len(steps) < STEPS and not collector.over[0]:
        moment, joints, stamp = collector.moment, sim.state.joints[0], float(sim.seconds[0])
        percept = agent.perceive(Frame.from_depth(latest[0], sim.intrinsics(0), stamp), joints)
        agent.expect(
            percept.alignment.provisional, moves_arm=False
        )  # Training makes no test motion.
        action = agent.decide(percept.scene, joints)
        with torch.no_grad():
            mean, _ = bundle.actor(torch.tensor(moment.points), torch.tensor(moment.body))
        steps.append(
            SimpleNamespace(
                stamp=stamp,
                depth=latest[0],
                lens=sim.intrinsics(0),
                joints=joints.copy(),
                agent=percept.alignment,
                action=latest.get("chosen"),
                targets=agent.control.targets(joints, action),
                training=latest["percepts"][0][0].alignment,
                training_action=mean[0].tanh().numpy(),
            )
        )
        # In training, only the control limits the turn of the actor.
        action[3] = latest.get("chosen", action)[3]
        latest.clear()
        collector.step(action[None])
    assert sum("the camera has moved" in step.agent.reason for step in steps) == 1
    assert sum(step.agent.aligned for step in steps) >= 12
    return steps, bundle.robot.joint_names


def test_training_sees_and_acts_as_the_agent_does(episode):
    for step in episode[0]:
        assert step.training.reason == step.agent.reason
        assert step.training.base_from_camera == pytest.approx(
            step.agent.base_from_camera, abs=1e-6
        )
        if step.agent.aligned:
            assert step.training_action == pytest.approx(step.action, abs=1e-4)


def test_the_nodes_see_and_act_as_the_agent_does(episode, start_node, probe):
    from manivid3d_msgs.msg import AlignedCloud
    from sensor_msgs.msg import CameraInfo, Image, JointState

    from manivid3d_core.ros import messages, sensors

    aligned, commands = (
        probe.record(AlignedCloud, "aligned"),
        probe.record(JointState, "joint_command"),
    )
    nodes = [
        start_node("manivid3d_perception", "preprocess"),
        start_node("manivid3d_perception", "align", joint_wait=100.0),
        start_node("manivid3d_policy", "policy", autostart=True, replay=True),
    ]
    probe.until(lambda: all("ready" in node.log for node in nodes))
    topics = {CameraInfo: "camera/camera_info", JointState: "joint_states", Image: "camera/depth"}
    publishers = {kind: probe.publisher(kind, topic) for kind, topic in topics.items()}
    steps, names = episode
    for count, step in enumerate(steps, 1):
        header, (height, width) = messages.make_header(step.stamp), step.depth.shape
        sent = [
            CameraInfo(width=width, height=height, k=step.lens.ravel().tolist()),
            messages.vector_to_joints(step.joints, names, header),
            sensors.depth_to_image(step.depth, header),
        ]
        # These topics are best effort. A frame that does come twice is dropped for its stamp.
        due = [0.0]

        def answered(count=count, sent=sent, due=due):
            if time.monotonic() > due[0]:
                due[0] = time.monotonic() + 1
                for message in sent:
                    publishers[type(message)].publish(message)
            return len(aligned) == len(commands) == count

        probe.until(answered, f"the answer to frame {count}")
        place = aligned[-1].base_from_camera.translation
        assert aligned[-1].reason == step.agent.reason
        assert (place.x, place.y, place.z) == pytest.approx(
            step.agent.base_from_camera[:3, 3], abs=1e-6
        )
        if step.agent.aligned:
            assert list(commands[-1].position) == pytest.approx(step.targets, abs=1e-4)
