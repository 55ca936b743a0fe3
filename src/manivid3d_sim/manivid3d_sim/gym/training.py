"""`train-gym`: a teacher learns from the environment's reward, and a camera's policy from it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from manivid3d_core.arrays import Array
from manivid3d_core.compute import keep_freed_memory
from manivid3d_core.errors import InputError
from manivid3d_core.weights import find_device, nest, part
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_policy.gym.agent import POLICY_FILE, GymPolicy
from manivid3d_policy.gym.network import Student
from manivid3d_policy.gym.sight import Sight, body_size
from manivid3d_sim.batch import Purpose
from manivid3d_sim.gym.cameras import Cameras, check_camera
from manivid3d_sim.gym.environments import Environments, Source, Step
from manivid3d_sim.gym.look import Look
from manivid3d_sim.gym.play import Play, survey
from manivid3d_sim.gym.settings import GymSettings
from manivid3d_sim.gym.student import Lesson, Pupil
from manivid3d_sim.gym.teacher import Features, Moment, Teacher
from manivid3d_sim.training.diagnosis import LEARNED
from manivid3d_sim.training.run import Cancelled, OnProgress, Progress, Run

_LEAST_SPREAD = 0.01  # radians or metres, of a joint


def train_gym(
    source: Source,
    out: Path,
    settings: GymSettings,
    resume: bool = False,
    on_progress: OnProgress = lambda _: None,
    cancelled: Cancelled = lambda: False,
) -> Progress:
    """A cancelled run leaves a checkpoint, and a finished one a `GymPolicy` too."""
    find_device(settings.device)
    settings.check()
    check_camera(settings.views, settings.scene)
    keep_freed_memory()
    torch.manual_seed(settings.seed)
    torch.set_num_threads(1)
    with Environments(
        source, settings.env, settings.worlds, Purpose.TRAINING, settings.seed
    ) as envs:
        steps = survey(envs)
        look = Look(envs.look, steps, settings.env)  # What is refused here leaves no folder.
        if not resume:
            _check_found(envs, look, steps, settings)
        with Run(out, source.name, settings, resume, on_progress, cancelled) as run:
            if stored := part(run.arrays, "survey"):  # It sets the units that the weights know.
                _check_unchanged(envs, steps, run)
                look = Look(envs.look, steps := Step(**stored), settings.env)
            envs.episodes = max(envs.episodes, run.episodes)
            return _Training(envs, look, steps, settings).carry_out(run)


def _check_found(envs: Environments, look: Look, steps: Step, settings: GymSettings) -> None:
    units = np.array([look.robot.home, np.ones(len(look.robot.home))])
    sight = Sight(PoseEstimator.find(look.robot), settings.env.table, 1, units)
    Cameras(look, envs, settings.views, settings.scene).check_found(steps, sight)


def _check_unchanged(envs: Environments, steps: Step, run: Run) -> None:
    envs.check_actions(run.arrays.get("bounds", envs.bounds), run.folder)
    stored = Step(**part(run.arrays, "survey"))
    if [each.shape for each in stored] != [each.shape for each in steps]:
        raise InputError(
            f"{envs.name} has other bodies, joints or observations than when {run.folder} began; "
            "train it in a new folder"
        )


def why_unlearned(metrics: Mapping[str, float]) -> str | None:
    """Empty if a run's last `metrics` show that it has learned; None if they cannot tell."""
    if (success := metrics.get("success")) is None:
        return None
    if (taught := metrics.get("teacher_success", 1)) < LEARNED:
        return (
            f"its teacher succeeded in {taught:.0%} of its last episodes, from the true state. "
            "Check the reward, teacher.reward_scale and teacher.horizon, or raise teacher.steps."
        )
    if success < LEARNED:
        return (
            f"{success:.0%} of its last episodes succeeded. Give it more --steps, and check that "
            "the task's things are drawn, and lie in env.workspace."
        )
    return ""


class _Training:
    def __init__(self, envs: Environments, look: Look, steps: Step, settings: GymSettings) -> None:
        self._envs, self._survey, self._settings = envs, steps, settings
        self._features, joints = Features(look, steps), look.joints(steps)
        inputs = self._features(steps, np.zeros((len(joints), envs.actions))).shape[1]
        self._teacher = Teacher(settings, inputs, envs.actions)
        outputs = envs.actions + self._features.offsets(steps).shape[1]
        network = Student(settings.network, body_size(joints.shape[1], envs.actions), outputs)
        units = np.array([joints.mean(0), joints.std(0).clip(_LEAST_SPREAD)])
        self._policy = GymPolicy(
            look.robot, settings.network, settings.env.table, units, envs.bounds, network, {}
        )
        self._pupil = Pupil(settings, self._policy)
        self._cameras = Cameras(look, envs, settings.views, settings.scene, stays=True)
        self._sights = [self._policy.new_sight() for _ in range(envs.copies)]

    def carry_out(self, run: Run) -> Progress:
        settings, play, looks = self._settings, None, False
        if run.arrays:
            self._teacher.restore(part(run.arrays, "teacher"), run.path)
        if begun := part(run.arrays, "pupil"):
            self._pupil.restore(begun, run.path)

        def state() -> dict[str, Array]:
            pupil = self._pupil.state() if looks or begun else {}
            parts = nest(teacher=self._teacher.state(), pupil=pupil, survey=self._survey._asdict())
            return parts | {"bounds": self._envs.bounds}

        for step in run.steps(state, settings.worlds, log_every=32):
            if play is None or looks != (step >= settings.teacher.steps):
                if looks := step >= settings.teacher.steps:
                    self._teacher.stores.clear()  # Its replay would only swell the checkpoints.
                    if "success" in run.metrics:
                        run.metrics["teacher_success"] = run.metrics["success"]
                play = Play(self._envs, settings.teacher.horizon, stops=looks)
            learner = self._pupil if looks else self._teacher
            play.begin(self._imitate(play, step) if looks else self._explore(play, step))
            run.metrics |= learner.learn(step)  # The copies' process has the other core meanwhile.
            play.finish()
            run.metrics |= play.metrics(has_test=bool(settings.env.success))
            run.episodes = self._envs.episodes
        if run.must_export((run.folder / POLICY_FILE).is_file()):
            made = run.provenance() | {"env": self._envs.name, "versions": self._envs.versions}
            replace(self._policy, provenance=made).save(run.folder)
        return run.log()

    def _explore(self, play: Play, step: int) -> Array:
        reward = play.step.reward * self._settings.teacher.reward_scale
        state = self._features(play.step, play.previous)
        return self._teacher.act(Moment(state, reward, play.last, play.step.terminated), step)

    def _imitate(self, play: Play, step: int) -> Array:
        seen = self._cameras.observe(play, self._sights, self._settings.threads)
        advice = self._teacher.advice(self._features(play.step, play.previous))
        lesson = Lesson(*seen, advice, self._features.offsets(play.step), play.last)
        return self._pupil.act(lesson, step)
