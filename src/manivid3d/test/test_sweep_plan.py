"""What a sweep plans and refuses, and its command line."""

import json
import shutil
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from manivid3d.cli import app, main
from manivid3d_core.bundles import locate
from manivid3d_core.errors import InputError, MissingDependencyError
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_sim.sweep.cluster import check_address, import_ray
from manivid3d_sim.sweep.plan import make_plan


def name(**options):
    return make_plan(["cube-lift"], **options).runs[0].name


def test_the_plan_crosses_variants_grid_and_seeds(tmp_path):
    (config := tmp_path / "config.yaml").write_text("steps: 500\nworlds: 2\nseed: 9\n")
    plan = make_plan(
        ["cube-lift"],
        "0,1",
        grid=["losses.beta_max=0,10"],
        variants=["default", "algo=ppo,worlds=8"],
        evaluations=["views=orbit,blind=true", "episodes=7"],
        episodes=50,
        config=config,
        overrides=["worlds=4"],
    )
    found = [run.settings for run in plan.runs]
    assert [(s.algo, s.worlds, s.losses.beta_max, s.seed, s.steps) for s in found] == [
        (algo, worlds, beta, seed, 500)
        for algo, worlds in (("distil", 4), ("ppo", 8))
        for beta in (0, 10)
        for seed in (0, 1)
    ]
    assert plan.runs[-1].variant == "algo=ppo,worlds=8,losses.beta_max=10"
    assert [
        (e.settings.views, e.settings.blind, e.settings.episodes) for e in plan.evaluations
    ] == [
        ("orbit", True, 50),
        ("paper", False, 7),
    ]


def test_a_task_may_have_its_own_seeds():
    assert [run.settings.seed for run in make_plan(["cube-lift:4,5"], "0,1,2").runs] == [4, 5]


def test_a_run_is_named_by_what_decides_its_weights():
    assert name(grid=["steps=500"]) == name(overrides=["steps=500", "checkpoint_seconds=1"])
    others = [name(), name(overrides=["steps=500"]), name(overrides=["losses.ramp=0.1"])]
    assert len({*others, name(seeds="1")}) == 4


def test_a_retrained_viewnet_makes_another_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(locate("cube-lift"), folder := tmp_path / "viewnet")
    before = make_plan(["cube-lift"], overrides=["viewnet=viewnet"]).runs[0]
    assert before.settings.viewnet == str(folder)
    viewnet = PoseEstimator.load(folder)
    next(viewnet.network.parameters()).data += 1
    viewnet.save(folder)
    assert name(overrides=["viewnet=viewnet"]) != before.name


def test_an_edited_mesh_makes_another_run(tmp_path):
    mesh, names = tmp_path / "thing.obj", set()
    for height in (0.04, 0.05):
        corners = f"v 0 0 0\nv 0.04 0 0\nv 0 0.04 0\nv 0 0 {height}\n"
        mesh.write_text(corners + "f 1 3 2\nf 1 2 4\nf 2 3 4\nf 1 4 3\n")
        names.add(name(overrides=[f"layout.objects.cube.mesh={mesh}"]))
    assert len(names) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tasks": ["cube-lfit"]}, "did you mean 'cube-lift'"),
        ({"seeds": "0-2"}, "like 0,1,2"),
        ({"seeds": "4294967296"}, "seed"),
        ({"seeds": "1,1"}, "two runs are the same"),
        ({"grid": ["steps"]}, "KEY=V1,V2"),
        ({"grid": ["stpes=1,2"]}, "did you mean 'steps'"),
        ({"grid": ["steps=100,0"]}, "steps=0: steps"),
        ({"grid": ["discount=0.5,.50"]}, "two runs are the same"),
        ({"grid": ["steps=1,2", "steps=3"]}, "one setting twice"),
        ({"grid": ["seed=1,2"]}, "use --seeds"),
        ({"grid": ["views=paper,sideways"]}, "unknown views"),
        ({"grid": [f"key{i}=0,1" for i in range(40)]}, "1 to 1,000"),
        ({"variants": ["steps"]}, "KEY=VALUE,KEY=VALUE"),
        ({"variants": ["preset=slow"]}, "unknown preset"),
        ({"overrides": ["scene=hrad"]}, "did you mean 'hard'"),
        ({"overrides": ["threads=2"]}, "use --cores"),
        ({"overrides": ["device=cuda:1"]}, "cpu or cuda"),
        ({"overrides": ["viewnet=nowhere"]}, "cannot read"),
        ({"evaluations": ["backend=bullet"]}, "unknown backend"),
        ({"evaluations": ["robot_model=nowhere.urdf"]}, "cannot read"),
        ({"evaluations": ["scene=forest"]}, "unknown scene"),
        ({"evaluations": ["default", "views=paper"]}, "two evaluations are the same"),
        ({"episodes": 0}, "episodes"),
        ({"episodes": 200_000, "seeds": "0,1"}, "250,000 at most"),
    ],
)
def test_a_bad_plan_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        make_plan(**{"tasks": ["cube-lift"], **options})


@pytest.mark.parametrize("address", ["head", "ray://head:10001", ":6379", "head:99999"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(InputError, match="HOST:PORT"):
        check_address(address)


def test_without_ray_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(MissingDependencyError, match=r"manivid3d\[ray\]"):
        import_ray()


def test_a_dry_run_lists_the_runs_and_writes_nothing(tmp_path):
    arguments = ["cube-lift", "--out", str(tmp_path / "out"), "--seeds", "3,4", "--dry-run"]
    runs = json.loads(CliRunner().invoke(app, ["sweep", *arguments, "--json"]).stdout)["runs"]
    assert [(run["seed"], run["status"]) for run in runs] == [(3, "unfinished"), (4, "unfinished")]
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("fault", ["--set=scene=hrad", "--no-such-flag"])
def test_a_refusal_is_stamped_like_any_result(tmp_path, monkeypatch, capsys, fault):
    line = ["sweep", "cube-lift", "--out", str(tmp_path), fault, "--dry-run", "--json"]
    monkeypatch.setattr(sys, "argv", ["manivid3d", *line])
    with pytest.raises(SystemExit, match="2"):
        main()
    printed = json.loads(capsys.readouterr().out)
    assert printed.pop("error")
    assert printed == {"format": "manivid3d/result", "version": 1}


def test_the_command_imports_nothing_heavy():
    code = "import sys, manivid3d.cli.sweep; print({'ray', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
