"""Collision tests against MuJoCo and algebra; plans, inverse kinematics and timing."""

from dataclasses import replace
from functools import cache
from itertools import pairwise

import mujoco
import numpy as np
import pytest
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from manivid3d_core.errors import InputError
from manivid3d_core.transforms import angle_between, compose, quaternion_wxyz
from manivid3d_description.hulls import points_on
from manivid3d_description.kinematics import Kinematics
from manivid3d_description.model import (
    Arm,
    Drive,
    Joint,
    Link,
    Mesh,
    Robot,
    Shape,
    box,
    cylinder,
    find_robot,
    sphere,
)
from manivid3d_motion.collision.checker import CollisionChecker, Contact, Obstacle, table
from manivid3d_motion.collision.model import CARRIED, CollisionModel
from manivid3d_motion.collision.pieces import TOLERANCE, convex_pieces, hull_around
from manivid3d_motion.guard import GuardSettings, MotionGuard
from manivid3d_motion.limits import MotionLimiter
from manivid3d_motion.planning.planner import Planner
from manivid3d_motion.planning.timing import timed

AIRBOT = find_robot("airbot-play")
HOME = np.array(AIRBOT.home)
LEFT, RIGHT = HOME + np.eye(7)[0], HOME - np.eye(7)[0]
POST = Obstacle("the post", cylinder(0.02, 0.4, (0.3, 0.0, 0.2)))
THINGS = [
    box((0.2, 0.02, 0.3), (0.25, 0.2, 0.2), (0.3, 0.2, 1.0)),
    cylinder(0.04, 0.3, (0.2, -0.2, 0.3), (1.0, 0.0, 0.5)),
    sphere(0.08, (-0.2, 0.1, 0.4)),
]


def joint(name, parent, xyz, axis, kind="revolute", limit=2.6, **more):
    return Joint(
        name, kind, parent, xyz, axis=axis, drive=Drive(-limit, limit, 2, 1, 0, 0, 0), **more
    )


def rod(length):
    return (box((0.03, 0.04, length - 0.05), (0, 0, length / 2)),)


FIVE_JOINTS = Robot(
    "five",
    (
        Link("base", visuals=(box((0.1, 0.1, 0.04), (0, 0, 0.02)),)),
        Link("turret", joint("pan", "base", (0, 0, 0.04), (0, 0, 1)), visuals=rod(0.08)),
        Link("upper", joint("lift", "turret", (0, 0, 0.08), (0, 1, 0)), visuals=rod(0.2)),
        Link("fore", joint("elbow", "upper", (0, 0, 0.2), (0, 1, 0)), visuals=rod(0.2)),
        Link("wrist", joint("flex", "fore", (0, 0, 0.2), (0, 1, 0)), visuals=rod(0.07)),
        Link(
            "hand", joint("roll", "wrist", (0, 0, 0.07), (0, 0, 1), limit=np.inf), visuals=rod(0.1)
        ),
        Link("tool", Joint("tool", "fixed", "hand", (0, 0, 0.1))),
    ),
    (Arm("tool", (), (), ((-1, -1, 0), (1, 1, 1))),),
    (0.0,) * 5,
)
# Two branches, with a slide, a slanted axis and a joint that follows another along a curve.
FORKED = Robot(
    "forked",
    (
        Link("base"),
        Link(
            "slide", joint("a", "base", (0, 0, 0.1), (1, 0, 0), "prismatic", 0.2), visuals=rod(0.1)
        ),
        Link("left", joint("b", "slide", (0, 0.1, 0.1), (1, 1, 0)), visuals=rod(0.25)),
        Link(
            "tip",
            joint("c", "left", (0, 0, 0.25), (1, 0, 0), mimic="b", multiplier=-1.5, curve=(0.3,)),
            visuals=(cylinder(0.01, 0.2, (0, 0, 0.13)), sphere(0.03, (0, 0, 0.25))),
        ),
        Link("right", joint("d", "base", (0, -0.1, 0.2), (1, 0, 0)), visuals=rod(0.4)),
    ),
)


@cache
def airbot():
    return CollisionModel(AIRBOT)


def drawn(robot, count, seed=0):
    rated = MotionLimiter(robot)
    low, high = rated.lower.clip(-4), rated.upper.clip(max=4)
    return np.random.default_rng(seed).uniform(low, high, (count, len(low)))


class Oracle:
    """MuJoCo's distances between the robot's shapes, placed by `Kinematics`, and some others."""

    def __init__(self, robot, shapes, link_pairs=()):
        spec, self.kinematics = mujoco.MjSpec(), Kinematics(robot)
        groups = [link.visuals + link.collisions for link in robot.links] + [shapes]
        for group in groups:
            body = spec.worldbody.add_body(mocap=True)
            for shape in group:
                x, y, z = shape.half_size
                body.add_geom(
                    type=getattr(mujoco.mjtGeom, f"mjGEOM_{shape.kind.upper()}"),
                    size=(x, z, 0) if shape.kind == "cylinder" else (x, y, z),
                    pos=shape.xyz,
                    quat=quaternion_wxyz(shape.link_from_shape),
                )
        self.model = spec.compile()
        self.data, owners = mujoco.MjData(self.model), self.model.geom_bodyid - 1
        wanted = {(robot.link_index(a), robot.link_index(b)) for a, b in link_pairs}
        wanted |= {(link, len(robot.links)) for link in range(1, len(robot.links))}
        geoms = list(enumerate(owners))
        self.pairs = [(i, j) for i, a in geoms for j, b in geoms if (a, b) in wanted]

    def distance(self, joints):
        frames = self.kinematics.forward(joints)
        self.data.mocap_pos[:-1] = frames[:, :3, 3]
        self.data.mocap_quat[:-1] = quaternion_wxyz(frames)
        mujoco.mj_kinematics(self.model, self.data)
        between = mujoco.mj_geomDistance
        return min(between(self.model, self.data, a, b, 0.05, None) for a, b in self.pairs)


@pytest.mark.parametrize("clearance", [0.0, 0.02])
def test_configurations_are_free_where_mujoco_finds_that_much_room(clearance):
    model = CollisionModel(FORKED, clearance=clearance)
    checker = CollisionChecker(model, [Obstacle(s.kind, s, clearance) for s in THINGS])
    pairs = [("tip", "slide"), ("right", "slide"), ("right", "left"), ("right", "tip")]
    oracle, joints = Oracle(FORKED, THINGS, pairs), drawn(FORKED, 1500)
    room, free = np.array([oracle.distance(q) for q in joints]) - clearance, checker.free(joints)
    assert 0.1 < free.mean() < 0.9
    assert room[free].min() > 0
    assert room[~free].max() < 0.001


def test_a_cloud_is_as_near_as_its_nearest_point():
    rng = np.random.default_rng(1)
    points = rng.normal(0, 0.02, (600, 3)) + np.repeat(rng.uniform(-0.4, 0.4, (12, 3)), 50, axis=0)
    spoilt = np.vstack([points, points[:50], [[np.nan, 0, 0], [np.inf, 0, 0], [1e30, 0, 0]]])
    alone = [(a.name, b.name) for a in FIVE_JOINTS.links for b in FIVE_JOINTS.links]
    model = CollisionModel(FIVE_JOINTS, ignored=alone)
    joints = drawn(FIVE_JOINTS, 300)
    frames, room = Kinematics(FIVE_JOINTS).forward(joints), np.full(len(joints), np.inf)
    for index, link in enumerate(FIVE_JOINTS.links[1:-1], 1):
        poses = frames[:, index] @ link.visuals[0].link_from_shape
        outside = (
            np.abs((points - poses[:, None, :3, 3]) @ poses[:, :3, :3]) - link.visuals[0].half_size
        )
        room = np.minimum(room, np.linalg.norm(outside.clip(0), axis=2).min(1))
    free = CollisionChecker(model, [Obstacle("it", spoilt, 0.01)]).free(joints)
    assert 0.1 < free.mean() < 0.95
    assert room[free].min() > 0.01
    assert room[~free].max() < 0.0101
    assert CollisionChecker(model, [Obstacle("nothing", np.empty((0, 3)))]).free(joints).all()


@pytest.mark.parametrize("robot", [FORKED, FIVE_JOINTS, AIRBOT], ids=lambda robot: robot.name)
def test_a_motion_is_free_only_if_all_of_it_is(robot):
    specks = np.random.default_rng(2).uniform(-0.5, 0.5, (40, 3))
    sheet = box((0.3, 0.0, 0.3), (0.3, 0.1, 0.3))
    obstacles = [Obstacle("specks", specks, 0.0), Obstacle("a sheet", sheet, 0.0)]
    checker = CollisionChecker(CollisionModel(robot, clearance=0.0), obstacles)
    joints = drawn(robot, 600)
    joints = joints[checker.free(joints)][:120]
    starts, ends = joints[:-1], joints[:-1] + 0.6 * np.diff(joints, axis=0)
    sampled = checker.free(np.linspace(starts, ends, 500, axis=1)).all(axis=1)
    free = checker.free(starts, ends)
    assert 0.1 < free.mean() < 0.9
    assert not (free & ~sampled).any()
    assert (sampled & ~free).sum() <= 3  # grazes that fall between the samples


def test_a_contact_is_named():
    checker = CollisionChecker(airbot(), [table(), POST])
    assert checker.contact(LEFT) is None
    assert checker.contact(LEFT, RIGHT).other == "the post"
    assert CollisionChecker(airbot(), [table(0.3)]).contact(HOME).other == "the table"
    folded = CollisionChecker(CollisionModel(FIVE_JOINTS)).contact([0, 0, 2.6, 1.9, 0])
    assert folded == Contact("hand", "upper")


def test_a_carried_object_meets_obstacles_and_the_arm_but_not_the_hand():
    stick, tool = box((0.02, 0.02, 0.2), (0, 0, 0.05)), Kinematics(FIVE_JOINTS).tool(np.zeros(5))
    ball = Obstacle("a ball", sphere(0.01, tuple(tool[:3, 3] + (0, 0, 0.15))))
    assert CollisionChecker(CollisionModel(FIVE_JOINTS), [ball]).free(np.zeros(5))
    for carried in ([stick], points_on([stick], 200)):
        model = CollisionModel(FIVE_JOINTS, carried=carried)
        assert CollisionChecker(model, [ball]).contact(np.zeros(5)) == (CARRIED, "a ball")
        assert CollisionChecker(model, [replace(ball, touchable=[CARRIED])]).free(np.zeros(5))
        assert CollisionChecker(model).contact([0, 0, 2.0, 2.0, 0]).part == CARRIED


def test_coarse_collision_shapes_meet_obstacles_but_not_the_arm():
    *others, hand, tool = FIVE_JOINTS.links
    links = (*others, replace(hand, collisions=(box((0.3, 0.3, 0.1), (0, 0, 0.05)),)), tool)
    model = CollisionModel(replace(FIVE_JOINTS, links=links))
    assert CollisionChecker(model).free([0, 0, 0, 1.5, 0])
    ball = Obstacle("a ball", sphere(0.01, (0.14, 0, 0.65)))
    assert CollisionChecker(model, [ball]).contact(np.zeros(5)) == ("hand", "a ball")
    assert CollisionChecker(model, [replace(ball, touchable=["tool"])]).free(np.zeros(5))


def test_the_guards_table_and_workspace_count_as_obstacles():
    guard, joints = MotionGuard(AIRBOT, GuardSettings()), drawn(AIRBOT, 300)
    free = CollisionChecker(CollisionModel(AIRBOT, guard.settings)).free(joints)
    tools, (low, high) = Kinematics(AIRBOT).tool(joints)[:, :3, 3], guard.workspaces[0]
    assert free.any() and ((low < tools[free]) & (tools[free] < high)).all()
    long = CollisionModel(AIRBOT, guard.settings, carried=[box((0.02, 0.02, 1.0), (0, 0, 0.5))])
    assert CollisionChecker(long).contact(HOME) == (CARRIED, "the table")


def inside(pieces, points):
    planes = [ConvexHull(piece).equations for piece in pieces]
    return np.any([(points @ p[:, :3].T + p[:, 3]).max(1) < 1e-9 for p in planes], axis=0)


def test_pieces_hold_their_shapes_and_leave_a_jaws_space_free():
    points = np.random.default_rng(3).normal(0, 1, (2000, 3))
    points *= (0.05, 0.02, 0.1) / np.linalg.norm(points, axis=1, keepdims=True)
    hull = hull_around(points)
    planes = ConvexHull(points).equations
    assert len(hull) < len(points) and inside([hull], points).all()
    assert (hull @ planes[:, :3].T + planes[:, 3]).max() <= TOLERANCE
    for shape in THINGS:
        assert inside(convex_pieces(shape, False), points_on([shape], 300)).all()
    palm, jaw = box((0.1, 0.03, 0.02), (0, 0, -0.04)), box((0.02, 0.03, 0.1), (0.04, 0, 0))
    corners = np.vstack([convex_pieces(part, False)[0] for part in (palm, jaw)])
    faces = np.vstack([ConvexHull(corners[at : at + 8]).simplices + at for at in (0, 8)])
    hand = Shape("mesh", (0.05, 0.05, 0.05), mesh=Mesh(corners / 0.05, faces))
    assert inside(convex_pieces(hand, True), points_on([hand], 500)).all()
    held = np.array([[0.01, 0.0, 0.0]])
    assert inside(convex_pieces(hand, False), held) and not inside(convex_pieces(hand, True), held)


@pytest.mark.parametrize("as_cloud", [False, True])
def test_a_path_goes_round_and_mujoco_finds_it_free(as_cloud):
    post = replace(POST, geometry=points_on([POST.geometry], 5000)) if as_cloud else POST
    checker = CollisionChecker(airbot(), [table(), post])
    path = Planner(AIRBOT).to_joints(checker, LEFT, RIGHT, seed=4).joints
    assert len(path) > 2 and (path[[0, -1]] == [LEFT, RIGHT]).all()
    assert (path[:, -1] == HOME[-1]).all()
    oracle = Oracle(AIRBOT, [POST.geometry, box((2, 2, 0.1), (0, 0, -0.05))])
    samples = [q for a, b in pairwise(path) for q in np.linspace(a, b, 60)]
    assert min(map(oracle.distance, samples)) > (0.002 if as_cloud else 0.005)
    assert np.array_equal(path, Planner(AIRBOT).to_joints(checker, LEFT, RIGHT, seed=4).joints)


def test_shortening_keeps_paths_free_and_makes_them_shorter():
    checker, lengths = CollisionChecker(airbot(), [table(), POST]), np.zeros(2)
    for index, planner in enumerate([Planner(AIRBOT, shortcuts=0), Planner(AIRBOT)]):
        for seed in range(30):
            path = planner.to_joints(checker, LEFT, RIGHT, seed).joints
            assert checker.free(np.linspace(path[:-1], path[1:], 100)).all()
            lengths[index] += np.linalg.norm(np.diff(path, axis=0), axis=1).sum()
    assert lengths[1] < 0.85 * lengths[0]


def test_a_failure_says_why():
    planner, checker = Planner(AIRBOT, samples=500), CollisionChecker(airbot(), [POST])
    beyond = HOME + 9 * np.eye(7)[2]
    for start, goal, failure, words in [
        (HOME, LEFT, "start collides", "the post"),
        (LEFT, HOME, "goal collides", "the post"),
        (beyond, LEFT, "out of limits", "the start, joint3"),
        (LEFT, beyond, "out of limits", "the goal, joint3"),
    ]:
        plan = planner.to_joints(checker, start, goal)
        assert not plan and plan.failure == failure and words in plan.reason
    assert (planner.to_joints(checker, LEFT, [beyond, HOME, RIGHT]).joints[-1] == RIGHT).all()
    assert len(planner.to_joints(checker, LEFT, LEFT).joints) == 2
    lever = Robot("lever", (FORKED.links[0], FORKED.links[-1]))
    walled = CollisionChecker(
        CollisionModel(lever), [Obstacle("a bar", sphere(0.01, (0, -0.1, 0.5)))]
    )
    plan = Planner(lever, samples=500).to_joints(walled, [-1], [1])
    assert plan.failure == "no path" and plan.contact == ("right", "a bar")
    far = planner.to_pose(checker, LEFT, compose(np.eye(3), (2.0, 0, 0.3)))
    assert far.failure == "unreachable" and 1.1 < far.position_error < 1.6
    assert planner.to_pose(checker, LEFT, Kinematics(AIRBOT).tool(HOME)).failure == "goal collides"


def test_any_pose_that_the_arm_can_have_is_found():
    planner, checker = Planner(AIRBOT), CollisionChecker(airbot(), [table(), POST])
    joints, kinematics = drawn(AIRBOT, 60), Kinematics(AIRBOT)
    joints[:, -1] = HOME[-1]
    for goal in kinematics.tool(joints[checker.free(joints)]):
        plan = planner.to_pose(checker, LEFT, goal)
        assert plan, plan.reason
        tool = kinematics.tool(plan.joints[-1])
        assert np.linalg.norm((tool - goal)[:3, 3]) <= plan.position_error + 1e-9 < 0.0011
        assert angle_between(tool, goal) < 0.01 and plan.joints[-1, -1] == HOME[-1]


@pytest.mark.filterwarnings("ignore:invalid value")  # This arm has no fingers to open.
@pytest.mark.parametrize("tilt", [0.0, 0.2, 0.6])
def test_five_joints_get_the_position_and_the_nearest_orientation(tilt):
    """The tool's axis must lie in the arm's plane, so a tilt out of that is the least error."""
    kinematics = Kinematics(FIVE_JOINTS)
    goal = kinematics.tool(np.array([0.0, 0.5, 1.0, 0.7, 0.4]))
    sideways = np.cross(goal[:3, 2], (0, 1, 0))
    goal[:3, :3] = Rotation.from_rotvec(tilt * sideways).as_matrix() @ goal[:3, :3]
    checker = CollisionChecker(CollisionModel(FIVE_JOINTS), [table()])
    found = Planner(FIVE_JOINTS).inverse(checker, np.zeros(5), goal)
    tool = kinematics.tool(found.joints[0])
    assert np.linalg.norm((tool - goal)[:3, 3]) < 0.001
    assert angle_between(tool, goal) == pytest.approx(tilt, abs=0.02)
    assert found.orientation_error == pytest.approx(tilt, abs=0.02)


@pytest.mark.parametrize("settings", [GuardSettings(), GuardSettings(speed=1, ramp=0.4)])
def test_the_guard_follows_a_timed_path_and_never_holds_it_back(settings):
    model = CollisionModel(AIRBOT, settings)
    checker, close = (CollisionChecker(model, [replace(POST, clearance=c)]) for c in (0.005, 0.004))
    guard, start, goal = (
        MotionGuard(AIRBOT, settings),
        (HOME + 2 * LEFT) / 3,
        (HOME + 2 * RIGHT) / 3,
    )
    for seed in range(4):
        targets = timed(Planner(AIRBOT).to_joints(checker, start, goal, seed).joints, guard)
        speeds = np.diff(targets, axis=0) * 10 / guard.speed
        assert np.abs(speeds).max() <= 1 + 1e-9
        assert np.abs(np.diff(speeds, axis=0)).max() * 10 <= 1 / settings.ramp + 1e-9
        guard.reset([0], start[None])
        for target in targets:
            for _ in range(10):
                assert close.free(guard.plan(target[None], 1, 0.01)).all()
                assert guard.obstacle() is None
        assert guard.commands[0] == pytest.approx(goal, abs=1e-3)


def test_bad_input_is_named():
    checker, planner = CollisionChecker(airbot()), Planner(AIRBOT)
    for call, words in [
        (lambda: checker.free(HOME[:3]), "shape"),
        (lambda: checker.free(HOME * np.nan), "NaN"),
        (lambda: checker.free(HOME, HOME * 1e9), "radians"),
        (lambda: planner.to_joints(checker, HOME, HOME * np.nan), "NaN"),
        (lambda: planner.to_joints(checker, HOME, np.empty((0, 7))), "goals"),
        (lambda: planner.to_pose(checker, HOME, 2 * np.eye(4)), "rotation"),
        (lambda: Planner(FIVE_JOINTS).to_joints(checker, HOME[:5], HOME[:5]), "airbot"),
        (lambda: Planner(AIRBOT, arm=1), "no arm 1"),
        (lambda: CollisionChecker(airbot(), [replace(POST, clearance=-1)]), "clearance"),
        (lambda: CollisionChecker(airbot(), [replace(POST, touchable=["link"])]), "did you mean"),
        (lambda: CollisionChecker(airbot(), [Obstacle("it", box((400, 1, 1)))]), "across"),
    ]:
        with pytest.raises(InputError, match=words):
            call()
