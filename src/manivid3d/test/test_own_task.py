"""A user's layout and a user's package, from the command line."""

import sys

import gymnasium
import numpy as np
import pytest

import manivid3d
from manivid3d_core import registry
from manivid3d_core.errors import InputError
from manivid3d_description.layout import Layout, ObjectSettings
from manivid3d_description.model import box
from manivid3d_perception.frames import deproject
from manivid3d_sim.objects.props import Prop
from manivid3d_sim.task import find_task
from manivid3d_sim.training.recipe import train_settings

# In millimetres, and far from its origin: 40 by 30 at its foot, and 50 high.
PYRAMID = (
    "v 100 0 0\nv 140 0 0\nv 140 30 0\nv 100 30 0\nv 120 15 50\n"
    "f 4 3 2 1\nf 1 2 5\nf 2 3 5\nf 3 4 5\nf 4 1 5\n"
)
CONFIG = """
layout:
  table: {height: -0.03}
  objects:
    cube: {mesh: meshes/my pyramid.obj, scale: 0.001, x: 0.37, y: 0.1, yaw: 0, sizes: 1}
"""


@pytest.fixture
def cli(monkeypatch, run_line, tmp_path):
    monkeypatch.chdir(tmp_path)
    return run_line


@pytest.fixture
def mesh(tmp_path):
    path = tmp_path / "cell" / "meshes" / "my pyramid.obj"
    path.parent.mkdir(parents=True)
    path.write_text(PYRAMID)
    (tmp_path / "cell" / "task.yaml").write_text(CONFIG)
    return path


def test_cameras_see_the_mesh_on_the_lower_table(cli, mesh):
    env = gymnasium.make("manivid3d/cube-lift-v0", config="cell/task.yaml", width=640, height=640)
    obs, info = env.reset(seed=0)
    pose = info["base_from_camera"]
    points = deproject(obs["depth"], obs["intrinsics"]) @ pose[:3, :3].T + pose[:3, 3]
    x, y, z = (points - (0.37, 0.1, -0.03)).T
    share = np.maximum(abs(x) / 0.02, abs(y) / 0.015)
    table = (share > 1.5) & (share < 3) & (z < 0.02)  # the gripper is higher
    assert np.median(z[table]) == pytest.approx(0, abs=0.001)
    on = (share < 1) & (z > 0.008) & (z < 0.06)
    assert on.sum() > 100
    assert np.median(abs(z[on] - 0.05 * (1 - share[on]))) < 0.006


def test_a_layout_lasts_through_training_and_its_bundle_outlives_the_mesh(cli, mesh, monkeypatch):
    line = "train cube-lift --config cell/task.yaml --set worlds=2 --set warmup_steps=8 --out run"
    line += " --scene clean"
    assert cli(f"{line} --steps 12 --set layout.objects.cube.mass=0.2")[0] == 0
    monkeypatch.chdir("cell")
    line = "train cube-lift --out ../run --resume --steps 16"
    assert "'mass': 0.3" in cli(f"{line} --set layout.objects.cube.mass=0.3")[1]["error"]
    assert cli(line)[1]["steps"] == 16
    folder = mesh.parents[2] / "run"
    assert train_settings(config=folder / "config.yaml") == train_settings(resume=folder)
    env = gymnasium.make("manivid3d/cube-lift-v0", policy=folder)
    (cube,) = env.unwrapped.sim.task.props
    assert cube.mass == 0.2
    np.testing.assert_allclose(np.ptp(cube.bounds, axis=0), (0.04, 0.03, 0.05), atol=1e-4)

    mesh.unlink()
    agent = manivid3d.load(folder)
    agent.act(env.reset(seed=0)[0])
    assert not agent.holding
    assert np.abs(agent.percept.scene.points - (0.37, 0.1, -0.005)).max() < 0.035
    status, result = cli("eval cube-lift --policy ../run")
    assert status == 2
    assert f"{mesh}, is not there" in result["error"]


@pytest.mark.parametrize(
    "text",
    [
        "layout:\n  objects:\n    cube:\n      size: [0.03, 0.03, 0.03]\n      x: [0.3, 0.3]\n",
        "layout.objects.cube.size: 3e-2\nlayout.objects.cube: {x: 0.3}\n",
        "layout:\n  table:\n  objects:\n    cube.size: 0.03 0.03 0.03\n    cube.x: (0.3, 0.3)\n",
    ],
)
def test_a_layout_as_people_type_it(tmp_path, text):
    (tmp_path / "a.yaml").write_text(text)
    settings = train_settings(None, tmp_path / "a.yaml", ["layout.objects.cube.y=[-0.1, 0]"])
    cube = ObjectSettings(size=(0.03, 0.03, 0.03), x=(0.3, 0.3), y=(-0.1, 0))
    assert settings.layout == Layout(objects={"cube": cube})


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("objects.cueb.mass=1", "did you mean 'cube'"),
        ("objects.cube.sise=0.03", "did you mean 'layout.objects.cube.size'"),
        ("objects.cube=0.03", "is a section"),
        ("objects=cube", "is a section"),
        ("objects.cube.size=40", "in metres"),
        ("objects.cube.size=0,04", "decimal points"),
        ("objects.cube.x=0.4,0.2", "least"),
        ("objects.cube.scale=50", "would measure"),
        ("objects.cube.x=240,360", "must be in metres"),
        ("objects.cube.yaw=-45,45", "must be in radians"),
        ("objects.cube.mesh=nowhere.stl", "nowhere.stl, is not there"),
        ("objects.bowl.size=0.1", "only its scale"),
        ("table.x=0.5", "two edges"),
    ],
)
def test_a_faulty_layout_is_refused_and_leaves_nothing(cli, tmp_path, override, words):
    status, result = cli(f"train pick-place --out run --set layout.{override}")
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert words in result["error"]


def test_an_object_whose_origin_is_its_foot_keeps_it_there():
    post = Prop("post", (box((0.02, 0.02, 0.04), (0, 0, 0.02)),), 0.1)
    taller = post.changed(ObjectSettings(size=(0.02, 0.02, 0.1)))
    np.testing.assert_allclose(taller.bounds[:, 2], (0, 0.1), atol=1e-9)


def test_settings_lists_what_each_object_has(cli):
    assert "STL" in cli("settings")[1]["settings"]["layout.objects.NAME.mesh"]["meaning"]


def test_a_fault_and_a_short_recording_give_exit_status_1(cli):
    far = "reach --set layout.objects.cube.x=0.7"
    status, result = cli(f"check {far}")
    assert (status, result["ok"], result["objects"]["cube"]["x"]) == (1, False, [0.7, 0.7])
    assert cli(f"expert {far} --episodes 1 --out none")[0] == 1
    assert cli(f"expert {far} --episodes 1")[0] == 0


@pytest.fixture
def package(tmp_path, monkeypatch):
    """An installed package, in which everything is broken in another way."""
    info = tmp_path / "shaky-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: shaky\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[manivid3d.tasks]\ncrashes = shaky_crash:Task\ntypo = shaky:Nothing\nnumber = math:tau\n"
        "renamed = shaky:Bare\nbare = shaky:Bare\nshort = shaky:Short\nlost = shaky:Lost\n"
        "reach-dex = shaky:Bare\n[manivid3d.learners]\ncrashes = shaky_crash:Learner\n"
    )
    (tmp_path / "shaky_crash.py").write_text("import math\n1 / 0\n")
    (tmp_path / "shaky.py").write_text(
        "from manivid3d.extend import Task\n"
        "from manivid3d_sim.tasks.reach import Reach\n"
        "class Bare(Task): name, robot = 'bare', 'airbot-play'\n"
        "class Short(Reach): name, tool_starts = 'short', ((0, 0, 0), (1, 1, 1))\n"
        "class Lost(Reach): name, robot = 'lost', 'airbot-lay'\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    registry._entries.cache_clear()
    yield
    registry._entries.cache_clear()
    sys.modules.pop("shaky", None)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("crashes", r"package shaky.*ZeroDivisionError.*shaky_crash.py, line 2"),
        ("typo", "no attribute 'Nothing'"),
        ("number", "must be a subclass"),
        ("renamed", "calls itself 'bare'"),
        ("bare", "must define seconds, props, tool_starts, achieved, reward"),
        ("short", "two rows of 5 numbers"),
        ("lost", "did you mean 'airbot-play'"),
        ("reach-dex", "package shaky.*more than once"),
    ],
)
def test_a_broken_task_says_why(package, name, words):
    with pytest.raises(InputError, match=words):
        find_task(name)


def test_a_broken_package_leaves_the_rest_working(cli, package):
    assert "crashes" in cli("list")[1]["tasks"]
    assert cli("check crashes")[0] == 2
    assert cli("settings sac")[0] == 0
    assert cli("expert reach --episodes 1")[1]["successes"] == 1
