"""`train pick`: try grasps, fit the model to their outcomes, and try again what it then likes."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from pydantic import Field
from torch.nn.functional import binary_cross_entropy_with_logits

from manivid3d_core.arrays import Array
from manivid3d_core.compute import keep_freed_memory, parallel_map
from manivid3d_core.settings import RunSettings
from manivid3d_core.weights import find_device, load_weights, nest, part, weights_of
from manivid3d_policy.pick.model import FILE_NAME, GRASP_MODEL, GraspModel, Sights
from manivid3d_sim.batch import Purpose, episode_rng
from manivid3d_sim.grasping.scenes import draw_scene
from manivid3d_sim.training.run import Cancelled, OnProgress, Progress, Run

_SCENES = 16  # that are played between two looks at the clock
_TRIES = 8  # in each scene
_PROPOSALS = 40, 250  # in each scene, without a model to choose among them and with one
_BATCH = 256
_COLUMNS = (*Sights._fields, "held")


class GraspRunSettings(RunSettings):
    steps: int = Field(8000, ge=2 * _SCENES, le=200_000)
    """Scenes, in each of which eight grasps are tried."""
    random_share: float = Field(0.4, gt=0, le=1)
    """The share of the scenes that come before a first model, which then chooses most tries."""
    epochs: int = Field(16, ge=1, le=1000)
    """Passes over the tries, for the final model. The first gets half as many."""
    checkpoint_seconds: float = Field(120.0, ge=0)
    """The time between checkpoints."""


def train_grasps(
    folder: Path,
    settings: GraspRunSettings,
    resume: bool = False,
    on_progress: OnProgress = lambda _: None,
    cancelled: Cancelled = lambda: False,
) -> Progress:
    """The folder then holds the model."""
    keep_freed_memory()
    find_device(settings.device)
    with Run(folder, "pick", settings, resume, on_progress, cancelled) as run:
        batches = [part(run.arrays, "tries")] if run.arrays else []
        chooser = None
        if weights := part(run.arrays, "chooser"):
            load_weights(chooser := GraspModel(), weights, run.path)

        def state() -> dict[str, Array]:
            return nest(tries=_joined(batches), chooser=weights_of(chooser) if chooser else {})

        for step in run.steps(state, _SCENES):
            if chooser is None and step >= settings.random_share * settings.steps:
                chooser = fit(_joined(batches), settings, -(-settings.epochs // 2))
            play = partial(_try, settings.seed, chooser)
            played = parallel_map(play, range(step, step + _SCENES), settings.threads)
            batches.append(_joined(played))
            run.metrics["success"] = round(float(batches[-1]["held"].mean()), 2)
        if run.must_export(_has_model(folder, settings)):
            fit(_joined(batches), settings, settings.epochs).save(folder, run.provenance())
        return run.log()


def fit(tries: dict[str, Array], settings: GraspRunSettings, epochs: int) -> GraspModel:
    """By cross-entropy, so that its output is a chance."""
    torch.manual_seed(settings.seed)
    device = find_device(settings.device)
    model = GraspModel().to(device)
    points, vectors, numbers, held = (torch.from_numpy(tries[name]).to(device) for name in _COLUMNS)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    updates = epochs * -(-len(held) // _BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 6e-3, max(updates, 10), pct_start=0.15
    )
    for _ in range(epochs):
        for rows in torch.randperm(len(held)).split(_BATCH):
            # A gripper is its own mirror image, along either of its first two axes.
            signs = torch.ones(len(rows), 1, 3)
            signs[..., :2] = torch.randint(2, (len(rows), 1, 2)) * 2 - 1
            mirrored = (each[rows].float() * signs.to(device) for each in (points, vectors))
            logits = model(*mirrored, numbers[rows].float())
            optimiser.zero_grad()
            binary_cross_entropy_with_logits(logits, held[rows].float()).backward()
            optimiser.step()
            schedule.step()
    return model.cpu()


def _has_model(folder: Path, settings: GraspRunSettings) -> bool:
    """A run that was extended, and then killed during its last fit, has only an earlier one."""
    if not (path := folder / FILE_NAME).exists():
        return False
    return bool(GRASP_MODEL.read_content(path)["provenance"]["settings"]["steps"] == settings.steps)


def _try(seed: int, chooser: GraspModel | None, index: int) -> dict[str, Array]:
    """One scene's tries. A `chooser` picks its best, and others as often as it likes them."""
    rng = episode_rng(Purpose.TRAINING, seed, index)
    scene = draw_scene(rng, _PROPOSALS[chooser is not None])
    if not len(scene.grasps.openings):
        return {}
    sights = Sights.of(scene.target, scene.gripper, scene.grasps)
    chosen = np.arange(len(scene.grasps.openings))
    if chooser is not None:
        chances = chooser.chances(sights)
        keys = np.log(chances + 1e-3) + rng.gumbel(size=len(chances))
        keys[chances.argsort()[-_TRIES // 2 :]] = np.inf
        chosen = np.argsort(-keys, kind="stable")
    chosen = chosen[:_TRIES]
    held = np.array(list(map(scene.trial.holds, *scene.grasps.take(chosen))))
    columns = (*(each[chosen] for each in sights), held)
    return {name: each.astype(np.float16) for name, each in zip(_COLUMNS, columns, strict=True)}


def _joined(batches: list[dict[str, Array]]) -> dict[str, Array]:
    full = [batch for batch in batches if batch]
    return {name: np.concatenate([batch[name] for batch in full]) for name in _COLUMNS if full}
