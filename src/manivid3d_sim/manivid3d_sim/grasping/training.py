"""`train pick`: try grasps, fit the model to their outcomes, and try again what it then likes."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import torch
from pydantic import Field
from scipy.optimize import minimize
from scipy.special import logit
from torch.nn.functional import binary_cross_entropy_with_logits

from manivid3d_core.arrays import Array
from manivid3d_core.bundles import Manifest, is_bundle
from manivid3d_core.compute import keep_freed_memory, parallel_map
from manivid3d_core.registry import PICK
from manivid3d_core.settings import RunSettings
from manivid3d_core.weights import find_device, nest, part, weights_of
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_policy.pick.bundle import PickBundle, PickSettings
from manivid3d_policy.pick.model import GraspModel
from manivid3d_sim.grasping.tries import COLUMNS, Tries, joined, on_ray, on_threads, try_best
from manivid3d_sim.training.run import Cancelled, OnProgress, Progress, Run

_ROBOT = "airbot-play"  # that a new bundle carries, until it is given another
_CHOOSERS = 0.15, 0.45  # the shares of the scenes after which a model is fitted to choose the tries
_CALIBRATING = 0.05  # scenes on which the last model is calibrated, for each that it is fitted to
_BATCH = 256


class GraspRunSettings(RunSettings):
    steps: int = Field(20_000, ge=2, le=200_000)
    """Scenes, in each of which twelve grasps are tried."""
    scenes_at_once: int = Field(64, ge=1, le=20_000)
    """Those that are played side by side. On Ray, give each core at least eight."""
    ray: str = ""
    """Try on Ray: `local`, `auto` or the head node's HOST:PORT. Empty: on threads."""
    epochs: int = Field(14, ge=1, le=1000)
    """Passes over the tries, for the final model. The two that choose tries get half as many."""
    checkpoint_seconds: float = Field(120.0, ge=0)
    """The time between checkpoints."""


def train_grasps(
    folder: Path,
    settings: GraspRunSettings,
    resume: bool = False,
    on_progress: OnProgress = lambda _: None,
    cancelled: Cancelled = lambda: False,
) -> Progress:
    """The folder then holds a `pick` bundle."""
    keep_freed_memory()
    find_device(settings.device)
    with ExitStack() as stack:
        play = stack.enter_context(on_ray(settings.ray)) if settings.ray else None
        play, stride = play or on_threads(settings.threads), settings.scenes_at_once
        run = stack.enter_context(Run(folder, PICK, settings, resume, on_progress, cancelled))
        batches, chooser = [part(run.arrays, "tries")], part(run.arrays, "chooser")

        def state() -> dict[str, Array]:
            return nest(tries=joined(batches), chooser=chooser)

        for step in run.steps(state, stride, 2):
            if any(step - stride < share * settings.steps <= step for share in _CHOOSERS):
                chooser = weights_of(fit(joined(batches), settings, -(-settings.epochs // 2)))
            batches.append(play(settings.seed, chooser, range(step, step + stride)))
            run.metrics["success"] = round(float(np.mean(batches[-1].get("held", 0))), 2)
        if run.must_export(_has_model(folder, settings)):
            model, viewnet = (
                fit(joined(batches), settings, settings.epochs),
                PoseEstimator.find(_ROBOT),
            )
            calibrate(model, settings)
            PickBundle(PickSettings(), viewnet, model, run.provenance()).save(folder)
        return run.log()


def fit(tries: Tries, settings: GraspRunSettings, epochs: int) -> GraspModel:
    """By cross-entropy, so that its output is a chance."""
    torch.manual_seed(settings.seed)
    device = find_device(settings.device)
    model = GraspModel().to(device)
    *sights, held = (torch.from_numpy(tries[name]).to(device) for name in COLUMNS)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.08, fused=True)
    updates = epochs * -(-len(held) // _BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 5e-3, max(updates, 10), pct_start=0.15
    )
    for _ in range(epochs):
        for rows in torch.randperm(len(held)).split(_BATCH):
            logits = model(*_mirrored(*(each[rows].float() for each in sights)))
            optimiser.zero_grad()
            binary_cross_entropy_with_logits(logits, held[rows].float()).backward()
            optimiser.step()
            schedule.step()
    return model.cpu()


def calibrate(model: GraspModel, settings: GraspRunSettings) -> None:
    """By Platt's method, on scenes that come after those that it was fitted to."""
    first = settings.steps + settings.scenes_at_once
    scenes = range(first, first + round(_CALIBRATING * settings.steps) + 1)
    tried = np.array(
        parallel_map(partial(try_best, settings.seed, model), scenes, settings.threads)
    )
    chances, held = tried[tried[:, 0] > 0].T
    inputs = np.column_stack([logit(chances.clip(1e-6, 1 - 1e-6)), np.ones(len(held))])

    def loss(line: Array) -> float:
        """A few scenes leave the line near where it changes nothing."""
        return float(
            np.logaddexp(0, (1 - 2 * held) * (inputs @ line)).sum() + np.square(line - (1, 0)).sum()
        )

    model.calibration.copy_(torch.tensor(minimize(loss, (1, 0)).x))


def _mirrored(*sights: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """At random, since a gripper is its own mirror image along either of its first two axes."""
    points, gaps, vectors, numbers = sights
    flips = (torch.rand(len(points), 1, 3) < torch.tensor([0.5, 0.5, 0])).to(points.device)
    gaps = torch.where(flips[..., 0, None, None], gaps.flip(2), gaps)
    gaps = torch.where(flips[..., 1, None, None], gaps.flip(1), gaps)
    return torch.where(flips, -points, points), gaps, torch.where(flips, -vectors, vectors), numbers


def _has_model(folder: Path, settings: GraspRunSettings) -> bool:
    """A run that was extended, and then killed during its last fit, has only an earlier one."""
    made = Manifest.read(folder).provenance["settings"] if is_bundle(folder) else {}
    return bool(made.get("steps") == settings.steps)
