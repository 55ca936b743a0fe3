"""Multi-view sequences of still scenes: CO3D's videos, or the simulator's."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from manivid3d_baselines.images.collector import FramingCamera
from manivid3d_baselines.rl3d.settings import PretrainSettings
from manivid3d_core.arrays import Array
from manivid3d_core.compute import parallel_map
from manivid3d_core.errors import InputError
from manivid3d_sim.batch import BatchSim, Purpose, episode_rng
from manivid3d_sim.task import find_task

_WORLDS = 16
_STEPS_APART = 4  # from one scene of an episode to the next
_SCENES = 6  # of each episode


class Video:
    """Image files, each read when it is asked for."""

    def __init__(self, paths: Sequence[Path], size: int) -> None:
        self._paths, self._size = paths, size

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> Array:
        return read_picture(self._paths[index], self._size)


def read_picture(path: Path, size: int) -> Array:
    """(3, size, size) uint8 RGB of the largest square in its middle."""
    try:
        with Image.open(path) as image:
            image.draft("RGB", (2 * size, 2 * size))  # a JPEG then decodes far fewer pixels
            upright = ImageOps.exif_transpose(image).convert("RGB")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read {path} as a picture: {error}") from None
    square = ImageOps.fit(upright, (size, size), Image.Resampling.BILINEAR)
    return np.array(square).transpose(2, 0, 1)


def co3d(settings: PretrainSettings) -> list[Video]:
    """The videos in `CATEGORY/SEQUENCE/images/frame*.jpg` that have two frames or more."""
    root = Path(settings.co3d)
    names = sorted({folder.parts[-3] for folder in root.glob("*/*/images")})
    chosen = np.random.default_rng(settings.seed).permutation(len(names))[: settings.categories]
    folders = [each for i in sorted(chosen) for each in sorted((root / names[i]).glob("*/images"))]
    frames = [sorted(folder.glob("frame*.jpg"), key=_in_order) for folder in folders]
    if not (videos := [Video(paths, settings.image.size) for paths in frames if len(paths) > 1]):
        raise InputError(f"{root} holds no CATEGORY/SEQUENCE/images with two or more frame*.jpg")
    return videos


def simulated(settings: PretrainSettings, keep_going: Callable[[float], bool]) -> list[Array]:
    """(frames, 3, S, S) uint8 sequences along level arcs. `keep_going` is told the share done."""
    yaws = settings.stride * (np.arange(settings.frames) - (settings.frames - 1) / 2)
    found: list[Array] = []
    for camera in _scenes(settings):

        def render(world: int, camera: FramingCamera = camera) -> Array:
            return np.stack([camera.frame(world, camera.circled(world, yaw)) for yaw in yaws])

        wanted = min(settings.sequences - len(found), _WORLDS)
        found += parallel_map(render, range(wanted), settings.threads)
        if not keep_going(len(found) / settings.sequences) or len(found) == settings.sequences:
            break
    return found


def pairs(sequences: Sequence[Any], rows: int, interval: int, rng: np.random.Generator) -> Array:
    """(2, rows, 3, S, S): sources, and other frames of their sequences at most `interval` away."""
    drawn = []
    for index in rng.integers(len(sequences), size=rows).tolist():
        source = int(rng.integers(length := len(sequences[index])))
        target = int(rng.integers(max(source - interval, 0), min(source + interval, length - 1)))
        drawn += [(index, source), (index, target + (target >= source))]
    frames = parallel_map(lambda place: sequences[place[0]][place[1]], drawn)
    return np.stack([frames[::2], frames[1::2]])


def advance(sim: BatchSim, rng: np.random.Generator) -> None:
    """One step of the task's expert or, without one, of random actions."""
    shape = sim.worlds, sim.control.size
    sim.step(sim.expert_actions() if sim.task.has_expert else rng.uniform(-1, 1, shape))


def _scenes(settings: PretrainSettings) -> Iterator[FramingCamera]:
    """A camera whose worlds show new scenes, in new colours, each time."""
    sims = [
        BatchSim(find_task(name), _WORLDS, settings.views, threads=settings.threads)
        for name in settings.tasks
    ]
    for batch in count():
        sim, worlds = sims[batch % len(sims)], range(_WORLDS)
        camera = FramingCamera(sim, settings.image)
        rngs = [episode_rng(Purpose.TRAINING, settings.seed, batch * _WORLDS + i) for i in worlds]
        sim.reset(worlds, rngs)
        for _ in range(_SCENES):
            camera.reset(worlds, rngs)
            yield camera
            for _ in range(_STEPS_APART):
                advance(sim, rngs[0])


def _in_order(path: Path) -> tuple[int, str]:
    """By number, with leading zeros or without."""
    return len(path.name), path.name
