"""Collects what grasps look like and whether they held, on threads or on a Ray cluster."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch

from manivid3d_core.arrays import Array
from manivid3d_core.compute import parallel_map
from manivid3d_policy.pick.grasps import nudged, propose
from manivid3d_policy.pick.model import GraspModel, Sights
from manivid3d_policy.pick.search import Search
from manivid3d_sim.batch import Purpose, episode_rng
from manivid3d_sim.grasping.scenes import draw_scene

COLUMNS = (*Sights._fields, "held")

_EACH = 4  # tries of each of three kinds, in a scene
_PROPOSALS = 60, 400  # in a scene, without a model to choose among them and with one
_SHARE = 8  # scenes in one of Ray's tasks

Tries = dict[str, Array]
"""By `COLUMNS`, as float16; or empty."""
Play = Callable[[int, dict[str, Array], range], Tries]
"""Takes the seed, the weights of a model that chooses the tries if any does, and the scenes."""


def on_threads(threads: int) -> Play:
    return partial(_play, threads=threads)


@contextmanager
def on_ray(address: str) -> Iterator[Play]:
    """Each scene has its own seed, so the tries are those that threads would make."""
    from manivid3d_sim.sweep.cluster import RETRIES, check_address, gathered, session

    if address != "local":
        check_address(address)
    with session(None if address == "local" else address) as ray:
        task = ray.remote(num_cpus=1, max_retries=RETRIES)(_work)

        def play(seed: int, chooser: dict[str, Array], scenes: range) -> Tries:
            weights, firsts = ray.put(chooser), range(0, len(scenes), _SHARE)
            answers = [task.remote(seed, weights, scenes[k : k + _SHARE]) for k in firsts]
            return joined(gathered(ray, answers))

        yield play


def joined(batches: list[Tries]) -> Tries:
    full = [batch for batch in batches if batch]
    return {name: np.concatenate([batch[name] for batch in full]) for name in COLUMNS if full}


def try_best(seed: int, model: GraspModel, index: int) -> tuple[float, bool]:
    """The network's chance for the best grasp that a full search finds, and whether that held."""
    _, trial, gripper, target, clearance = draw_scene(
        rng := episode_rng(Purpose.TRAINING, seed, index)
    )
    if target is None:
        return 0.0, False
    grasps, chances = Search(target, gripper, model.chances, clearance, rng).best()
    return float(chances.sum()), any(map(trial.holds, *grasps))


def _work(seed: int, chooser: dict[str, Array], scenes: range) -> Tries:
    torch.set_num_threads(1)
    return _play(seed, chooser, scenes, 1)


def _play(seed: int, chooser: dict[str, Array], scenes: range, threads: int) -> Tries:
    model = GraspModel() if chooser else None
    if model:
        model.load_state_dict({name: torch.tensor(each) for name, each in chooser.items()})
    return joined(parallel_map(partial(_try, seed, model), scenes, threads))


def _try(seed: int, chooser: GraspModel | None, index: int) -> Tries:
    """With a `chooser`: its best, some that it likes, and near misses of the best."""
    rng = episode_rng(Purpose.TRAINING, seed, index)
    _, trial, gripper, target, clearance = draw_scene(rng)
    if target is None:
        return {}
    if chooser is None:
        grasps = propose(target, gripper, _PROPOSALS[0], clearance, rng).take(slice(2 * _EACH))
    else:
        search = Search(target, gripper, chooser.chances, clearance, rng)
        proposed, chances = search.proposed(_PROPOSALS[1])
        liked = np.argsort(-np.log(chances + 0.02) - rng.gumbel(size=len(chances)))[:_EACH]
        best, _ = search.refined(proposed.take(slice(_EACH)), chances[:_EACH])
        grasps = best.joined(proposed.take(liked))
    if not len(grasps.openings):
        return {}
    floor = target.table + clearance
    grasps = grasps.joined(nudged(grasps.take(slice(_EACH)), gripper, floor, 1.5, rng))
    columns = *Sights.of(target, gripper, grasps), np.array(list(map(trial.holds, *grasps)))
    return {name: each.astype(np.float16) for name, each in zip(COLUMNS, columns, strict=True)}
