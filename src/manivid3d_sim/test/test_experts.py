import numpy as np
import pytest

from manivid3d_core.errors import InputError
from manivid3d_description.layout import Layout
from manivid3d_sim.batch import BatchSim, Camera, Purpose, episode_rng
from manivid3d_sim.demonstrations import DEMONSTRATION, read_demonstrations, record
from manivid3d_sim.evaluation.experts import ExpertSettings, measure, play
from manivid3d_sim.gym_env import TaskEnv
from manivid3d_sim.task import Task, find_task
from manivid3d_sim.tasks.reach import Reach

LAYOUT = Layout.parse({"table": {"height": -0.02}, "objects": {"cube": {"size": 0.035}}})


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    out, task = tmp_path_factory.mktemp("demonstrations"), find_task("reach", LAYOUT)
    settings = ExpertSettings(episodes=2, seed=7, scene="delay+moving-camera")
    assert record(task, task.control, settings, out)["successes"] == 2
    return out


def test_a_demonstration_holds_all_that_is_needed_to_play_it_again(recorded):
    _, shown = read_demonstrations(recorded)
    source = shown.source
    assert (source.layout, source.seed, source.episode) == (LAYOUT, 7, 1)
    task = find_task(source.task, source.layout)
    sim = BatchSim(task, 1, source.views, source.control, strict=True, scene=source.scene)
    sim.reset([0], [episode_rng(Purpose.TRAINING, source.seed, source.episode)])
    for step in range(len(shown.joints)):
        if step:
            assert not sim.success[0]
            assert sim.step(shown.actions[None, step - 1]) == pytest.approx(shown.rewards[step - 1])
        np.testing.assert_allclose(shown.joints[step], sim.state.joints[0], atol=1e-9)
        np.testing.assert_array_equal(shown.base_from_camera[step], sim.base_from_camera[0])
        for camera in Camera:
            depth = shown.observation(step, camera)["depth"]
            np.testing.assert_allclose(depth, sim.capture(0, camera), atol=0.00051)
    assert sim.success[0]
    np.testing.assert_array_equal(shown.intrinsics, sim.intrinsics(0))


def test_rates_are_of_evaluation_seeds_and_demonstrations_of_training_seeds(tmp_path):
    task, settings = find_task("reach"), ExpertSettings(episodes=1, seed=3)
    record(task, task.control, settings, tmp_path)
    (shown,) = read_demonstrations(tmp_path)
    (played,) = play(task, task.control, settings, Purpose.EVALUATION, [0])
    for first, training in ((shown.joints[0], True), (played.instants[0].joints, False)):
        starts = [TaskEnv("reach", training=t).reset(seed=3)[0]["joints"] for t in (True, False)]
        assert [np.allclose(first, start) for start in starts] == [training, not training]


@pytest.mark.parametrize(("driver", "successes"), [("expert", 3), ("idle", 0), ("random", 0)])
def test_only_the_expert_succeeds(driver, successes):
    task = find_task("cube-lift")
    result = measure(task, task.control, ExpertSettings(driver=driver, episodes=3))
    assert (result["successes"], len(result["failures"])) == (successes, 3 - successes)


def test_the_controls_stay_still_and_move_whatever_their_batch():
    task = find_task("reach")

    def joints(driver, indices):
        played = play(task, task.control, ExpertSettings(driver=driver), Purpose.TRAINING, indices)
        return np.array([instant.joints for instant in played[-1].instants])

    assert np.ptp(joints("idle", [1]), axis=0).max() < 0.01
    alone = joints("random", [1])
    assert np.ptp(alone, axis=0).max() > 0.1
    np.testing.assert_allclose(joints("random", [0, 1]), alone, atol=1e-9)


def test_failures_are_not_recorded_and_the_attempts_end(tmp_path):
    task = find_task("reach", Layout.parse({"objects": {"cube": {"x": 0.7}}}))
    result = record(task, task.control, ExpertSettings(episodes=1), tmp_path)
    assert (result["episodes"], result["successes"], list(tmp_path.iterdir())) == (5, 0, [])


def test_what_cannot_be_recorded_is_refused(recorded, tmp_path):
    class Unscripted(Reach):
        expert = Task.expert

    task = find_task("reach")
    for which, driver, out, words in [
        (task, "expert", recorded, "not an empty folder"),
        (task, "expert", next(recorded.iterdir()), "not an empty folder"),
        (task, "random", tmp_path, "only the expert"),
        (Unscripted(), "expert", tmp_path, "no scripted expert"),
    ]:
        with pytest.raises(InputError, match=words):
            record(which, task.control, ExpertSettings(driver=driver), out)


def test_a_damaged_demonstration_is_refused(recorded, tmp_path):
    with pytest.raises(InputError, match="holds no demonstrations"):
        read_demonstrations(tmp_path)
    arrays, content = DEMONSTRATION.read_tensors(next(recorded.iterdir()))
    for change, words in [
        ({"joints": arrays["joints"][1:]}, "joints must have shape"),
        ({"depth": arrays["depth"] / 1000}, "lacks depth as uint16"),
        ({"rewards": arrays["rewards"] * np.nan}, "NaN"),
    ]:
        DEMONSTRATION.write_tensors(tmp_path / "episode-0.safetensors", arrays | change, content)
        with pytest.raises(InputError, match=words):
            next(read_demonstrations(tmp_path))
