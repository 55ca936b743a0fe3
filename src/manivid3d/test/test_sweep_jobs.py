"""A sweep's jobs, folder and results, with the worker's function called in this process."""

import json
import os
import shutil
import sys

import pytest

from manivid3d_core.bundles import Manifest, locate
from manivid3d_core.compute import cores
from manivid3d_core.errors import InputError
from manivid3d_core.storage import Format
from manivid3d_policy.learning.sac import Sac, SacSettings
from manivid3d_sim.evaluation import protocol
from manivid3d_sim.sweep import worker
from manivid3d_sim.sweep.folder import SHARD, RunFolder, claim
from manivid3d_sim.sweep.index import INDEX, INDEX_FILE, recognise, record
from manivid3d_sim.sweep.plan import make_plan
from manivid3d_sim.sweep.results import gather, spread, table
from manivid3d_sim.sweep.schedule import Sweep
from manivid3d_sim.training import policy

TINY = ["algo=sac", "steps=40", "worlds=4", "scene=clean"]


def tiny(out, overrides=(), **options):
    plan = make_plan(["cube-lift"], overrides=[*TINY, *overrides], **options)
    return Sweep(recognise(plan, out), out)


def left(sweep):
    return [job for run in sweep.plan.runs for job in sweep.next_jobs(run)]


def work(sweep, jobs):
    """Each job's fault. The trip through JSON shows that jobs are plain data."""
    with claim(sweep.out) as ticket:
        return [worker.work(ticket, cores=1, **json.loads(json.dumps(j.arguments))) for j in jobs]


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(protocol, "_BATCH", 3)
    monkeypatch.setattr(sys, "argv", ["manivid3d", "sweep"])


def adopt_shipped_policy(sweep):
    """A policy that really succeeds, standing in for the first run's."""
    run = sweep.plan.runs[0]
    folder = RunFolder.of(sweep.out, run)
    with claim(sweep.out):
        record(sweep.plan, sweep.out)
        shutil.copytree(locate("cube-lift"), folder.policy)
    provenance = {"settings": run.settings.model_dump(mode="json"), "seconds": 12.0}
    Manifest.read(folder.policy).updated({"provenance": provenance}).write(folder.policy)
    return folder


@pytest.mark.slow
def test_shards_in_any_order_equal_one_evaluation(tmp_path, monkeypatch):
    monkeypatch.setattr(protocol, "_BATCH", 2)
    sweep = tiny(tmp_path, evaluations=["views=orbit", "blind=true"], episodes=3)
    folder = adopt_shipped_policy(sweep)
    assert work(sweep, left(sweep)[::-1]) == [None] * 4
    found = gather(sweep.plan, tmp_path, {})["runs"][0]["evaluations"]
    for planned in sweep.plan.evaluations:
        whole = protocol.evaluate("cube-lift", folder.policy, planned.settings)
        assert found[planned.label] == whole
    assert found["views=orbit"]["successes"] > found["blind=true"]["successes"]


def test_only_what_is_missing_or_different_is_done_again(tmp_path):
    sweep = tiny(tmp_path, episodes=4)
    folder = adopt_shipped_policy(sweep)
    first, last = left(sweep)
    work(sweep, [first])
    assert left(sweep) == [last]
    assert gather(sweep.plan, tmp_path, {})["runs"][0]["evaluations"] == {}
    assert [job.arguments["first"] for job in left(tiny(tmp_path, episodes=9))] == [3, 6]
    assert len(left(tiny(tmp_path, episodes=4, evaluations=["seed=1"]))) == 2
    assert [job.trains for job in left(tiny(tmp_path, ["discount=0.8"]))] == [True]

    played = first.product.read_bytes()
    first.product.write_bytes(played[:50])
    assert left(sweep) == [first, last]

    first.product.write_bytes(played)
    manifest = Manifest.read(folder.policy)
    manifest.updated({"provenance": {**manifest.provenance, "seconds": 9}}).write(folder.policy)
    assert len(left(sweep)) == 2  # trained anew: the old shards are another policy's

    manifest.provenance["settings"]["steps"] = 80
    manifest.write(folder.policy)
    with pytest.raises(InputError, match="trained otherwise"):
        left(sweep)


def test_a_release_with_more_settings_finds_what_is_done(tmp_path, monkeypatch):
    class Losses(type(SacSettings().losses)):
        novelty: float = 0.0

    class Training(SacSettings):
        patience: int = 0
        losses: Losses = Losses()

    class Evaluating(protocol.EvalSettings):
        fog: bool = False

    sweep = tiny(tmp_path, episodes=4)
    adopt_shipped_policy(sweep)
    first, last = left(sweep)
    SHARD.write_json(first.product, {"episodes": [{"index": 0, "yaw_degrees": 0}]})
    monkeypatch.setattr(Sac, "Settings", Training)
    monkeypatch.setattr("manivid3d_sim.sweep.plan.EvalSettings", Evaluating)
    assert make_plan(["cube-lift"], overrides=TINY).runs[0].name != sweep.plan.runs[0].name

    changed = tiny(tmp_path, ["losses.novelty=1"])
    assert [job.trains for job in left(changed)] == [True]
    assert len(left(tiny(tmp_path, episodes=4, evaluations=["fog=true"]))) == 2
    record(changed.plan, tmp_path)
    assert [job.product for job in left(tiny(tmp_path, episodes=4))] == [last.product]


def test_a_later_releases_shard_is_refused_and_not_played_again(tmp_path):
    sweep = tiny(tmp_path, episodes=1)
    adopt_shipped_policy(sweep)
    (job,) = left(sweep)
    Format("shard", [print, print]).write_json(job.product, {})
    with pytest.raises(InputError, match=r"0-1.json has shard format version 3.*later release"):
        left(sweep)


def test_a_damaged_index_is_named(tmp_path):
    INDEX.write_json(tmp_path / INDEX_FILE, {"runs": [3], "evaluations": []})
    with pytest.raises(InputError, match=INDEX_FILE):
        tiny(tmp_path)


def test_training_survives_a_kill_at_each_stage(tmp_path):
    sweep = tiny(tmp_path)
    (run,), (job,) = sweep.plan.runs, left(sweep)
    folder = RunFolder.of(tmp_path, run)
    with claim(tmp_path):  # while it writes its first checkpoint
        folder.policy.mkdir(parents=True)
        (leftover := folder.policy / ".half.part").write_bytes(b"half")
    assert work(sweep, [job]) == [None]
    assert not leftover.exists()
    assert Manifest.read(folder.policy).provenance["settings"]["threads"] == 1

    assert work(sweep, [job]) == [None]  # before it could report
    assert folder.starts() == [0]

    folder.manifest_file.unlink()  # while it writes the bundle
    assert work(sweep, [job]) == [None]
    assert folder.starts() == [0, 40]

    shutil.rmtree(folder.policy)  # before its first step
    policy.train("cube-lift", folder.policy, run.settings, cancelled=lambda: True)
    assert work(sweep, [job]) == [None]
    assert folder.starts() == [0, 40, 0]
    assert folder.manifest(run)


def test_an_unexpected_error_is_returned_and_logged(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "train", lambda *_: 1 / 0)
    sweep = tiny(tmp_path)
    assert work(sweep, left(sweep))[0].startswith("ZeroDivisionError")
    assert "Traceback" in RunFolder.of(tmp_path, sweep.plan.runs[0]).error_log.read_text()


def test_a_worker_fills_in_no_setting_that_the_sweep_lacks(tmp_path):
    sweep = tiny(tmp_path)
    (job,) = left(sweep)
    del job.arguments["settings"]["discount"]
    assert "other settings" in work(sweep, [job])[0]


def test_a_folder_is_for_one_sweep_at_a_time(tmp_path):
    with claim(tmp_path), pytest.raises(InputError, match="another sweep"), claim(tmp_path):
        pass
    (other := tmp_path / "other").mkdir()
    (other / "results.json").touch()
    with pytest.raises(InputError, match="no sweep wrote"), claim(other):
        pass


def test_a_copy_without_dotfiles_is_still_a_sweeps_folder(tmp_path):
    adopt_shipped_policy(tiny(tmp_path / "out"))
    copy = shutil.copytree(tmp_path / "out", tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    with claim(copy) as ticket:
        assert worker.inspect(ticket) is None


def test_a_worker_refuses_another_folder_or_release(tmp_path):
    with claim(tmp_path) as ticket:
        assert worker.inspect(ticket) is None
        assert "does not share" in worker.inspect({**ticket, "token": "of the real folder"})
        assert "install the same" in worker.inspect({**ticket, "release": "0.0.0"})


@pytest.mark.skipif(sys.platform != "linux" or cores() < 2, reason="needs Linux and two cores")
def test_jobs_are_confined_to_cores_of_their_own(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    every = os.sched_getaffinity(0)
    with worker.pinned(1):
        first = os.sched_getaffinity(0)
        os.sched_setaffinity(0, every)  # as another worker would start
        with worker.pinned(1):
            second = os.sched_getaffinity(0)
    assert len(first) == len(second) == 1
    assert first != second
    assert os.sched_getaffinity(0) == every


def group_of(task, paper_rate, **rates):
    group = {"task": task, "variant": "default", "seeds": [0, 1, 2], "paper_rate": paper_rate}
    group["success_rate"] = {label: spread(values) for label, values in rates.items()}
    return group | {"demonstrated": False, "training_seconds": spread([10, 20, 30])}


def lines_of(*groups):
    text = table({"evaluations": groups[0]["success_rate"], "groups": groups, "runs": []})
    return [" ".join(line.split()) for line in text.splitlines()[1:]]


def test_the_table_shows_spread_and_missing_seeds():
    group = group_of("tap", None, paper=[0.9, 1.0, 0.8], orbit=[0.5, None], blind=[])
    assert lines_of(group) == ["tap default 3 20.0 ± 10.0 90.0 ± 10.0 50.0 (1 of 3) - -"]


def test_the_mean_weighs_tasks_equally_and_the_papers_figures_come_with_their_caveat():
    reach = group_of("reach", 0.992, paper=[1.0, 1.0, 1.0], meshes=[0.8, 0.8, 0.8])
    drawer = group_of("drawer-open", 0.856, paper=[0.5, None], meshes=[])
    *_, mean, caveat = lines_of(reach, drawer)
    assert mean == "mean default 75.0 80.0 (1 of 2) 92.4"
    assert "own scenes" in caveat


def test_a_row_that_had_demonstrations_is_marked(tmp_path):
    plan = make_plan(["reach"], variants=["default", "demonstrated=0.5"])
    _, plain, seeded, *notes = table(gather(plan, tmp_path, {})).splitlines()
    assert (plain.split()[0], seeded.split()[0]) == ("reach", "reach*")
    assert notes[-1].startswith("* Demonstrations")


def test_an_evaluation_for_one_robot_is_not_due_for_the_others(tmp_path):
    evaluations = ["views=paper", "views=orbit,robot=airbot-play"]
    plan = make_plan(["reach", "drawer-open"], evaluations=evaluations)
    assert [[e.label for e in plan.evaluations_of(run)] for run in plan.runs] == [
        evaluations,
        evaluations[:1],
    ]
    assert [run.settings.control.max_yaw for run in plan.runs] == [0, 0.4]  # each task's own
    assert [group["paper_rate"] for group in gather(plan, tmp_path, {})["groups"]] == [0.992, 0.856]
    with pytest.raises(InputError, match="airbot-play"):
        make_plan(["reach"], evaluations=["robot=ur5e-2f85"])
