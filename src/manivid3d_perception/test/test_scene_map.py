"""The scene's map, on rendered frames of shapes whose places are known."""

from dataclasses import replace

import numpy as np
import pytest

from manivid3d_core.transforms import apply, compose, invert
from manivid3d_description.distance import signed_distance
from manivid3d_description.model import box, cylinder, find_robot, sphere
from manivid3d_description.solids import Figure
from manivid3d_description.surface import Surface, body_of
from manivid3d_motion.actions import ControlSettings, control_for
from manivid3d_perception.camera import Camera, Frame
from manivid3d_perception.frames import columns
from manivid3d_perception.pose.correction import Correction
from manivid3d_perception.pose.registration import Fit
from manivid3d_perception.preprocess import PreprocessSettings, preprocess
from manivid3d_perception.readers import read_cloud
from manivid3d_perception.scene import scene_map
from manivid3d_perception.scene.blind_spots import BlindSpots
from manivid3d_perception.scene.description import Described
from manivid3d_perception.scene.objects import ObjectKind
from manivid3d_perception.scene.ownership import owner_of
from manivid3d_perception.scene.scene_map import SceneMap, Space
from manivid3d_perception.scene.surroundings import surroundings_of
from manivid3d_perception.scene.view import Reach
from manivid3d_sim.sensors.depth import DepthSensor
from manivid3d_sim.sensors.depth_models import MODELS, RealSensor
from manivid3d_sim.sensors.views import View

ROBOT = find_robot("airbot-play")
CONTROL = control_for(ROBOT, ControlSettings())
ASIDE = (0.2, -0.25, 0.2, 0, 1)  # a tool state that hides nothing from the front


def cube(x, y, z=0.02):
    return box((0.04, 0.04, 0.04), (x, y, z))


def can(x, y, radius=0.03, height=0.1):
    return cylinder(radius, height, (x, y, height / 2))


def cup(x, y, radius):
    turns = np.arange(16) * np.pi / 8
    spots = zip(x + radius * np.cos(turns), y + radius * np.sin(turns), turns, strict=True)
    return [box((0.004, 0.4 * radius, 0.08), (a, b, 0.04), (0, 0, turn)) for a, b, turn in spots]


def solids_of(shapes):
    return Figure([shapes]).place(np.eye(4)[None])


class Rig:
    """Shows a map one frame after another, from poses that are a few millimetres off."""

    def __init__(self, sensor=None):
        self.map, self.sensor = SceneMap(ROBOT), sensor or DepthSensor(320, 240, 0.001)
        self.rng, self.frames = np.random.default_rng(0), 0

    def show(self, shapes, tool=ASIDE, yaw=0.0, frames=1, change=lambda frame: frame, **known):
        joints = CONTROL.solve(np.array(tool, float))
        surface = body_of(ROBOT).at(joints)
        self.pose = pose = View(yaw, np.radians(40)).base_from_camera(ROBOT)
        world = surface.solids.joined(solids_of(shapes)) if shapes else surface.solids
        for _ in range(frames):
            depth, self.frames = self.sensor.capture(world, pose, self.rng), self.frames + 1
            frame = change(Frame.from_depth(depth, self.sensor.intrinsics, self.frames / 10))
            fit = Fit(compose(np.eye(3), self.rng.uniform(-0.003, 0.003, 3)) @ pose)
            self.map.update(preprocess(frame, PreprocessSettings()), surface, joints, fit, **known)
        return self.map

    def at(self, *place):
        """The one object whose middle is there."""
        near = [t for t in self.map.objects if np.abs(t.centre[:2] - place).max() < 0.015]
        assert len(near) == 1, [t.centre for t in self.map.objects]
        return near[0]


def all_points(scene):
    return np.vstack([scene.points(track) for track in scene.objects])


@pytest.mark.parametrize(("model", "noise"), [("d435", 0.006), ("l515", 0.004)])
def test_a_moving_arms_noise_is_no_obstacle_and_a_cube_is(model, noise):
    rig, shapes = Rig(RealSensor(MODELS[model], 424, 240, noise, 1.0)), [cube(0.35, 0.15)]
    for y in np.linspace(-0.2, 0.05, 12):
        obstacles = all_points(rig.show(shapes, (0.3, y, 0.1, 0, 1), yaw=0.5))
        assert signed_distance(solids_of(shapes), columns(obstacles)).max() < 0.03
    assert np.linalg.norm(obstacles - (0.35, 0.15, 0.04), axis=1).min() < 0.015


def test_what_the_arm_hides_is_remembered_and_what_has_gone_is_forgotten():
    rig, before = Rig(), (0.36, 0, 0.05, 0, -1)
    rig.show([cube(0.22, 0)], frames=2)
    track, count = rig.at(0.22, 0), rig.at(0.22, 0).count
    scene = rig.show([cube(0.22, 0)], before, frames=40)
    assert not (scene.ids() == track.id).any()
    assert rig.at(0.22, 0) is track and track.count > 0.7 * count
    assert len(scene.points(track)) == track.count and not len(scene.points(track, hidden=False))
    assert not rig.show([]).objects


def test_an_object_that_the_hand_pushes_and_hides_leaves_no_trail():
    rig = Rig()
    rig.show([can(0.32, 0, 0.04, 0.03)], frames=2)
    track = rig.at(0.32, 0)
    track.choose(ObjectKind(low=0.03, high=0.03, width=0.113, span=0.06))
    for x in np.arange(0.39, 0.28, -0.01):
        rig.show([can(min(x - 0.047, 0.32), 0, 0.04, 0.03)], (x, 0, 0.025, 0, -1))
    assert track.box[:, 0] == pytest.approx([0.203, 0.283], abs=0.02)


def test_space_is_unseen_behind_a_thing_until_the_camera_looks_there():
    rig, shapes = Rig(), [box((0.04, 0.2, 0.15), (0.35, 0.05, 0.075))]
    places = (0.45, 0.05, 0.05), (0.37, 0.05, 0.1), (0.27, 0.08, 0.04), (0.4, 0.3, -0.02)
    free, occupied = Space.FREE, Space.OCCUPIED
    assert rig.show(shapes).space(places).tolist() == [free, occupied, Space.UNSEEN, occupied]
    assert rig.show(shapes, yaw=2.4).space(places).tolist() == [free, occupied, free, occupied]


@pytest.mark.parametrize(
    ("shapes", "places"),
    [
        ([can(0.33, 0.03), can(0.33, 0.09)], [(0.33, 0.03), (0.33, 0.09)]),
        ([sphere(0.03, (0.33, y, 0.03)) for y in (0, 0.06)], [(0.33, 0), (0.33, 0.06)]),
        ([cube(0.33, 0), box((0.04, 0.06, 0.1), (0.33, 0.05, 0.05))], [(0.33, 0), (0.33, 0.05)]),
        (
            [box((0.12, 0.16, 0.02), (0.33, 0.05, 0.01)), cube(0.34, 0.08, 0.04)],
            [(0.33, 0.05), (0.34, 0.08)],
        ),
        ([can(0.33, 0, 0.035, 0.14), can(0.33, 0, 0.012, 0.2)], [(0.335, 0)]),
        (cup(0.33, 0.05, 0.04), [(0.33, 0.05)]),
        (cup(0.33, 0.05, 0.08), [(0.33, 0.05)]),
    ],
    ids=["cans", "balls", "step", "stack", "bottle", "cup", "bowl"],
)
def test_things_that_touch_are_split_and_hollow_or_necked_ones_are_not(shapes, places):
    rig = Rig()
    assert len(rig.show(shapes, frames=5).objects) == len(places)
    assert len({rig.at(*place) for place in places}) == len(places)


def test_only_colour_splits_two_flush_cubes():
    shapes, plain, rig = [cube(0.33, 0.03), cube(0.33, 0.07)], Rig(), Rig()

    def painted(frame):
        left = apply(rig.pose, frame.points)[:, 1:2] < 0.05
        return replace(frame, colour=np.where(left, (200, 30, 30), (30, 60, 200)).astype(np.uint8))

    assert len(plain.show(shapes).objects) == 1
    rig.show(shapes, change=painted)
    assert rig.at(0.33, 0.03).colour[0] > 150 > rig.at(0.33, 0.07).colour[0]


def test_identical_cubes_keep_their_ids_as_they_move_and_meet_and_the_camera_jumps():
    rig, still = Rig(), [cube(0.35, -0.05), cube(0.25, 0.02)]
    rig.show([*still, cube(0.35, 0.15)], frames=5)
    tracks = [rig.at(0.35, -0.05), rig.at(0.25, 0.02), rig.at(0.35, 0.15)]
    for y in (0.14, 0.07, 0.04, 0.02, 0.0, -0.01):  # It ends flush with the first.
        rig.show([*still, cube(0.35, y)])
    for yaw in (0.0, 1.7):
        scene = rig.show([*still, cube(0.35, -0.01)], yaw=yaw, frames=6)
        assert [rig.at(0.35, -0.05), rig.at(0.25, 0.02), rig.at(0.35, -0.01)] == tracks
        assert len(scene.objects) == 3


def test_a_twin_that_the_arm_uncovers_does_not_take_a_lost_objects_id():
    rig, before = Rig(), (0.36, 0, 0.05, 0, -1)
    rig.show([cube(0.22, 0), cube(0.3, 0.15)], before, frames=2)
    lost = rig.at(0.3, 0.15)
    assert rig.map.objects == [lost]
    rig.show([cube(0.22, 0)], frames=2)
    assert rig.at(0.22, 0) is not lost and not lost.count


def test_a_load_goes_with_the_gripper_even_unseen_and_stays_where_it_is_let_go():
    rig = Rig()
    rig.show([cube(0.3, 0)], frames=2)
    track = rig.at(0.3, 0)

    def blind(frame):
        return replace(frame, points=0 * frame.points)

    rig.show([cube(0.3, 0)], (0.3, 0, 0.045, 0, 1))
    for opening in (0.2, 0.15):  # The hand is still coming down as its fingers close.
        rig.show([], (0.3, 0, 0.025, 0, opening), change=blind)
    rig.show([], (0.25, 0.1, 0.125, 0, 0.15), change=blind)
    assert track.arm == 0 and np.abs(track.centre - (0.25, 0.1, 0.12)).max() < 0.015
    for tool in ((0.3, 0.12, 0.025, 0, 0.15), (0.3, 0.12, 0.025, 0, 1), ASIDE):
        rig.show([cube(0.3, 0.12)], tool)
    assert rig.map.objects == [rig.at(0.3, 0.12)] == [track] and track.arm is None


def test_fingers_that_close_through_a_hidden_load_carry_nothing():
    rig = Rig()
    rig.show([cube(0.3, 0)], frames=2)
    for opening in (1, 0.2, -0.1, -0.4, -0.7):
        rig.show([cube(0.3, 0)] * (opening > 0), (0.3, 0, 0.025, 0, opening), yaw=np.pi)
    assert not rig.show([], (0.3, 0, 0.1, 0, -0.7), yaw=np.pi).objects


def test_memory_is_bounded_under_a_circling_camera(monkeypatch):
    rig, shapes = Rig(), [can(0.35, 0.1), cube(0.3, 0)]
    counts = [sum(t.count for t in rig.show(shapes, yaw=n / 2).objects) for n in range(50)]
    area = 2 * np.pi * 0.03 * 0.1 + np.pi * 0.03**2 + 5 * 0.04**2
    assert max(counts) < 2 * area / 0.004**2
    monkeypatch.setattr(scene_map, "MAX_REMEMBERED", 10)
    assert sum(t.count for t in rig.show(shapes).objects) <= (rig.map.ids() > 0).sum() + 10


CUBE = ObjectKind(low=0.035, high=0.045, width=0.064)
BOWL = ObjectKind(low=0.08, high=0.08, width=0.2, span=0.11, carried=False)
CLUTTER = [
    can(0.2, 0.25, 0.02, 0.15),
    box((0.05, 0.05, 0.012), (0.45, 0.2, 0.006)),
    box((0.14, 0.2, 0.04), (0.5, -0.25, 0.02)),
    cube(0.58, 0.1),  # outside the box
]


def described(kind):
    return Described(kind, np.array([(0.1, -0.3, -0.1), (0.55, 0.3, 0.4)]))


def chosen(rig, search, shapes, tool=ASIDE, **options):
    search.follow(rig.show(shapes, tool, **options))
    return search.tracks


@pytest.mark.parametrize(("kind", "place"), [(CUBE, (0.35, 0.12)), (BOWL, (0.35, -0.03))])
def test_a_cube_and_a_bowl_are_told_from_each_other_and_from_clutter(kind, place):
    rig, things = Rig(), [cube(0.35, 0.12), *cup(0.35, -0.03, 0.07)]
    assert chosen(rig, described(kind), CLUTTER + things) == [rig.at(*place)]
    assert not chosen(Rig(), described(kind), CLUTTER)


def test_a_kind_with_a_count_gets_so_many():
    cubes = [cube(0.35, y) for y in (-0.1, 0, 0.1)]
    assert len(chosen(Rig(), described(CUBE.updated({"count": 2})), cubes)) == 2


def test_a_bowl_that_the_arm_cuts_in_two_is_shown_whole():
    rig, before = Rig(), (0.4, 0, 0.05, 0, -1)
    parts = chosen(rig, described(BOWL.updated({"span": 0.05})), cup(0.27, 0, 0.07), before)
    assert set(parts) == set(rig.map.objects)
    assert np.ptp(np.vstack([rig.map.points(part) for part in parts])[:, 1]) > 0.13


def test_a_cube_in_the_air_counts_only_in_the_hand():
    lifted = [cube(0.3, 0.1, 0.12)]
    assert not chosen(Rig(), described(CUBE), lifted)
    assert chosen(Rig(), described(CUBE), lifted, (0.3, 0.1, 0.125, 0, 0.15))


def test_a_like_thing_that_appears_does_not_displace_the_one_that_is_followed():
    rig, search = Rig(), described(CUBE)
    first = chosen(rig, search, [cube(0.3, 0.1)])
    for _ in range(10):
        assert chosen(rig, search, [cube(0.3, 0.1), cube(0.45, 0)]) == first == [rig.at(0.3, 0.1)]


@pytest.mark.parametrize(("y", "kept"), [(0.15, True), (0.25, False)])
def test_what_is_hidden_outlasts_missed_frames_unless_the_rest_has_changed(y, kept):
    rig, before = Rig(), (0.36, 0, 0.05, 0, -1)
    rig.show([cube(0.22, 0), can(0.3, 0.15)], frames=2)
    hidden = rig.at(0.22, 0)
    rig.show([cube(0.22, 0), can(0.3, 0.15)], before).doubt()
    assert (hidden in rig.show([cube(0.22, 0), can(0.3, y)], before).objects) == kept


@pytest.mark.parametrize("shift", [0.0, 0.025, 0.04])
def test_a_large_thing_keeps_its_far_side_over_missed_frames_unless_it_has_shifted(shift):
    def crate(y):
        return [
            box((0.12, 0.12, 0.08), (0.36, y, 0.04)),
            box((0.1, 0.1, 0.03), (0.48, -0.1, 0.015)),
        ]

    rig = Rig()
    rig.show(crate(0.1), yaw=np.pi / 2, frames=2).doubt()
    points = all_points(rig.show(crate(0.1 - shift), yaw=-np.pi / 2, frames=2))
    assert signed_distance(solids_of(crate(0.1 - shift)), columns(points)).max() < 0.015
    far_side = (points[:, 1] > 0.15) & (points[:, 2] < 0.06)
    assert far_side.any() == (not shift)


def as_cloud(frame):
    return Frame(np.random.default_rng(0).permutation(frame.points))


def through_a_lens(frame):
    ideal = frame.camera
    lens = Camera(ideal.width, ideal.height, ideal.intrinsics, (-0.3, 0.1, 0, 0, 0))
    v, u = np.indices((ideal.height, ideal.width)).reshape(2, -1)
    x, y = np.nan_to_num(ideal.pixels(lens.rays(np.column_stack([u, v])))).round().astype(int).T
    depth = np.pad(frame.points[:, 2].reshape(ideal.height, -1), 200)[y + 200, x + 200]
    return Frame(lens.deproject(depth.reshape(ideal.height, -1)), lens)


def too_deep(frame):
    return replace(frame, points=frame.points * np.float32(1.25))


@pytest.mark.parametrize("change", [as_cloud, through_a_lens, too_deep])
def test_any_source_gives_an_objects_own_points(change):
    rig, shapes = Rig(DepthSensor(640, 480, 0.001)), [can(0.4, 0.3), cube(0.3, 0)]
    known = {"correction": Correction(0.8 * np.eye(3))} if change is too_deep else {}
    scene = rig.show(shapes, change=change, **known)
    points = scene.points(rig.at(0.4, 0.3))
    assert len(scene.objects) == 2
    assert np.abs(signed_distance(solids_of(shapes[:1]), columns(points))).max() < 0.01


@pytest.mark.parametrize(
    ("name", "things"),
    [
        (
            "milk_cartoon_all_small_clorox",
            [[(115, 150), (165, 260)], [(280, 80), (280, 200)], [(425, 180), (475, 215)]],
        ),
        ("table_scene_mug_stereo_textured", [[(380, 320), (380, 245), (487, 295)]]),
    ],
)
def test_real_cartons_bottles_and_mugs_come_out_whole(reference_data, name, things):
    cloud = read_cloud(reference_data / "depth" / "tabletop" / f"{name}.pcd")
    seen = preprocess(Frame(cloud), PreprocessSettings())
    *up, height = seen.segmented.plane
    left = np.cross(up, (0, 0, 1)) / np.linalg.norm(np.cross(up, (0, 0, 1)))
    pose = compose(np.array([np.cross(left, up), left, up]), (-0.45, 0, height))
    body, home = body_of(ROBOT), np.array(ROBOT.home)
    absent = Surface(body, compose(np.eye(3), (-5, 0, 0)) @ body.frames(home))
    scene = SceneMap(ROBOT, reach=Reach(0.0, 1.0))
    scene.update(seen, absent, home, Fit(pose))
    # The stereo camera's mismatches leave a crumb beside the mug.
    objects = [track for track in scene.objects if track.count > 15]
    points = [apply(invert(pose), scene.points(track)) for track in objects]

    def owner(u, v):
        spot = np.nanmedian(cloud.reshape(480, 640, 3)[v - 3 : v + 3, u], axis=0)
        gaps = [np.linalg.norm(own - spot, axis=1).min() for own in points]
        assert min(gaps) < 0.01
        return int(np.argmin(gaps))

    owners = [sorted({owner(*pixel) for pixel in pixels}) for pixels in things]
    assert sorted(owners) == [[index] for index in range(len(objects))]


def nearest_obstacle(scene, place, touchable=()):
    obstacles = surroundings_of(scene, touchable).obstacles
    return np.linalg.norm(obstacles - place, axis=1).min(initial=np.inf)


def test_a_can_goes_on_behind_the_hand_until_a_view_shows_its_top():
    hand, top = (0.39, 0, 0.16, 0, -1), (0.32, 0, 0.16)
    rig, tall, short = Rig(), [can(0.3, 0, 0.025, 0.16)], [can(0.3, 0, 0.025, 0.115)]
    scene = rig.show(tall, hand, frames=2)
    assert np.linalg.norm(all_points(scene) - top, axis=1).min() > 0.025
    assert nearest_obstacle(scene, top) < 0.01
    rig = Rig()
    rig.show(short, frames=2)
    assert nearest_obstacle(rig.show(short, hand, frames=2), top) > 0.03


@pytest.mark.parametrize("stood_there", [True, False])
def test_an_earlier_view_clears_the_back_of_a_slab_only_if_it_showed_the_slab(stood_there):
    rig, slab = Rig(), [box((0.02, 0.1, 0.15), (0.35, 0.1, 0.075))]
    rig.show(slab * stood_there, yaw=2.0, frames=2)
    assert (nearest_obstacle(rig.show(slab, frames=2), (0.29, 0.15, 0.04)) > 0.03) == stood_there


def test_the_hand_keeps_above_what_noise_could_hide_except_at_its_object():
    rig, hand = Rig(RealSensor(MODELS["d435"], 424, 240, 0.008, 1.0)), (0.3, 0, 0.12, 0, 1)
    scene = rig.show([cube(0.3, 0.08)], hand, yaw=1.0)
    target = [max(scene.objects, key=lambda track: track.count)]
    assert nearest_obstacle(scene, (0.3, -0.08, 0.02), target) < 0.015
    assert nearest_obstacle(scene, (0.3, 0.08, 0.02), target) > 0.04
    assert nearest_obstacle(Rig().show([], hand), (0.3, -0.08, 0.02)) > 0.05


def test_a_can_that_the_arm_has_always_hidden_is_kept_clear_of_until_its_place_shows():
    hand, hidden = (0.4, 0, 0.1, 0, -1), (0.3, 0, 0.06)
    for shapes, stays in (([can(0.3, 0, 0.012, 0.06)], True), ([], False)):
        rig = Rig()
        assert not rig.show(shapes, hand, frames=2).objects
        assert nearest_obstacle(rig.map, hidden) < 0.012
        rig.show(shapes, frames=2)
        assert (nearest_obstacle(rig.show(shapes, hand), hidden) < 0.02) == stays


@pytest.mark.parametrize("table", [-0.3, 0.2])
def test_blind_spots_stand_as_high_over_any_table(table):
    level, other = (np.unique(BlindSpots(ROBOT, z).places[2]) for z in (0.0, table))
    assert level.max() > 0.1 and other - table == pytest.approx(level, abs=1e-6)


def test_a_frame_with_no_depth_there_clears_no_blind_spot():
    rig, hand = Rig(), (0.4, 0, 0.1, 0, -1)
    before = rig.show([], hand).blind_spots.places.shape[1]
    rig.show([], change=lambda frame: replace(frame, points=frame.points * 0))
    assert rig.map.blind_spots.places.shape[1] > 0.9 * before > 0


def test_a_thing_that_first_shows_in_the_hand_is_its_load_whatever_the_task():
    rig = Rig()
    rig.map.graspable = ()
    scene = rig.show([box((0.08, 0.04, 0.06), (0.3, 0, 0.09))], (0.3, 0, 0.1, 0, 0.2), frames=3)
    assert len(scene.loads[0])


def test_fingers_that_are_half_shut_at_an_obstacle_do_not_make_it_their_load():
    shapes, around = [cube(0.3, 0)], (0.3, 0, 0.03, 0, 0.2)
    for graspable, arm in ((None, 0), ([], None)):
        rig = Rig()
        rig.show(shapes, frames=2)
        track, rig.map.graspable = rig.at(0.3, 0), graspable
        rig.show(shapes, around, frames=3)
        assert track.arm == arm


def test_an_object_that_was_pushed_under_the_hand_stays_one():
    rig = Rig()
    rig.show([cube(0.3, 0)], frames=2)
    (track := rig.at(0.3, 0)).choose(CUBE)
    rig.show([cube(0.3, 0)], (0.3, 0, 0.06, 0, 1), frames=2)
    scene = rig.show([cube(0.3, 0.02), box((0.02, 0.02, 0.06), (0.3, -0.2, 0.03))], frames=6)
    assert track.was_handled
    assert [t for t in scene.objects if abs(t.centre[1]) < 0.06] == [track]


def test_a_wall_that_runs_askew_does_not_own_what_stands_before_it():
    wall = box((1.2, 0.02, 0.4), (0.1, 0.35, 0.2), (0, 0, 0.7))
    rig = Rig()
    rig.show([wall, cube(0.3, 0.1), can(0.4, 0.05)])
    assert rig.at(0.3, 0.1) is not rig.at(0.4, 0.05)


def test_a_newcomer_goes_on_behind_the_hand_though_that_place_was_seen_empty():
    rig, hand, top = Rig(), (0.39, 0, 0.16, 0, -1), (0.32, 0, 0.16)
    rig.show([], frames=9)
    rig.show([], hand)
    scene = rig.show([can(0.3, 0, 0.025, 0.16)], hand, frames=2)
    assert np.linalg.norm(all_points(scene) - top, axis=1).min() > 0.025
    assert nearest_obstacle(scene, top) < 0.015


def test_a_load_that_is_lost_between_frames_does_not_stay_in_the_air():
    rig, still = Rig(), [can(0.3, 0.2, 0.04, 0.15)]
    rig.show([*still, cube(0.25, 0)], frames=2)
    track = rig.at(0.25, 0)
    for z in (0.025, 0.025, 0.025, 0.06, 0.1):
        rig.show([*still, cube(0.25, 0, z - 0.005)], (0.25, 0, z, 0, 0.15))
    assert track.arm == 0
    rig.map.doubt()
    assert track not in rig.show(still, (0.36, 0, 0.08, 0, 1)).objects


def test_a_load_stays_held_while_the_fingers_spring_back():
    rig = Rig()
    rig.show([cube(0.3, 0)], frames=2)
    track = rig.at(0.3, 0)
    for opening in (0.2, 0.15, 0.02, 0.15):
        rig.show([cube(0.3, 0)], (0.3, 0, 0.025, 0, opening))
    assert track.arm == 0


def in_hand(rig, shape, opening, kind):
    """The track of a thing at (0.3, 0) that the fingers have just shut on."""
    rig.show([shape], frames=2)
    (track := rig.at(0.3, 0)).choose(kind)
    for each in (1, opening + 0.05, opening, opening):
        rig.show([shape], (0.3, 0, 0.025, 0, each))
    assert track.arm == 0
    return track


@pytest.mark.parametrize(("foot", "is_load"), [(0.03, True), (0.0, False)])
def test_a_face_just_over_a_load_is_its_own_unless_it_stands_on_the_table(foot, is_load):
    track = in_hand(rig := Rig(), cube(0.3, 0), 0.15, CUBE)
    face = np.array(np.meshgrid(0.345, np.linspace(-0.02, 0.02, 6), np.linspace(foot, 0.07, 6)))
    owner = owner_of(face.reshape(3, -1), [track], rig.map.view, 0.0, rig.map.seconds)
    assert (owner is track) == is_load


def test_a_long_load_that_swings_between_the_fingers_is_still_held():
    bar, kind = (0.24, 0.04, 0.04), ObjectKind(low=0.04, high=0.04, width=0.25, span=0.18)
    track = in_hand(rig := Rig(), box(bar, (0.3, 0, 0.02)), 0.15, kind)
    for z, pitch in ((0.06, 0), (0.1, 0), (0.1, 0.6)):
        rig.show([box(bar, (0.3, 0, z - 0.005), (0, pitch, 0))], (0.3, 0, z, 0, 0.15))
    assert track.arm == 0


@pytest.mark.parametrize(("height", "pieces"), [(0.16, 2), (0.07, 1)])
def test_a_long_objects_pieces_become_one_when_the_hand_comes_near(height, pieces):
    kind = ObjectKind(low=0.03, high=0.03, width=0.31, span=0.22)
    shapes = [box((0.02, 0.3, 0.03), (0.3, 0, 0.015)), can(0.55, 0, 0.02, 0.3)]
    parts = chosen(Rig(), described(kind), shapes, (0.27, 0.08, height, 0, 1))
    assert len(parts) == pieces
