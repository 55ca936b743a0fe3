"""Disentanglement as numbers: what a linear map can read from each of the encoder's heads."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import StandardScaler

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_policy.agent import open_bundle
from manivid3d_sim.evaluation.embeddings import HEADS, Embeddings, embed_episodes
from manivid3d_sim.sensors.views import find_views

CAMERAS = 4
FOLDS = 5
_INNER_FOLDS = 3
_PENALTIES = 10.0 ** np.arange(-6, 3)  # for each frame, on features of unit variance
_RESAMPLES = 1000
_BATCH = 10


def probe(
    folder: Path,
    views: str = "orbit",
    episodes: int = 30,
    seed: int = 0,
    on_episodes: Callable[[int], object] = lambda _: None,
) -> dict[str, Any]:
    """Probe a bundle on a seed's evaluation episodes, each seen by `CAMERAS` random cameras."""
    bundle, family, parts = open_bundle(folder), find_views(views), []
    for first in range(0, episodes, _BATCH):
        indices = range(first, min(first + _BATCH, episodes))
        parts.append(
            embed_episodes(
                bundle, seed, indices, lambda r: [family.draw(r) for _ in range(CAMERAS)]
            )
        )
        on_episodes(len(indices))
    seen = Embeddings.joined(parts)
    if (count := len(set(seen.episode))) < FOLDS:
        raise InputError(
            f"the policy in {folder} saw its object in only {count} of {episodes} episodes, and "
            f"a probe needs {FOLDS}; give more --episodes, or other --views"
        )
    return {
        "task": bundle.task,
        "policy": str(folder),
        "views": views,
        "episodes": episodes,
        "seed": seed,
        "cameras": CAMERAS,
        "driver": seen.driver,
        "frames": seen.frames,
        "frames_probed": len(seen.episode),
        "probes": fit_probes(seen),
        "provenance": bundle.provenance,
    }


def fit_probes(seen: Embeddings) -> dict[str, dict[str, dict[str, Any]]]:
    """Scores by head, or `chance`, and then by target."""
    targets = {
        "yaw": np.column_stack([np.cos(seen.yaw), np.sin(seen.yaw)]),
        "object_from_tool": seen.object - seen.tool,
        "object_in_base": seen.object,
    }
    guesses = {head: held_out(seen.heads[head], targets, seen.episode) for head in HEADS}
    # With nothing to read, a ridge predicts its training mean.
    guesses["chance"] = held_out(np.zeros((len(seen.yaw), 1)), targets, seen.episode)
    return {
        head: {name: _score(name, targets[name], guess[name], seen.episode) for name in targets}
        for head, guess in guesses.items()
    }


def held_out(features: Array, targets: dict[str, Array], groups: Array) -> dict[str, Array]:
    """Each row's targets, predicted by ridge regressions fitted and tuned without its group."""
    wanted = np.hstack(list(targets.values()))
    starts = np.cumsum([0, *(target.shape[1] for target in targets.values())])
    guessed = np.empty_like(wanted)

    def predict(train: Array, test: Array, penalties: Array) -> Array:
        """(penalties, test, columns)."""
        scaler = StandardScaler().fit(features[train].astype(float))
        known, new = (scaler.transform(features[rows].astype(float)) for rows in (train, test))
        ridges = (Ridge(len(train) * penalty).fit(known, wanted[train]) for penalty in penalties)
        return np.array([ridge.predict(new) for ridge in ridges])

    for train, test in GroupKFold(FOLDS).split(features, groups=groups):
        errors = sum(
            np.square(predict(train[fit], train[check], _PENALTIES) - wanted[train[check]]).sum(1)
            for fit, check in GroupKFold(_INNER_FOLDS).split(train, groups=groups[train])
        )
        best = np.add.reduceat(errors, starts[:-1], axis=1).argmin(0)
        for i, guess in enumerate(predict(train, test, _PENALTIES[best])):
            guessed[test, starts[i] : starts[i + 1]] = guess[:, starts[i] : starts[i + 1]]
    return dict(zip(targets, np.split(guessed, starts[1:-1], axis=1), strict=True))


def _score(name: str, truth: Array, guess: Array, episodes: Array) -> dict[str, Any]:
    """R² over all axes together, its interval over resampled episodes, and the median error."""
    if name == "yaw":
        turn = np.angle((guess @ (1, 1j)) * np.conj(truth @ (1, 1j)), deg=True)
        error = {"median_degrees": round(float(np.median(np.abs(turn))), 1)}
    else:
        error = {
            "median_mm": round(1e3 * float(np.median(np.linalg.norm(guess - truth, axis=1))), 1)
        }
    if truth.std(0).max() < 1e-6:  # nothing varies, so there is nothing to explain
        return {"r2": None, "r2_ci95": None, **error}
    centred, owner = truth - truth.mean(0), np.unique(episodes, return_inverse=True)[1]
    columns = np.ones(len(truth)), *(np.square(x).sum(1) for x in (guess - truth, centred))
    sums = np.array([np.bincount(owner, column) for column in (*columns, *centred.T)])
    draws = np.random.default_rng(0).integers(sums.shape[1], size=(_RESAMPLES, sums.shape[1]))
    count, missed, squares, *shifts = sums[:, draws].sum(-1)
    spread = np.maximum(squares - np.square(shifts).sum(0) / count, 1e-12)
    interval = np.percentile(1 - missed / spread, [2.5, 97.5]).round(3).tolist()
    r2 = r2_score(truth, guess, multioutput="variance_weighted")
    return {"r2": round(float(r2), 3), "r2_ci95": interval, **error}


def describe(result: dict[str, Any]) -> str:
    """A result of `probe`, for a terminal."""

    def cell(score: dict[str, Any]) -> str:
        error = (
            f"{score['median_mm']} mm" if "median_mm" in score else f"{score['median_degrees']}°"
        )
        return error if score["r2"] is None else f"R² {score['r2']:z.2f}, {error}"

    rows = [["", "camera yaw", "object from the tool", "object in the base frame"]]
    rows += [[head, *map(cell, scores.values())] for head, scores in result["probes"].items()]
    title = "{task}, {views} views: {frames_probed} of {frames} frames; errors are medians"
    lines = ["{:<11}{:<18}{:<22}{}".format(*row) for row in rows]
    return "\n".join([title.format(**result), *lines])
