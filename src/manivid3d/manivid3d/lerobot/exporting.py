"""Demonstrations or recordings to a LeRobot data set. The folder gets all of it, or nothing."""

from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from manivid3d.lerobot.from_bags import BagSource
from manivid3d.lerobot.from_demonstrations import DemonstrationSource
from manivid3d.lerobot.source import ExportSettings, Source
from manivid3d.lerobot.staging import staged
from manivid3d.lerobot.writer import Writer
from manivid3d_core.errors import InputError
from manivid3d_perception.bags.topics import Topics
from manivid3d_sim.demonstrations import require_distinct, require_empty


def export_data_set(
    paths: Sequence[Path],
    topics: Topics,
    settings: ExportSettings,
    out: Path,
    on_frame: Callable[[], object] = lambda: None,
) -> dict[str, Any]:
    require_empty(out)
    require_distinct(paths)
    shown = [path for path in paths if any(path.glob("episode-*.safetensors"))]
    if shown and len(shown) < len(paths):
        raise InputError("demonstrations and bags have other features, so export them apart")
    sources: list[Source] = [
        DemonstrationSource(path, settings) if shown else BagSource(path, topics, settings)
        for path in paths
    ]
    first = sources[0]
    for source in sources:
        if (source.robot.name, source.fps) != (first.robot.name, first.fps):
            raise InputError(
                f"{source.path} has {source.robot.name} at {source.fps:g} frames a second, and "
                f"{first.path} has {first.robot.name} at {first.fps:g}; a data set has one of each"
                + ", which --fps sets"
                * (not shown)
            )
    shape = max(source.shape[0] for source in sources), max(source.shape[1] for source in sources)
    paced, listed = all(source.paced for source in sources), []
    with (
        staged(out) as folder,
        closing(Writer(folder, first.fps, first.robot.name, on_frame)) as writer,
    ):
        for source in sources:
            before = len(writer.episodes)
            for take in source.takes(shape, paced):
                writer.add(take)
            about = {"source": str(source.path), "episodes": len(writer.episodes) - before}
            listed.append(about | {"actions_from": source.actions_from, "notes": source.notes})
        writer.finish()
    return {
        "out": str(out),
        "robot": first.robot.name,
        "fps": first.fps,
        "episodes": len(writer.episodes),
        "frames": writer.frames,
        "features": list(writer.features),
        "sources": listed,
    }
