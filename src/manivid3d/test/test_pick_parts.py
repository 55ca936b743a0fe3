"""Parts of the `pick` agent, on made-up points. Geometry says what is right."""

import tarfile
from types import SimpleNamespace

import numpy as np
import pytest

from manivid3d_core.transforms import apply, compose, from_xyz_rpy, invert
from manivid3d_description.inverse_kinematics import levelled
from manivid3d_description.load.robot_files import load_robot
from manivid3d_description.model import box
from manivid3d_description.solids import Figure
from manivid3d_description.surface import scan
from manivid3d_motion.guard import GuardSettings
from manivid3d_motion.surroundings import Surroundings
from manivid3d_perception.scene import view as views
from manivid3d_policy.pick import evidence, placing, whole
from manivid3d_policy.pick.bystanders import Bystanders
from manivid3d_policy.pick.following import Follower
from manivid3d_policy.pick.grasps import Target
from manivid3d_policy.pick.load import Load
from manivid3d_policy.pick.moves import Moves, NoPlanError, Room, finished
from manivid3d_policy.pick.pointing import is_amid
from manivid3d_policy.pick.sieve import Sieve
from manivid3d_policy.pick.ways import find_way

LIMITS = GuardSettings(clearance=0.003, margin=2.0)


@pytest.fixture(scope="module")
def moves():
    return Moves(load_robot("airbot-play"), LIMITS)


def block(size, x, y):
    """Points on a box that stands on the table."""
    points = scan(Figure([[box(size, (x, y, size[2] / 2))]]).place(np.eye(4)[None]), 0.004)[0]
    return points.astype(np.float32)


def posture_at(moves, x, y, z):
    home = np.array(moves.model.robot.home)
    turn = from_xyz_rpy(np.zeros(3), (0, 0, np.arctan2(y, x)))[:3, :3]
    goal = compose(turn @ levelled(moves.tool(home)), (x, y, z))
    (joints,), (is_there,) = moves.postures(goal[None], moves.over(goal[:3, 3], home))
    assert is_there
    return joints


def held(moves, size):
    """A box, and the posture in which the hand has lifted it."""
    points, tool = block(size, 0.3, 0), moves.tool(posture_at(moves, 0.3, 0, size[2] - 0.012))
    load = Load(points, points, np.array([0.3, 0, 0]), np.eye(4)).taken(tool, 0.04)
    return load, moves.jaws.opened(posture_at(moves, 0.3, 0, size[2] + 0.05), 0.02)


def test_a_low_load_is_put_down_leaning_where_the_wrist_has_no_room(moves):
    shelf = np.mgrid[0.3:0.5:40j, -0.3:0:60j, 0.16:0.17:1j].reshape(3, -1).T.astype(np.float32)
    shelf = shelf[shelf[:, 1] < -0.06]
    place, (load, start) = placing.Place(np.array([0.3, -0.18, 0])), held(moves, (0.02, 0.02, 0.03))
    room = Room(moves, Surroundings(shelf), start).carrying(load.whole, start)
    tool = moves.tool(finished(placing.set_down(moves, load, start, place, room))[-1])
    points = apply(tool, load.whole)
    assert 0.2 < np.arccos(-tool[2, 2]) < 0.51 and 0 <= points[:, 2].min() < 0.012
    assert points[:, :2].mean(0) == pytest.approx(place.at[:2], abs=0.045)
    tall, start = held(moves, (0.02, 0.02, 0.07))
    room = Room(moves, Surroundings(shelf + np.float32([0, 0, 0.04])), start)
    with pytest.raises(NoPlanError, match=placing.BAD_PLACE):
        finished(placing.set_down(moves, tall, start, place, room.carrying(tall.whole, start)))


def test_a_load_stays_level_on_its_way_past_a_post(moves):
    load, _ = held(moves, (0.03, 0.03, 0.03))
    start, end = (posture_at(moves, 0.25, y, 0.08) for y in (-0.25, 0.25))
    room = Room(moves, Surroundings(block((0.03, 0.03, 0.7), 0.39, 0)), start)
    way = finished(find_way(moves, start, end, room := room.carrying(load.whole, start)))
    assert not room.checker().free(start, end) and room.checker().free(way[:-1], way[1:]).all()
    assert np.arccos(-moves.tool(np.linspace(way[:-1], way[1:], 9))[..., 2, 2].min()) < 0.35


@pytest.mark.parametrize(("ramp", "gentle"), [(0.0, False), (0.4, True)])
def test_a_bulky_load_sets_off_and_stops_gradually(moves, ramp, gentle):
    start, end = (posture_at(moves, 0.3, y, 0.1) for y in (-0.15, 0.15))
    guard = SimpleNamespace(commands=[start], obstacle=lambda: None)
    arm, places = Follower(moves, guard, 10), [moves.tool(start)[:3, 3]]
    arm.is_laden, arm.ramp = True, ramp
    for target in arm.travel(np.array([start, end])):
        guard.commands, arm.readings = [target], target
        places.append(moves.tool(arm.readings)[:3, 3])
    speeds = 10 * np.linalg.norm(np.diff(places, axis=0), axis=1)
    assert places[-1] == pytest.approx(moves.tool(end)[:3, 3]) and speeds.max() < 0.26
    assert (10 * np.abs(np.diff([0, *speeds, 0])).max() < 0.8) == gentle


def test_a_fixed_jaw_is_brought_up_to_the_thing(moves, reference_data, tmp_path):
    with tarfile.open(reference_data / "robots/so101.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    so101 = Moves(load_robot(str(tmp_path / "so101/so101_new_calib.urdf")), LIMITS)
    for own, is_moved in (so101, True), (moves, False):
        end = own.jaws.opened(posture_at(own, 0.22, 0, 0.03), 0.055)
        grasp = own.tool(end) @ own.jaws.tool_from_grasp(0.055)
        points = apply(grasp, block((0.02, 0.016, 0.02), 0, 0) - (0, 0, 0.015))
        target = Target(points, points[:0], np.ones(3), 0.0, 0.001)
        last = Sieve(own, Room(own, Surroundings(), end), target, end).closing(end)[-1]
        assert (np.linalg.norm((own.tool(last) - own.tool(end))[:3, 3]) > 0.01) == is_moved
        now = invert(grasp) @ own.tool(last) @ own.jaws.tool_from_grasp(own.jaws.gap(last))
        assert now[:2, 3] == pytest.approx((0, 0), abs=0.003) and own.jaws.gap(last) > 0.016


@pytest.mark.parametrize(
    ("near", "far", "is_one"),
    [
        ((0.1, 0.03, 0.03), (0.08, 0.006, 0.015), True),
        ((0.06, 0.06, 0.03), (0.08, 0.006, 0.015), False),
        ((0.03, 0.03, 0.04), (0.2, 0.03, 0.03), False),
    ],
    ids=["a handle and its shaft", "a box at a shaft's tip", "a brick at a handle's end"],
)
def test_only_a_thin_middle_may_be_missing_between_two_pieces(near, far, is_one):
    pieces = block(near, -near[0] / 2, 0), block(far, 0.02 + far[0] / 2, 0)
    assert whole._are_in_line(*pieces, 0.001) == is_one


def scene_of(things):
    """A camera that sees a place if some of these points are there, and else sees through it."""

    def judge(xyz):
        gaps = np.linalg.norm(xyz.T[:, None] - np.vstack(things)[::3], axis=2).min(1)
        return [np.where(gaps < 0.008, views.SEEN, views.EMPTY)]

    tracks = [SimpleNamespace(is_compact=True, box=np.zeros((2, 3)), points=t) for t in things]
    view = SimpleNamespace(judge=judge, noise=0.0)
    return SimpleNamespace(objects=tracks, points=lambda track: track.points, table=0, view=view)


@pytest.mark.parametrize(("pushed", "is_noticed"), [(0.002, False), (0.025, True)])
def test_a_neighbour_that_is_pushed_by_a_part_of_its_width_is_noticed(pushed, is_noticed):
    chosen, watched = block((0.02, 0.02, 0.02), 0, 0), Bystanders()
    before = scene_of([chosen, block((0.1, 0.04, 0.02), 0.2, 0)])
    watched.note(before, before.objects[0])
    watched.review(before, chosen)
    assert watched.have_moved(scene_of([block((0.1, 0.04, 0.02), 0.2 + pushed, 0)])) == is_noticed


def test_an_object_is_larger_only_if_it_reaches_beyond_its_likely_other_side():
    known = block((0.04, 0.04, 0.02), 0, 0)
    for length, is_larger in (0.08, False), (0.2, True):
        scene = scene_of([block((length, 0.04, 0.02), 0, 0)])
        assert evidence.is_larger(scene, scene.objects[0], known) == is_larger


@pytest.mark.parametrize(("turn", "lies_as_put"), [(0.0, True), (0.5, False)])
def test_a_long_thing_lies_as_it_was_put_though_half_is_hidden(turn, lies_as_put):
    put = block((0.2, 0.02, 0.02), 0.1, 0)
    scene = scene_of([apply(from_xyz_rpy((0, 0, 0), (0, 0, turn)), put[put[:, 0] < 0.1])])
    assert evidence.lies_on(scene, scene.objects[0], put) == lies_as_put


def test_a_point_names_a_bowl_from_its_middle_and_not_from_a_corner_of_its_box():
    bowl = np.array([(0.2, -0.08, 0), (0.36, 0.08, 0.05)])
    assert is_amid(bowl, np.array([0.3, 0.01, 0.02]))
    assert not is_amid(bowl, np.array([0.35, 0.07, 0.01]))


def test_a_brick_has_no_thin_end_to_point_with():
    place = np.array([0.07, 0, 0.02])
    assert whole.gap_in_line(block((0.05, 0.03, 0.04), 0, 0), place, 0.0) == np.inf
    assert whole.gap_in_line(block((0.11, 0.03, 0.03), -0.03, 0), place, 0.0) < 0.05
