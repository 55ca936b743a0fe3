"""The one training function, which the command line and the trainer node both call."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import cast

import torch

from manivid3d_core import registry
from manivid3d_core.arrays import Array
from manivid3d_core.bundles import is_bundle
from manivid3d_core.compute import cores, keep_freed_memory
from manivid3d_core.errors import InputError
from manivid3d_core.weights import find_device
from manivid3d_description.stored import ROBOT_FILE, store_robot
from manivid3d_perception.viewnet.estimator import FILE_NAME, PoseEstimator
from manivid3d_policy.learning.distil import Distil
from manivid3d_policy.learning.learner import find_learner
from manivid3d_policy.settings import LearnerSettings, TrainSettings
from manivid3d_sim.scenes import scene_parts
from manivid3d_sim.task import Task
from manivid3d_sim.training.collector import Collector
from manivid3d_sim.training.recipe import check_settings, fitted_to, task_of
from manivid3d_sim.training.run import (
    CHECKPOINT,
    Cancelled,
    OnProgress,
    Progress,
    Run,
    stored_settings,
    stored_step,
)
from manivid3d_sim.training.viewnet import make_viewnet


def train(
    task_name: str,
    out: Path,
    settings: LearnerSettings,
    resume: bool = False,
    on_progress: OnProgress = lambda _: None,
    cancelled: Cancelled = lambda: False,
) -> Progress:
    """Learn a task from reward, and make `out` its bundle. A cancelled run leaves a checkpoint."""
    task = task_of(task_name, settings, out if resume else None)
    find_device(settings.device)
    check_settings(task, settings)
    keep_freed_memory()
    torch.manual_seed(settings.seed)
    torch.set_num_threads(1)  # these networks are too small to share out
    if not isinstance(settings, TrainSettings):  # it sees no clouds, and has a loop of its own
        own = registry.find("learner", settings.algo).run
        return cast(Progress, own(task, out, settings, resume, on_progress, cancelled))
    sized, kind = fitted_to(task, settings), find_learner(settings.algo)
    source = Path(settings.viewnet) if settings.viewnet else None
    robot = task.robot_model
    viewnet = PoseEstimator.find(robot, out if resume and (out / FILE_NAME).exists() else source)
    if not viewnet.is_trained:
        # The run begins now, so that it can be resumed, and so that its time includes this.
        with Run(out, task.name, settings, resume, on_progress, cancelled) as run:
            viewnet = make_viewnet(robot, settings.threads, run.making_viewnet, cancelled)
            run.save(run.arrays)
            if not viewnet.is_trained:
                return run.log()
        # These steps repeat what a run does when it finds the ViewNet, so the weights are alike.
        torch.manual_seed(settings.seed)
        viewnet, resume = PoseEstimator.find(robot), True
    if kind.imitates:
        from manivid3d_sim.training.imitation import imitate

        return imitate(task, viewnet, out, settings, sized, resume, on_progress, cancelled)
    done, borrows = stored_step(out) if resume else 0, bool(getattr(settings, "teacher", ""))
    taught = _teacher(task, sized) if borrows and not done else None
    if done:
        planned = settings.updated({"steps": stored_settings(out).get("steps", settings.steps)})
        if kind.looks(settings, done) and not kind.looks(planned, done):
            raise InputError(
                f"{out} has yet to train its actor, and steps={settings.steps} would leave too "
                "few for that; give more"
            )
        if borrows and not kind.looks(settings, done):
            raise InputError(
                f"{out} borrowed its teacher, and steps={settings.steps} would go back to "
                "training that; give fewer, or start a new run"
            )

    def stage(step: int) -> tuple[bool, bool]:
        return kind.looks(settings, step), kind.sketches(sized, step)

    def collect(step: int, episodes: int) -> Collector:
        looks, sketched = stage(step)
        # In other scenes than the clean one, the cameras take far longer than the learner.
        spared = kind.learns_every_step and not (looks > sketched and scene_parts(settings.scene))
        threads = settings.threads or max(cores() - spared, 1)
        own = sized.updated({"threads": threads})
        return Collector(task, viewnet if looks else None, own, episodes, sketched)

    with (
        Run(out, task.name, settings, resume, on_progress, cancelled) as run,
        ThreadPoolExecutor(1) as aside,
    ):
        while taught and not kind.looks(settings, run.step):
            run.step += settings.worlds
        viewnet.save(out)  # A resumed run must see through the same one.
        store_robot(robot, out / ROBOT_FILE)
        collector = collect(run.step, run.episodes)
        learner = kind(sized, collector.moment)
        learner.expert = lambda: collector.sim.expert_actions()  # The collector is replaced.
        if run.arrays:
            learner.restore(run.arrays, run.path)
        elif taught and isinstance(learner, Distil):
            learner.adopt(taught, *settings.inputs())
        run.metrics |= collector.metrics()
        for step in run.steps(learner.state, settings.worlds):
            if (collector.looks, collector.sketched) != stage(step):
                if not collector.looks:
                    run.metrics["teacher_success"] = run.metrics["success"]
                earlier, collector = collector, collect(step, collector.episodes)
                if earlier.sketched:  # It is the same actor that goes on.
                    collector.continues(earlier)
            actions = learner.act(collector.moment, step)
            # The two share nothing until the next `act`, so overlapping them changes no result.
            learning = aside.submit(learner.learn, step)
            collector.step(actions)
            run.episodes = collector.episodes
            run.metrics |= collector.metrics() | learning.result()
        if run.must_export(is_bundle(out)):
            deployed = sized.for_agent(kind.Bundle.Settings)
            kind.Bundle(task.name, deployed, viewnet, learner.actor, run.provenance()).save(out)
        return run.log()


def _teacher(task: Task, settings: TrainSettings) -> dict[str, Array]:
    """The checkpoint that `teacher` names, if its teacher is trained and acts as this run does."""
    (path,) = settings.inputs()
    arrays, content = CHECKPOINT.read_tensors(path)
    if content["subject"] != task.name or "teacher_share" not in content["settings"]:
        raise InputError(f"{path.parent} holds no `distil` run of {task.name}")
    kind = find_learner(content["settings"]["algo"])
    theirs = kind.Settings.parse(content["settings"], str(path))
    if not kind.looks(theirs, content["counters"].get("step", 0)):
        raise InputError(f"the teacher in {path.parent} is not trained yet; resume that run")
    theirs = fitted_to(task, theirs)
    for name in ("control", "layout", "critic_width", "demonstrated"):
        if getattr(theirs, name) != getattr(settings, name):
            own = f"; set it to {theirs.model_dump()[name]}" * (name == "critic_width")
            raise InputError(f"the teacher in {path.parent} was trained with another `{name}`{own}")
    return arrays
