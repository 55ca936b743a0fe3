"""Pretrains the scene model by novel view synthesis."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from manivid3d_baselines.rl3d import sequences
from manivid3d_baselines.rl3d.scene import SceneModel
from manivid3d_baselines.rl3d.settings import SCENE_FILE, PretrainSettings, SceneSettings
from manivid3d_core.compute import cores, keep_freed_memory
from manivid3d_policy.learning.base import BaseLearner
from manivid3d_sim.sensors.views import find_views
from manivid3d_sim.task import find_task
from manivid3d_sim.training.run import Cancelled, OnProgress, Progress, Run

_LOG_EVERY = 20


class Pretrainer(BaseLearner):
    def __init__(self, settings: PretrainSettings) -> None:
        super().__init__(settings)
        own = {name: getattr(settings, name) for name in SceneSettings.model_fields}
        self.scene = SceneModel(SceneSettings.parse(own)).to(self.device)
        self.optimisers["scene"] = torch.optim.Adam(self.scene.parameters(), fused=True)

    def learn(self, data: Sequence[Any], step: int) -> float:
        settings = self.settings
        self.begin_step(step, settings.learning_rate * min((step + 1) / 100, 1), settings.anneal)
        drawn = sequences.pairs(data, settings.batch_size, settings.interval, self.rng)
        with torch.autocast(self.device.type, torch.bfloat16, settings.bfloat16):
            loss = self.scene.loss(*torch.from_numpy(drawn).to(self.device) / 255)
        self.descend("scene", loss)
        return loss.item()


def pretrain(
    out: Path,
    settings: PretrainSettings,
    resume: bool = False,
    on_progress: OnProgress = lambda _: None,
    cancelled: Cancelled = lambda: False,
) -> Progress:
    """Train, and write the scene model to `out`. A cancelled run leaves a checkpoint instead."""
    settings.check()
    find_views(settings.views)
    for name in settings.tasks:
        find_task(name)
    data: Sequence[Any] = sequences.co3d(settings) if settings.co3d else ()
    keep_freed_memory()
    torch.manual_seed(settings.seed)
    torch.set_num_threads(settings.threads or cores())
    learner = Pretrainer(settings)
    with Run(out, "RL3D's scene model", settings, resume, on_progress, cancelled) as run:
        if run.arrays:
            learner.restore(run.arrays, run.path)
        if not data and run.step < settings.steps:
            data = sequences.simulated(settings, run.rendering)
        for step in run.steps(learner.state, log_every=_LOG_EVERY):
            run.metrics["loss/views"] = learner.learn(data, step)
        if run.must_export((out / SCENE_FILE).exists()):
            learner.scene.save(out, run.provenance())
        return run.log()
