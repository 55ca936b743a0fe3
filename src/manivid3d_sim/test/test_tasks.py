"""Every task against the protocol: what varies, that it can be done, and its moving parts."""

from dataclasses import replace

import numpy as np
import pytest

from manivid3d_sim.batch import BatchSim, Purpose, episode_rng
from manivid3d_sim.task import find_task

ANY = 360
PROTOCOL = {  # the robot; and for each prop the least ranges: in cm, either way round, and degrees
    "reach": ("airbot-play", [(18, 24, 0)]),
    "cube-lift": ("airbot-play", [(18, 24, ANY)]),
    "pick-place": ("airbot-play", [(10, 15, 0), (10, 15, 0)]),
    "button-press": ("airbot-play", [(15, 24, 0)]),
    "laptop-close": ("airbot-play", [(10, 36, 140)]),
    "drawer-open": ("ur5e-2f85", [(16, 16, 30)]),
    "reach-dex": ("ur5e-allegro", [(20, 30, 0)]),
    "button-press-dex": ("ur5e-allegro", [(20, 30, 0)]),
    "pick-place-dex": ("panda-allegro", [(12, 12, 0), (12, 12, 0)]),
    "hand-over-dual": ("dual-panda", [(12, 12, 30)]),
    "push": ("airbot-play", [(5, 12, 0), (4, 16, 0)]),
    "peg-in-box": ("airbot-play", [(10, 15, 0), (10, 15, ANY)]),
    "red-cube": ("airbot-play", [(18, 24, ANY)]),
}
EXPERTS, IDLE, RANDOM = slice(0, 5), 5, 6


def started(task, worlds, **options):
    sim = BatchSim(task, worlds, threads=1, **options)
    sim.reset(range(worlds), [episode_rng(Purpose.EVALUATION, 0, i) for i in range(worlds)])
    return sim


def drawn(name):
    task, rng = find_task(name), np.random.default_rng(0)
    starts = [task.draw(rng) for _ in range(300)]
    return {prop: [start.props[prop.name] for start in starts] for prop in task.props}


@pytest.mark.parametrize("name", PROTOCOL)
def test_the_expert_succeeds_and_earns_most_while_idle_and_random_arms_fail(name):
    sim, rng = started(find_task(name), RANDOM + 1, strict=True), np.random.default_rng(0)
    resting = sim.state.tool[IDLE] * np.resize((0, 0, 0, 0, 1), sim.control.size)
    succeeded, rewards = np.zeros(sim.worlds, bool), []
    while not sim.out_of_time.all():
        actions = sim.expert_actions()
        actions[IDLE], actions[RANDOM] = resting, rng.uniform(-1, 1, sim.control.size)
        rewards.append(sim.step(actions))
        succeeded |= sim.success
        assert np.abs(sim.task.critic_state(sim.state)).max() < 20
    assert succeeded[EXPERTS].sum() >= 4
    assert not succeeded[[IDLE, RANDOM]].any()
    assert np.isfinite(rewards).all() and np.max(rewards) <= 1
    returns = np.sum(rewards, axis=0)
    assert returns[succeeded].min() > returns[[IDLE, RANDOM]].max()
    assert max(prop.moved[IDLE] for prop in sim.state.props.values()) < 0.002


@pytest.mark.parametrize("name", PROTOCOL)
def test_starts_span_the_protocols_ranges(name):
    robot, ranges = PROTOCOL[name]
    assert find_task(name).robot == robot
    for placements, least in zip(drawn(name).values(), ranges, strict=True):
        poses = np.array([placement.base_from_prop for placement in placements])
        yaws = np.degrees(np.arctan2(poses[:, 1, 0], poses[:, 0, 0]))
        spans = [*sorted(100 * np.ptp(poses[:, :2, 3], axis=0)), np.ptp(yaws)]
        assert (np.array(spans) >= 0.96 * np.array(least)).all(), spans


@pytest.mark.parametrize(
    ("name", "edges"), [("reach", (3, 3)), ("cube-lift", (3.5, 4.5)), ("reach-dex", (5, 5))]
)
def test_cubes_have_the_protocols_sizes(name, edges):
    ((cube, placements),) = drawn(name).items()
    found = [200 * place.scale * np.array(cube.shapes[0].half_size) for place in placements]
    assert (np.min(found), np.max(found)) == pytest.approx(edges, abs=0.02)


def test_the_lid_starts_at_90_to_110_degrees():
    (placements,) = drawn("laptop-close").values()
    angles = np.degrees([placement.travel for placement in placements])
    assert (angles.min(), angles.max()) == pytest.approx((90, 110), abs=0.5)


def left_alone(name, travel, seconds, **changes):
    """The part's positions in four worlds, before and after."""
    task = find_task(name)
    (prop,) = task.props
    task.props = (replace(prop, travel=travel, part=replace(prop.part, **changes)),)
    sim = started(task, 4)
    before = sim.state.props[prop.name].travel
    assert ((travel[0] <= before) & (before <= travel[1])).all()
    sim.servo(sim.state.joints, round(50 * seconds))
    return before, sim.state.props[prop.name].travel


def test_the_lid_holds_by_friction():
    ajar = np.radians(8), np.radians(70)
    before, after = left_alone("laptop-close", ajar, 6)
    assert after == pytest.approx(before, abs=np.radians(0.5))
    assert left_alone("laptop-close", ajar, 2, drag=0)[1].max() < np.radians(1)


def test_the_cap_springs_back():
    assert left_alone("button-press", (0.024, 0.03), 0.5)[1] == pytest.approx(0, abs=0.001)
    assert left_alone("button-press", (0.024, 0.03), 0.5, stiffness=0)[1].min() > 0.024
