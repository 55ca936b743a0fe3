"""`pick`, on rendered frames. MuJoCo judges the plans, by following them."""

import numpy as np
import pytest
from PIL import Image

from manivid3d_description.kinematics import Kinematics
from manivid3d_description.layout import Layout
from manivid3d_perception.camera import Frame
from manivid3d_perception.pose.aligner import Alignment
from manivid3d_perception.pose.registration import Fit
from manivid3d_perception.preprocess import PreprocessSettings, preprocess
from manivid3d_policy.pick.frame import FramePicker
from manivid3d_policy.pick.model import GraspModel
from manivid3d_sim.batch import BatchSim, Camera
from manivid3d_sim.grasping.execution import follow
from manivid3d_sim.sensors.depth import DepthSensor
from manivid3d_sim.sensors.pointing import point_at
from manivid3d_sim.task import find_task

THINGS = {
    "can": {"size": (0.04, 0.04, 0.08), "x": 0.3, "y": 0.14, "mass": 0.1},
    "far": {"like": "can", "size": (0.04, 0.04, 0.08), "x": 0.3, "y": -0.78},
    "crate": {"like": "box", "size": (0.13, 0.13, 0.06), "x": 0.2, "y": -0.24},
    "bottle": {"size": (0.05, 0.05, 0.2), "x": 0.2, "y": 0.25},
}
PLACE = (0.33, -0.08, 0.0)


@pytest.fixture
def sim():
    layout = Layout.parse({"objects": {"cube": {"x": 0.4, "y": 0.03}}, "others": THINGS})
    sim = BatchSim(find_task("cube-lift", layout), 1, "reference", sensor=DepthSensor(424, 240))
    sim.reset([0], [np.random.default_rng(0)])
    return sim


def pixel(sim, point):
    pose = sim.base_from_camera[0, Camera.RANDOM]
    u, v, depth = sim.intrinsics(0) @ np.linalg.solve(pose, (*point, 1))[:3]
    return round(u / depth), round(v / depth)


def planned(sim, at, to=None, depth=None):
    frame = Frame.from_depth(sim.capture(0) if depth is None else depth, sim.intrinsics(0))
    alignment = Alignment(Fit(sim.base_from_camera[0, Camera.RANDOM]), 1.0, "")
    picker = FramePicker(sim.robot, GraspModel.load(), 0.0, at, to)
    return picker.plan(preprocess(frame, PreprocessSettings()), alignment, sim.state.joints[0])


@pytest.mark.parametrize(
    "place", [PLACE, (0.2, -0.24, 0.06), (0.315, 0.14, 0.0)], ids=["table", "crate", "own place"]
)
def test_a_can_is_carried_to_the_place_and_nothing_else_is_touched(sim, place):
    pick = planned(
        sim, point_at(sim, 0, "can")[0], pixel(sim, place) if place == PLACE else place
    ).pick
    assert pick.path[0] == pytest.approx(sim.state.joints[0])
    assert Kinematics(sim.robot).tool(pick.path[-1]) == pytest.approx(pick.base_from_tool)
    assert follow(sim, pick).tolist() == [True, False, False, False]
    x, y, z = sim.state.others.base_from_thing[0, 0, :3, 3]
    assert np.hypot(x - place[0], y - place[1]) < 0.02 and 0.04 < z - place[2] < 0.065
    assert sim.state.props["cube"].moved[0] < 0.001


def test_what_cannot_be_picked_gets_the_cause(sim):
    can, depth = point_at(sim, 0, "can")[0], sim.capture(0)
    holed = depth.copy()
    holed[can[1] - 4 : can[1] + 5, can[0] - 4 : can[0] + 5] = 0
    for words, *goal in (
        ("outside the 424x240 image", (500, 10)),
        ("on the bare table", pixel(sim, PLACE)),
        ("on the robot", pixel(sim, sim.state.gripper.position[0] + (0, 0, 0.15))),
        ("has no depth", can, None, holed),
        ("the fingers open 7.2 cm", point_at(sim, 0, "crate")[0]),
        ("reach", point_at(sim, 0, "far")[0]),
        ("the place pixel (500, 10) is outside", can, (500, 10)),
        ("is on no surface", can, (*PLACE[:2], 0.25)),
        ("the place will not do: the arm cannot reach it", can, (1.5, 0, 0)),
    ):
        outcome = planned(sim, *goal)
        assert outcome.pick is None and words in outcome.reason


def test_the_command_reports_draws_and_has_a_status_for_each_refusal(sim, aligning, tmp_path):
    np.save(tmp_path / "depth.npy", sim.capture(0))
    np.savetxt(tmp_path / "camera.txt", sim.intrinsics(0))

    def pick(at, joints=sim.state.joints[0], *more):
        words = "depth.npy", "--camera-info=camera.txt", "--robot=airbot-play", *more
        return aligning("pick", *words, "--at={},{}".format(*at), joints=[joints])

    status, found = pick(can := point_at(sim, 0, "can")[0], sim.state.joints[0], "--out=pick.png")
    assert (status, found["aligned"], found["planned"]) == (0, True, True)
    assert found["object_centre"] == pytest.approx((0.3, 0.14, 0.04), abs=0.015)
    assert 0.04 < found["opening"] <= 0.072 and found["score"] > 0.8
    rise = Kinematics(sim.robot).tool(np.array(found["carry"][-1])) - found["base_from_tool"]
    assert rise[:3, 3] == pytest.approx((0, 0, 0.1), abs=0.003)
    assert (np.asarray(Image.open(tmp_path / "pick.png")) == (255, 90, 200)).all(-1).any()
    status, found = pick(pixel(sim, PLACE))
    assert (status, found["aligned"], found["planned"]) == (4, True, False)
    status, found = pick(can, (0, 1.5, 0, 0, 0, 0, 0))
    assert (status, found["aligned"], found["planned"]) == (3, False, False)
    assert pick((0.3, 0.1))[0] == 2
