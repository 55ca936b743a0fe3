"""Episodes of an expert or a real arm, as a folder with one self-contained file for each."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from importlib import metadata
from pathlib import Path
from typing import Any, Self

import numpy as np

from manivid3d_core.arrays import Array, checked
from manivid3d_core.errors import InputError
from manivid3d_core.migrations import add_missing
from manivid3d_core.provenance import command_line, commit
from manivid3d_core.settings import Settings
from manivid3d_core.storage import Format
from manivid3d_description.layout import Layout
from manivid3d_motion.actions import ControlSettings
from manivid3d_sim.batch import Camera, Purpose
from manivid3d_sim.evaluation.experts import BATCH, ExpertSettings, Rollout, play, tally
from manivid3d_sim.evaluation.protocol import Episode
from manivid3d_sim.task import Task


def _from_1(source: dict[str, Any]) -> None:
    """The episode was played without a clearance, and its actions repeat it only without one."""
    add_missing(source, {"control.guard.clearance": 0.0, "layout.scale": None})
    add_missing(source, {"layout.others": {}, "control.headings": []})


DEMONSTRATION = Format("demonstration", [_from_1])
DEPTH_SCALE = 0.001
"""Metres to a count of stored depth."""

_PATIENCE = 5  # attempts for each episode that is asked for


class Source(Settings):
    """What made an episode. With its actions, that is enough to play a simulated one again."""

    task: str
    robot: str
    joint_names: list[str]
    layout: Layout
    control: ControlSettings
    views: str | None = None
    scene: str | None = None
    backend: str | None = None
    seed: int | None = None
    """Like the three before it, None for an episode that was imported from a recording."""
    episode: int
    """Its index among that seed's training episodes, or among those imported with it."""
    provenance: dict[str, Any]


@dataclass(frozen=True)
class Demonstration:
    """T actions: action t was chosen at observation t, earned reward t, and led to t + 1.

    One that was imported from a recording has `Camera.RANDOM` alone, and no poses or rewards.
    """

    source: Source
    depth: Array
    """(T + 1, cameras, H, W) uint16 counts of `DEPTH_SCALE`, 0 for none, indexed by `Camera`."""
    intrinsics: Array
    """(3, 3), of every camera."""
    base_from_camera: Array | None
    """(T + 1, cameras, 4, 4): the true poses."""
    joints: Array
    """(T + 1, joints)."""
    actions: Array
    """(T, size), in the terms of `source.control`."""
    rewards: Array | None
    """(T,)."""

    def observation(self, step: int, camera: int = Camera.RANDOM) -> dict[str, Array]:
        """As an agent takes it."""
        depth = self.depth[step, camera] * np.float32(DEPTH_SCALE)
        return {"depth": depth, "intrinsics": self.intrinsics, "joints": self.joints[step]}

    def write(self, path: Path) -> None:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        known = {name: array for name, array in arrays.items() if array is not None}
        DEMONSTRATION.write_tensors(path, known, self.source.model_dump(mode="json"))

    @classmethod
    def read(cls, path: Path) -> Self:
        arrays, content = DEMONSTRATION.read_tensors(path)
        source = Source.parse(content, str(path))

        def take(name: str, dtype: type, *shape: int | None) -> Array:
            if name not in arrays or arrays[name].dtype != dtype:
                raise InputError(f"{path} lacks {name} as {np.dtype(dtype)}")
            return checked(f"{path}: {name}", arrays[name], shape, dtype)

        actions = take("actions", np.float32, None, None)
        steps, simulated = len(actions), source.seed is not None
        cameras = len(Camera) if simulated else 1
        return cls(
            source,
            take("depth", np.uint16, steps + 1, cameras, None, None),
            take("intrinsics", np.float64, 3, 3),
            take("base_from_camera", np.float64, steps + 1, cameras, 4, 4) if simulated else None,
            take("joints", np.float64, steps + 1, len(source.joint_names)),
            actions,
            take("rewards", np.float32, steps) if simulated else None,
        )


def read_demonstrations(folder: Path) -> Iterator[Demonstration]:
    """A folder's episodes in order, each read only when it is asked for."""
    if (folder / "meta" / "info.json").is_file():
        raise InputError(f"{folder} is a LeRobot data set; `manivid3d import-lerobot` converts it")
    if not (paths := sorted(folder.glob("episode-*.safetensors"))):
        raise InputError(
            f"{folder} holds no demonstrations; `manivid3d expert --out` records them, and "
            "`manivid3d import-demos` takes them from a bag"
        )
    return map(Demonstration.read, paths)


def episode_path(folder: Path, episode: int) -> Path:
    return folder / f"episode-{episode:06}.safetensors"


def require_distinct(paths: Iterable[Path]) -> None:
    """A source that is named twice, however it is spelt, would count twice."""
    for path, times in Counter(path.resolve() for path in paths).items():
        if times > 1:
            raise InputError(f"{path} is given twice")


def require_empty(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.glob("[!.]*"))):
        raise InputError(f"{out} is not an empty folder; choose another, so that nothing is lost")


def shared_source(task: Task, control: ControlSettings) -> dict[str, Any]:
    """The part of `Source` that all episodes of one command have in common."""
    made_by = {"command": command_line(), "commit": commit()}
    return {
        "task": task.name,
        "robot": task.robot_model.name,
        "joint_names": task.robot_model.joint_names,
        "layout": task.layout,
        "control": control,
        "provenance": made_by | {"release": metadata.version("manivid3d")},
    }


def to_counts(depth: Array) -> Array:
    """Metres as they are stored. What is missing or too far becomes 0."""
    counts = np.rint(depth / DEPTH_SCALE)
    return np.where((counts > 0) & (counts < 2**16), counts, 0).astype(np.uint16)


def record(
    task: Task,
    control: ControlSettings,
    settings: ExpertSettings,
    out: Path,
    on_episodes: Callable[[int], object] = lambda _: None,
) -> dict[str, Any]:
    """Write `settings.episodes` successes from training seeds, or fewer if nearly all fail.

    The result counts every attempt.
    """
    if settings.driver != "expert":
        raise InputError(f"only the expert can be recorded, not the {settings.driver} driver")
    require_empty(out)
    shared = shared_source(task, control) | settings.model_dump(exclude={"driver", "episodes"})
    attempts = range(_PATIENCE * settings.episodes)
    outcomes: list[Episode] = []
    missing = settings.episodes
    while indices := attempts[len(outcomes) :][: min(missing, BATCH)]:
        for rollout in play(task, control, settings, Purpose.TRAINING, indices):
            outcomes.append(outcome := rollout.outcome)
            if outcome.success:
                source = Source.parse({**shared, "episode": outcome.index})
                _filmed(rollout, source).write(episode_path(out, outcome.index))
                missing -= 1
                on_episodes(1)
    return tally(task, settings, outcomes) | {"out": str(out)}


def _filmed(rollout: Rollout, source: Source) -> Demonstration:
    """Images are drawn afterwards, so failures cost none, and only one episode's are in memory."""
    stage, instants = rollout.stage, rollout.instants
    depth = np.empty((len(instants), len(Camera), *stage.sensor.shape), np.uint16)
    for step, instant in enumerate(instants):
        for camera, pose in enumerate(instant.base_from_camera):
            depth[step, camera] = to_counts(stage.capture(instant.solids, pose, rollout.rng))
    return Demonstration(
        source,
        depth,
        np.asarray(stage.sensor.intrinsics, np.float64),
        np.array([instant.base_from_camera for instant in instants], np.float64),
        np.array([instant.joints for instant in instants], np.float64),
        np.array(rollout.actions, np.float32),
        np.array(rollout.rewards, np.float32),
    )
