"""The benchmarks run and report what they promise. No figure is judged here."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import numpy as np
import pytest

from manivid3d import bench
from manivid3d.bench import env, harness, scaling
from manivid3d.bench.env import PlainLoop
from manivid3d.bench.open3d_tracking import Open3DTracker
from manivid3d.bench.scenes import Episodes
from manivid3d_core.errors import InputError, MissingDependencyError
from manivid3d_core.transforms import compose, invert
from manivid3d_perception.frames import deproject


def in_this_process(name, options, _):
    return import_module(f"manivid3d.bench.{name}").measure(options)


@pytest.mark.slow
def test_the_benchmarks_run(monkeypatch):
    for peer in ("open3d", "fpsample", "OpenGL"):
        pytest.importorskip(peer, reason="needs manivid3d[fpsample,open3d,opengl]")
    monkeypatch.delenv("MANIVID3D_DATA", raising=False)  # Open3D needs seconds for a real frame
    results = bench.run(["preprocess"], seconds=0)
    # These run here, and not in a child, so that they can have fewer worlds.
    monkeypatch.setattr(env, "WORLDS", 4)
    monkeypatch.setattr(env, "_PLAIN_WORLDS", 2)
    monkeypatch.setattr(scaling, "_SHARED_WORLDS", 4)
    monkeypatch.setattr(scaling, "ProcessPoolExecutor", lambda *_, **__: ThreadPoolExecutor(1))
    monkeypatch.setattr(bench, "_in_child", in_this_process)
    results |= bench.run(["env", "inference", "scaling", "kernels"], seconds=0)
    assert "MANIVID3D_DATA" in results["preprocess_real"]["skipped"]
    for name in ("preprocess", "sampling", "env", "inference", "inference_first", "inference_jump"):
        result = results[name]
        assert result["ratio"] == pytest.approx(result["ours"] / result["baseline"]), result
        assert result["unit"].endswith("/s")
        assert (result["threads"], result["hardware"]) == (1, harness.hardware())
    assert results["inference"]["aligned"] == 1
    updates = "kernel_update", "kernel_teacher_update", "kernel_student_update"
    for name in ("scaling_pixels_time", "scaling_worlds_memory", "kernel_segment", *updates):
        assert results[name]["ours"] > 0
    assert len(bench.describe(json.loads(json.dumps(results))).splitlines()) == len(results) + 2


def test_an_interrupted_bench_gives_what_it_has_measured(run_line, monkeypatch):
    def measure(name, *_):
        if name == "inference":
            raise KeyboardInterrupt
        return {name: {"ours": 2.0, "baseline": 1.0, "ratio": 2.0, "unit": "frames/s"}}

    monkeypatch.setattr(bench, "_in_child", measure)
    status, answer = run_line("bench preprocess inference")
    assert status == 130 and answer["preprocess"]["ratio"] == 2 and "inference" not in answer


def test_both_planners_solve_a_problem_and_mujoco_judges_them(reference_data, monkeypatch):
    pytest.importorskip("ompl", reason="needs manivid3d[ompl]")
    plan = import_module("manivid3d.bench.plan")
    every = plan.problems
    monkeypatch.setattr(plan, "problems", lambda *given: [next(every(*given))])
    monkeypatch.setattr(plan, "ROBOTS", ["panda"])
    result = plan.measure(harness.Bench())["plan_panda"]
    assert result["valid"] == result["shortened"]["solved"] == 1
    assert result["shortened"]["colliding"] == 0
    assert result["ratio"] == result["ompl"]["median_ms"] / result["search"]["median_ms"]


def test_the_plain_loop_sees_the_scene_that_ours_does():
    try:
        plain = PlainLoop(Episodes(2))
    except MissingDependencyError as error:
        pytest.skip(str(error))
    ours = Episodes(2)
    ours.sim.sensor.noise = 0
    for _ in range(3):
        ours.step()
        theirs = list(plain.step())
    plain.close()
    for image, cloud in zip(ours.sim.render().reshape(4, 240, 240), theirs, strict=True):
        gap = np.linalg.norm(deproject(image, ours.sim.sensor.intrinsics) - cloud, axis=1)
        assert np.mean(gap < 0.03) > 0.97


def test_the_quickest_peer_is_the_baseline(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(harness.time, "perf_counter", lambda: now[0])

    def taking(seconds):
        return lambda: now.__setitem__(0, now[0] + seconds)

    result = harness.Bench().compare(taking(1), {"slow": taking(8), "quick": taking(4)}, "x/s", 2)
    assert result == {"ours": 2, "baseline": 0.5, "ratio": 4, "unit": "x/s", "peer": "quick"}


def test_a_missing_peer_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "fpsample", None)
    result = harness.attempt(lambda: harness.peer("fpsample", "fpsample"))
    assert "manivid3d[fpsample]" in result["skipped"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"names": ["rendr"]}, "'render'"), ({"threads": 0}, "threads"), ({"seconds": -1}, "seconds")],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        bench.run(**options)


def test_the_peer_of_inference_follows_a_camera_that_it_has_found():
    pytest.importorskip("open3d", reason="needs manivid3d[open3d]")
    sim = Episodes(1, 320, 240).sim
    truth, tracker = sim.base_from_camera[0, 0], Open3DTracker(sim.robot, 3.0)
    tracker._pose = compose(np.eye(3), (0.006, -0.006, 0.004)) @ truth
    found = tracker.align(sim.capture(0), sim.intrinsics(0), sim.state.joints[0])
    assert (found @ invert(truth))[:3, 3] == pytest.approx(0, abs=0.004)
