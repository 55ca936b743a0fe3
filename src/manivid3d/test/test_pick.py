"""The `pick` agent and the `pick` command, on rendered frames. MuJoCo says what came of them."""

import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import manivid3d
from manivid3d_core.kernels.dispatch import Kernel
from manivid3d_core.transforms import apply, compose, from_xyz_rpy
from manivid3d_description.inverse_kinematics import pointing_down
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.layout import Layout
from manivid3d_description.model import box
from manivid3d_description.solids import Figure
from manivid3d_description.surface import scan
from manivid3d_motion.surroundings import Surroundings
from manivid3d_perception.pose.checks.chain import Chain
from manivid3d_policy.pick import evidence, handling, swing
from manivid3d_policy.pick.containers import container_around, container_at
from manivid3d_policy.pick.following import End, Follower
from manivid3d_policy.pick.load import Load, middle_of
from manivid3d_policy.pick.moves import NoPlanError, Room
from manivid3d_policy.pick.quarry import Quarry
from manivid3d_policy.pick.whole import gap_in_line
from manivid3d_sim.batch import BatchSim, Camera
from manivid3d_sim.grasping.clearing import in_box, table_to_clear
from manivid3d_sim.sensors.depth import DepthSensor
from manivid3d_sim.sensors.pointing import point_at
from manivid3d_sim.sensors.views import View
from manivid3d_sim.task import find_task

THINGS = {
    "can": {"size": (0.04, 0.04, 0.08), "x": 0.3, "y": 0.14, "mass": 0.1},
    "far": {"like": "can", "size": (0.04, 0.04, 0.08), "x": 0.3, "y": -0.78},
    "crate": {"like": "box", "size": (0.13, 0.13, 0.06), "x": 0.2, "y": -0.24},
    "bottle": {"size": (0.05, 0.05, 0.2), "x": 0.2, "y": 0.25},
}
PLACE = (0.33, -0.08, 0.0)


def started(things):
    layout = Layout.parse({"objects": {"cube": {"x": 0.4, "y": 0.03}}, "others": things})
    sim = BatchSim(find_task("cube-lift", layout), 1, "reference", sensor=DepthSensor(424, 240))
    sim.reset([0], [np.random.default_rng(0)])
    return sim


@pytest.fixture
def sim():
    return started(THINGS)


def pixel(sim, point):
    pose = sim.base_from_camera[0, Camera.RANDOM]
    u, v, depth = sim.intrinsics(0) @ np.linalg.solve(pose, (*point, 1))[:3]
    return round(u / depth), round(v / depth)


@pytest.fixture(scope="module")
def agent():
    return manivid3d.load("pick")


def run(agent, sim, each_tick=lambda: None, spoil=lambda depth: depth):
    """A user's loop. It gives which of the others the robot touched, and how far any joint went."""
    start, touched, farthest = sim.state.joints[0].copy(), np.zeros(len(sim.task.added), bool), 0.0
    for _ in range(400):
        obs = {"depth": spoil(sim.capture(0)), "intrinsics": sim.intrinsics(0)}
        targets = agent.targets(obs | {"joints": sim.state.joints[0]})
        farthest = max(farthest, np.abs(targets - start).max())
        sim.glide(targets[None], 5)
        touched |= sim.state.others.touched[0]
        if agent.outcome:
            return touched.tolist(), farthest
        each_tick()
    pytest.fail(f"it has not ended: {agent.holding}")


def can(sim):
    return sim.state.others.base_from_thing[0, 0, :3, 3]


def move_can(sim, x, y, z=0.04):
    physics = sim._physics
    physics._qpos[0, physics._poses[1]] = x, y, z, 1, 0, 0, 0
    physics._qvel[0, physics._velocities[1]] = 0


def once(agent, stage, act):
    """For `run`: act at the third tick of a stage."""
    ticks = []

    def each_tick():
        ticks.append(agent.picker.arm.doing == stage)
        if ticks[-1] and sum(ticks) == 3:
            act()

    return each_tick


@pytest.mark.parametrize("place", [PLACE, (0.2, -0.24, 0.06)], ids=["table", "crate"])
def test_a_can_is_put_in_its_place_though_the_camera_is_moved(agent, sim, place, monkeypatch):
    agent.reset(pick=point_at(sim, 0, "can")[0], place=pixel(sim, place))
    sim.glide(sim.state.joints, 1)
    sim.capture(0)  # The simulator's own kernels may compile.
    monkeypatch.setattr(Kernel, "add_overload", lambda kernel, _: pytest.fail(f"{kernel} is late"))
    touched, _ = run(agent, sim, once(agent, "reaching", lambda: sim.move_camera(0, View(-0.8))))
    assert (agent.outcome, touched) == ("succeeded", [True, False, False, False]), agent.holding
    assert can(sim) == pytest.approx(np.add(place, (0, 0, 0.04)), abs=0.02)
    assert sim.state.props["cube"].moved[0] < 0.001


@pytest.mark.parametrize(("stage", "grasps"), [("reaching", 1), ("carrying", 2)])
def test_it_follows_a_can_that_is_moved_and_takes_up_one_that_falls(agent, sim, stage, grasps):
    agent.reset(pick=point_at(sim, 0, "can")[0], place=PLACE)
    to = (0.36, 0.18) if stage == "reaching" else (0.31, 0.12)
    run(agent, sim, once(agent, stage, lambda: move_can(sim, *to)))
    assert (agent.outcome, agent.picker.script.handling.grasps) == ("succeeded", grasps)
    assert can(sim)[:2] == pytest.approx(PLACE[:2], abs=0.03)


def test_without_a_place_it_holds_the_thing_until_it_is_given_one(agent, sim):
    agent.reset(pick=(0.3, 0.14, 0.04))
    run(agent, sim)
    assert agent.done and can(sim)[2] == pytest.approx(0.14, abs=0.01)
    agent.reset(pick=point_at(sim, 0)[0])
    run(agent, sim)
    assert "holds a thing" in agent.holding and can(sim)[2] > 0.13
    agent.reset(place=PLACE)
    run(agent, sim)
    assert agent.done and can(sim) == pytest.approx((*PLACE[:2], 0.04), abs=0.025)


@pytest.mark.parametrize(
    ("goal", "reason"), [({"place": PLACE}, "between the fingers"), ({"pick": (900, 1)}, "outside")]
)
def test_a_new_agent_does_not_drop_what_an_earlier_one_has_lifted(agent, sim, goal, reason):
    agent.reset(pick=(0.3, 0.14, 0.04))
    run(agent, sim)
    later = manivid3d.load("pick")
    later.reset(**goal)
    for _ in range(10):
        run(later, sim)
    assert later.outcome == "failed" and reason in later.holding
    assert can(sim)[2] > 0.13 and sim.state.props["cube"].moved[0] < 0.001


def test_a_place_alone_moves_no_other_thing_after_a_grasp_was_cut_short(agent, sim):
    agent.reset(pick=(0.3, 0.14, 0.04), place=PLACE)
    run(agent, sim, once(agent, "grasping", lambda: agent.reset(place=PLACE)))
    assert "between the fingers" in agent.holding and sim.state.props["cube"].moved[0] < 0.001


@pytest.mark.parametrize("beside", [(0.33, -0.061), (0.291, -0.1), (0.369, -0.1), (0.33, -0.139)])
def test_a_thing_that_falls_off_its_raised_place_has_not_arrived(agent, beside):
    things = {
        "can": {"size": (0.025, 0.025, 0.04), "x": 0.3, "y": 0.14, "mass": 0.05},
        "post": {"like": "box", "size": (0.03, 0.03, 0.08), "x": 0.33, "y": -0.1},
    }
    sim = started(things)

    def topple():
        if agent.picker.arm.doing == "checking" and can(sim)[2] > 0.08 and not fallen:
            fallen.append(move_can(sim, *beside, z=0.02))

    fallen = []
    agent.reset(pick=(0.3, 0.14, 0.03), place=(0.33, -0.1, 0.08))
    run(agent, sim, topple)
    assert fallen and (agent.outcome == "failed" or can(sim)[2] > 0.08)


def test_a_table_at_another_height_than_was_given_is_named_before_any_motion(sim):
    agent = manivid3d.load("pick", table=-0.1)
    agent.reset(pick=point_at(sim, 0, "can")[0], place=pixel(sim, PLACE))
    assert run(agent, sim)[1] < 1e-3
    assert re.match(r"the table shows at z = -?0.00\d, not at -0.1;", agent.holding)


@pytest.mark.parametrize(
    ("goal", "reason"),
    [
        ({"place": (0.75, 0.3, 0)}, "the place"),
        ({"pick": (0.3, 0.14, 0.04), "place": (0.3, 0.14, 0.08)}, "is on the thing itself"),
    ],
)
def test_a_place_that_will_not_do_is_blamed_for_what_it_is(agent, sim, goal, reason):
    agent.reset(**goal)
    assert run(agent, sim)[1] < 1e-3 and reason in agent.holding


def test_a_covered_lens_stops_the_arm_for_good(agent, sim):
    agent.reset(pick=(0.3, 0.14, 0.04), place=PLACE)
    stood = []
    cover = once(agent, "reaching", lambda: stood.append(sim.state.gripper.position[0]))
    run(agent, sim, cover, lambda depth: depth * (not stood))
    assert agent.outcome == "failed" and "is it covered?" in agent.holding
    assert np.linalg.norm(sim.state.gripper.position[0] - stood[0]) < 0.04


def test_what_cannot_be_picked_gets_the_cause_and_no_motion(agent, sim):
    at = point_at(sim, 0, "can")[0]

    def holed(depth):
        depth[at[1] - 2 : at[1] + 3, at[0] - 2 : at[0] + 3] = 0
        return depth

    for words, pick, place in (
        ("outside the 424x240 image", (500, 10), None),
        ("on the bare table", pixel(sim, PLACE), None),
        ("on the robot", pixel(sim, sim.state.gripper.position[0] + (0, 0, 0.15)), None),
        ("has no depth", at, None),
        ("the fingers open 7.2 cm", point_at(sim, 0, "crate")[0], None),
        ("reach", point_at(sim, 0, "far")[0], None),
        ("the place pixel (500, 10) is outside", at, (500, 10)),
        ("is on no surface", at, (*PLACE[:2], 0.25)),
        ("the place will not do: the arm cannot reach it", at, (1.5, 0, 0)),
    ):
        agent.reset(pick, place)
        _, farthest = run(agent, sim, spoil=holed if "depth" in words else lambda depth: depth)
        assert agent.outcome == "failed" and words in agent.holding and farthest < 1e-3, words


def test_it_clears_a_table_into_a_box(agent):
    sim = table_to_clear(agent.bundle.robot, 2, DepthSensor(320, 240), np.random.default_rng(3))
    agent.reset(place=sim.state.props["0-box"].position[0] * (1, 1, 0), clear=True)
    assert not in_box(sim).any()
    run(agent, sim)
    assert agent.done and in_box(sim).all(), agent.holding
    with pytest.raises(manivid3d.ManividError, match="give the box as the place"):
        agent.reset(clear=True)


def test_the_table_under_a_bowls_rim_is_not_in_the_bowl(agent, sim):
    agent.reset(place=PLACE)
    seen = {"depth": sim.capture(0), "intrinsics": sim.intrinsics(0)}
    agent.targets(seen | {"joints": sim.state.joints[0]})
    pipeline, turn = agent.picker.pipeline, np.linspace(0, 2 * np.pi, 200)
    rim = PLACE + np.column_stack([0.07 * np.cos(turn), 0.07 * np.sin(turn), np.full(200, 0.05)])
    assert pipeline.place.place(pipeline.map, rim).container
    beside = pipeline.place.place(pipeline.map, rim + np.array([0.07, 0, 0]))
    assert beside.container is None and beside.at == pytest.approx(PLACE)


@pytest.mark.parametrize("yields", [0, 0.1], ids=["hard", "soft"])
def test_a_hand_that_lands_early_is_not_driven_on_down(agent, yields):
    moves, start = agent.picker.moves, np.array(agent.bundle.robot.home)
    guard = SimpleNamespace(commands=[start], obstacle=lambda: None)
    arm, leads = Follower(moves, guard, 10), []
    steps = arm.slide(moves.lines(start[None], np.array([0, 0, -0.08]))[0][0], 0.1)
    with pytest.raises(StopIteration) as end:
        for _ in range(100):
            guard.commands = [target := next(steps)]
            arm.readings = arm.readings + (target - arm.readings) * yields * (len(leads) < 8)
            leads.append((moves.tool(arm.readings) - moves.tool(target))[2, 3])
    assert end.value.value == End.PRESSING and max(leads) < 0.035


def test_a_plan_that_must_be_confirmed_moves_nothing_until_then(agent, sim):
    agent.reset(pick=(0.3, 0.14, 0.04), ask=True)
    agent.picker.confirm()  # Nobody has seen a plan yet.
    start, asked = sim.state.joints[0].copy(), []

    def each_tick():
        if asked.count(True) < 5:
            asked.append(agent.picker.is_asking)
            assert sim.state.joints[0] == pytest.approx(start, abs=1e-3)
        else:
            agent.picker.confirm()

    run(agent, sim, each_tick)
    assert agent.done and asked.count(True) == 5


def test_fingers_that_are_to_open_are_waited_for_though_their_load_shifts(agent):
    moves, home = agent.picker.moves, np.array(agent.bundle.robot.home)
    guard = SimpleNamespace(commands=[moves.jaws.opened(home, 0.0)])
    arm = Follower(moves, guard, 10)
    arm.readings = moves.jaws.opened(home, 0.05)
    for tick, _ in enumerate(arm.grip(0.07), 1):
        told = min(0.01 * tick, 0.07)
        guard.commands = [moves.jaws.opened(home, told)]
        arm.readings = moves.jaws.opened(home, max(told, 0.049))
    assert moves.jaws.gap(arm.readings) > 0.065


def test_the_first_motion_finds_room_beside_a_thing(agent):
    moves, home = agent.picker.moves, np.array(agent.bundle.robot.home)
    changes = np.outer((0.04, -0.04), np.eye(len(home))[0])[None]
    post = moves.tool(home)[:3, 3] + np.linspace((0, 0, -0.1), (0, 0, -0.01), 30)
    for side in np.arange(0, 0.1, 0.002):
        room = Room(moves, Surroundings(post + np.array([0, side, 0.02])), home)
        checker = room.checker(0.0).strict()
        if side > 0.03 and checker.free(home):
            break
    assert not checker.free(*(home + changes[0]))
    ends = moves.wiggle(home, changes, room)
    assert checker.free(*ends) and ends[0, 0] - ends[1, 0] == pytest.approx(0.08)


def test_a_hand_with_no_room_for_its_first_motion_says_so(agent):
    moves, home = agent.picker.moves, np.array(agent.bundle.robot.home)
    fog = moves.tool(home)[:3, 3] + np.mgrid[-0.1:0.1:30j, -0.1:0.1:30j, 0:0.1:15j].reshape(3, -1).T
    changes = np.outer((0.04, -0.04), np.eye(len(home))[0])[None]
    with pytest.raises(NoPlanError, match="no room for its first small motion"):
        moves.wiggle(home, changes, Room(moves, Surroundings(fog), home))


def test_a_thing_that_was_put_back_is_tried_again(agent, sim, monkeypatch):
    agent.reset(pick=(0.3, 0.14, 0.04), place=PLACE)
    real = handling.set_down

    def refuse_first(moves, load, start, place, room):
        if agent.picker.script.handling.grasps == 1 and place.at[1] < 0:
            raise NoPlanError("the place will not do")
        return real(moves, load, start, place, room)

    monkeypatch.setattr(handling, "set_down", refuse_first)
    run(agent, sim)
    assert agent.done and agent.picker.script.handling.grasps == 2
    assert can(sim)[:2] == pytest.approx(PLACE[:2], abs=0.03)


@pytest.mark.parametrize("is_remembered", [False, True])
def test_it_claims_no_success_for_a_thing_that_does_not_show(
    agent, sim, monkeypatch, is_remembered
):
    agent.reset(pick=(0.3, 0.14, 0.04), place=PLACE)

    def hide():
        stale = replace(agent.picker.pipeline.target)
        monkeypatch.setattr(evidence, "is_larger", lambda *_: False)
        monkeypatch.setattr(Quarry, "sighted", lambda _: stale if is_remembered else None)
        monkeypatch.setattr(evidence, "shows_at", lambda *_: False)

    run(agent, sim, once(agent, "withdrawing", hide))
    assert agent.outcome == "failed" and "does not show the thing" in agent.holding


def test_only_what_a_slender_thing_points_at_may_be_its_thin_end():
    handle = np.mgrid[0.3:0.4:20j, -0.01:0.01:4j, 0.02:0.03:1j].reshape(3, -1).T
    assert gap_in_line(handle, np.array([0.44, 0, 0.01]), 0.0) == pytest.approx(0.04, abs=0.002)
    assert gap_in_line(handle, np.array([0.43, 0.03, 0.01]), 0.0) == np.inf
    assert gap_in_line(handle * (1, 1, 5), np.array([0.44, 0, 0.01]), 0.0) == np.inf


def held_bar(length):
    """It lies along x, and the tool has it by its middle."""
    points = scan(Figure([[box((length, 0.03, 0.03))]]).place(np.eye(4)[None]), 0.006)[0]
    points = (points + np.array([0.3, 0, 0.015])).astype(np.float32)
    tool = compose(pointing_down(np.array(0.0)), (0.3, 0, 0.015))
    lying = Load(points, points, np.array([0.3, 0, 0]), np.eye(4))
    return lying.taken(tool, 0.06).held_at(0.03, np.eye(4)), tool


@pytest.mark.parametrize("angle", [-0.98, 0.0, 0.56])
def test_the_swing_of_a_long_load_is_measured(angle):
    load, tool = held_bar(0.24)
    tool[2, 3] += 0.15
    shown = apply(tool @ swing.turn(load, angle), load.seen).T
    view = SimpleNamespace(points=shown, noise=0.001, judge=lambda xyz: [np.zeros(xyz.shape[1])])
    scene = SimpleNamespace(view=view, base_from_tool=tool[None], table=0.0)
    assert swing.measure(scene, load) == pytest.approx(angle, abs=0.08)


def test_a_load_that_hangs_is_laid_down_about_its_low_end():
    load, tool = held_bar(0.24)
    assert swing.may_swing(load) and not swing.may_swing(held_bar(0.05)[0])
    shifts, ends = swing.arc(load, 1.2, tool), []
    for shift, angle in zip(shifts, np.linspace(1.2, 0, len(shifts)), strict=True):
        points = apply(tool @ swing.turn(load, angle), load.whole) + shift
        assert points[:, 2].min() == pytest.approx(0, abs=0.001)
        ends.append(points[points[:, 2] < 0.003, 0])
    assert abs(ends[0].mean() - 0.3) == pytest.approx(0.12, abs=0.005)
    assert shifts[-1] == pytest.approx(0, abs=1e-6)
    fan = apply(tool, swing.swept(load, -swing.WIDEST, swing.WIDEST))
    assert fan[:, 2].min() == pytest.approx(-0.1, abs=0.01)


def test_a_things_middle_does_not_depend_on_how_it_is_turned():
    corner = np.vstack([np.linspace((0, 0, 0), end, 200) for end in ((0.2, 0, 0), (0, 0.2, 0))])
    for yaw in (0.3, 0.8, 2.0):
        turn = from_xyz_rpy((0.4, 0.1, 0), (0, 0, yaw))
        expected = apply(turn, np.append(middle_of(corner), 0)[None])[0, :2]
        assert middle_of(apply(turn, corner)) == pytest.approx(expected, abs=0.003)


def test_a_container_is_a_closed_wall_around_the_place():
    turns = np.linspace(0, 2 * np.pi, 200)
    rim = np.column_stack([0.4 + 0.08 * np.cos(turns), 0.08 * np.sin(turns), 0 * turns + 0.05])
    for at in ((0.42, 0.01, 0.0), (0.48, 0.0, 0.05)):
        assert container_at(np.array(at), rim, 0.0).middle == pytest.approx((0.4, 0), abs=0.006)
    assert container_at(np.array([0.55, 0, 0]), rim, 0.0) is None
    assert container_at(np.array([0.4, 0, 0]), rim[:170], 0.0) is None
    assert container_around(np.array([0.4, 0, 0]), rim[:170], 0.0).rim == pytest.approx(0.05)
    assert container_around(np.array([0.55, 0, 0]), rim, 0.0) is None


@pytest.mark.parametrize("may_lack_hands", [True, False])
def test_only_a_robot_that_will_not_move_may_lack_its_hand(agent, may_lack_hands):
    robot = agent.bundle.robot
    body = Chain(robot, may_lack_hands).body
    assert body.is_tool[robot.link_index(robot.fingers[0])] == may_lack_hands
    assert not body.is_tool[0] and not Chain(robot).body.is_tool.any()


def test_the_command_reports_draws_and_has_a_status_for_each_refusal(sim, aligning, tmp_path):
    np.save(tmp_path / "depth.npy", sim.capture(0))
    np.savetxt(tmp_path / "camera.txt", sim.intrinsics(0))

    def pick(at, joints=sim.state.joints[0], *more):
        words = "depth.npy", "--camera-info=camera.txt", "--robot=airbot-play", *more
        return aligning("pick", *words, "--at={},{}".format(*at), joints=[joints])

    status, found = pick(at := point_at(sim, 0, "can")[0], sim.state.joints[0], "--out=pick.png")
    assert (status, found["aligned"], found["planned"]) == (0, True, True)
    assert found["object_centre"] == pytest.approx((0.3, 0.14, 0.04), abs=0.015)
    assert 0.04 < found["opening"] <= 0.072 and found["score"] > 0.8
    rise = Kinematics(sim.robot).tool(np.array(found["carry"][-1])) - found["base_from_tool"]
    assert rise[:3, 3] == pytest.approx((0, 0, 0.1), abs=0.003)
    assert (np.asarray(Image.open(tmp_path / "pick.png")) == (255, 90, 200)).all(-1).any()
    status, found = pick(pixel(sim, PLACE))
    assert (status, found["aligned"], found["planned"]) == (4, True, False)
    status, found = pick(at, (0, 1.5, 0, 0, 0, 0, 0))
    assert (status, found["aligned"], found["planned"]) == (3, False, False)
    assert pick((0.3, 0.1))[0] == 2
