import numpy as np
import pytest

from manivid3d_core.bundles import locate
from manivid3d_perception.scene import Scene
from manivid3d_policy.agent import PointCloudAgent

NOTHING = Scene((np.empty((0, 3), np.float32),))


@pytest.mark.parametrize("opening", [0.0, 0.036])
def test_it_circles_once_high_and_with_its_grip_unless_it_has_seen_something(opening):
    agent, path = PointCloudAgent.load(locate("cube-lift")), []
    joints = np.append(agent.control.home[:-1], opening)
    for _ in range(50):
        joints = agent.control.targets(joints, agent.decide(NOTHING, joints))
        path.append(agent.control.tool_state(joints))
    path, (low, high) = np.array(path[5:]), np.array(agent.bundle.robot.workspace)
    assert (np.ptp(path[:, :2], axis=0) > 0.65 * (high - low)[:2]).all()
    assert path[:, 2] == pytest.approx(high[2], abs=0.002)
    assert np.ptp(path[-10:], axis=0).max() < 1e-9 and "sees no object" in agent.holding
    assert joints[-1] == pytest.approx(opening, abs=1e-6)

    joints = agent.control.home
    cube = np.random.default_rng(0).uniform((0.28, -0.02, 0), (0.32, 0.02, 0.04), (32, 3))
    agent.reset()
    assert agent.decide(Scene((cube,)), joints)[2] < -0.3
    assert agent.decide(NOTHING, joints)[2] < -0.3  # hidden again, but remembered
