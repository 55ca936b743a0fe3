"""`agent.targets` and `agent.outcome`, with no guard between the agent and the arm."""

import numpy as np
import pytest

from manivid3d_core.bundles import locate
from manivid3d_core.errors import InputError
from manivid3d_motion.actions import ControlSettings, ToolControl
from manivid3d_motion.scene_guard import SceneGuard
from manivid3d_policy.agent import PointCloudAgent
from manivid3d_policy.supervision.targets import GuardedTargets
from manivid3d_sim.batch import BatchSim, Purpose, episode_rng
from manivid3d_sim.task import find_task

DOWN = np.array([0, 0, -1.0, 0, 1])


@pytest.fixture
def agent():
    return PointCloudAgent.load(locate("cube-lift"))


@pytest.fixture
def sim():
    sim = BatchSim(find_task("cube-lift"), 1, "paper", strict=True)
    sim.reset([0], [episode_rng(Purpose.EVALUATION, 0, 0)])
    return sim


def observe(sim, covered=False):
    depth = sim.capture(0) * (not covered)
    return {"depth": depth, "intrinsics": sim.intrinsics(0), "joints": sim.state.joints[0].copy()}


def test_it_lifts_the_cube_within_its_speeds_and_keeps_it_through_holds_and_a_reset(agent, sim):
    sent = [sim.state.joints[0].copy()]
    while agent.outcome is None:
        sent.append(agent.targets(observe(sim)))
        sim.servo(sent[-1][None], 5)
    assert agent.outcome == "succeeded" and sim.success[0]
    rated = np.array([drive.speed for drive in sim.robot.drives.values()])
    assert (np.abs(np.diff(sent, axis=0)) * agent.rate <= 0.351 * rated)[:, :6].all()
    for tick in range(20):
        if tick == 10:
            agent.reset()
        assert agent.targets(observe(sim, covered=True)).tolist() == sent[-1].tolist()
        sim.servo(sent[-1][None], 5)
    assert sim.success[0]


def test_joints_may_come_by_name_among_others(agent, sim):
    obs = observe(sim)
    named = dict(reversed(list(zip(agent.joint_names, obs["joints"], strict=True))))
    expected = agent.targets(obs)
    agent.reset()
    assert agent.targets(obs | {"joints": named | {"wheel": None}}).tolist() == expected.tolist()
    del named["joint2"]
    with pytest.raises(InputError, match="the joints lack joint2; they name "):
        agent.targets(obs | {"joints": named})


@pytest.mark.parametrize(("change", "cause"), [({}, "covered"), ({"stamp": 3.0}, "stands still")])
def test_a_camera_that_never_works_fails_and_moves_nothing(agent, sim, change, cause):
    obs = observe(sim, covered=True) | change
    for _ in range(101):
        assert agent.outcome is None
        assert agent.targets(obs).tolist() == obs["joints"].tolist()
    assert agent.outcome == "failed" and cause in agent.holding and not agent.done


def test_a_fast_camera_with_stamps_does_not_speed_the_arm_up(agent, sim):
    sent = []
    for frame in range(50):
        sent.append(agent.targets(observe(sim) | {"stamp": 1.8e9 + frame / 50}))
        sim.servo(sent[-1][None])
    assert len(np.unique(sent, axis=0)) == pytest.approx(agent.rate, abs=1)


def guarded_at(sim, height, **settings):
    control = ToolControl(sim.robot, ControlSettings())
    joints = control.solve(np.array([0.3, 0, height, 0, 1]))
    control.settings = control.settings.updated(settings)
    guarded = GuardedTargets(sim.robot, control, SceneGuard(sim.robot, control.settings.guard))
    guarded.restart(joints, np.array([False]))

    def step(joints, action):
        return guarded.next(joints, None if action is None else control.targets(joints, action))

    return step, joints, lambda joints: control.tool_state(joints)[2]


def test_targets_stop_above_the_guards_table(sim):
    step, joints, height = guarded_at(sim, 0.15, **{"guard.table": 0.05})
    for _ in range(15):
        joints = step(joints, DOWN)
    assert 0.058 < height(joints) < 0.09


def test_a_hold_does_not_follow_a_sagging_arm(sim):
    step, target, height = guarded_at(sim, 0.15)
    sag = guarded_at(sim, 0.14)[1] - target
    readings = target + sag
    for _ in range(6):  # A policy makes up for the sag.
        readings = (target := step(readings, DOWN * [1, 1, -1 / 3, 1, 1])) + sag
    before = height(target)
    for _ in range(10):
        readings = (target := step(readings, None)) + sag
    assert height(target) == pytest.approx(before, abs=0.001)


def test_a_hold_stops_pressing_on_what_blocks_the_arm(sim):
    step, blocked, height = guarded_at(sim, 0.15)
    assert [height(step(blocked, DOWN)) for _ in range(5)][-1] < 0.13
    assert step(blocked, None).tolist() == blocked.tolist()


def test_an_arm_that_was_moved_away_is_not_snapped_back(sim):
    step, joints, _ = guarded_at(sim, 0.15)
    step(joints, None)
    joints[0] += 1
    assert step(joints, None).tolist() == joints.tolist()
