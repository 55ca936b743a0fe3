"""Bags of a real arm to demonstrations. All are surveyed before the first file is written."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from manivid3d.recording.episodes import Episode, fitted_episode
from manivid3d.recording.motion import Motion
from manivid3d.recording.pictures import Lens, Pictures
from manivid3d.recording.survey import Survey
from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.settings import Settings
from manivid3d_perception.bags.bag import CLOUD, Bag
from manivid3d_perception.bags.topics import Topics, find_topics
from manivid3d_perception.io.intake import IntakeSettings
from manivid3d_policy.settings import TrainSettings
from manivid3d_sim.demonstrations import (
    Demonstration,
    Source,
    episode_path,
    require_distinct,
    require_empty,
    shared_source,
)
from manivid3d_sim.task import Task

_CAMERA = {"depth_scale", "rectified", "allow_repeats"}


class ImportSettings(Settings):
    from_motion: bool = False
    keep_unfit: bool = False
    max_gap: float = Field(0.5, gt=0)
    lead: float | None = Field(None, ge=0, le=1)
    depth_scale: float | None = None
    rectified: bool | None = None
    allow_repeats: bool | None = None
    """Like the two before it, None for what our recorder noted, or else the node's default."""


def noted_intake(bag: Bag, defaults: Mapping[str, Any], given: Mapping[str, Any]) -> IntakeSettings:
    """With what our recorder noted of the camera, where the user has not `given` otherwise."""
    noted = {k: v for k, v in bag.notes.get("preprocess", {}).items() if k in _CAMERA}
    return IntakeSettings.parse({**defaults, **noted, **given}, "options")


class _Recording:
    """One bag's episodes. Their images stay on disk until `filmed` asks for them."""

    def __init__(
        self,
        path: Path,
        given: Topics,
        task: Task,
        training: TrainSettings,
        settings: ImportSettings,
        on_frame: Callable[[], object],
    ) -> None:
        self._bag = bag = Bag(path)
        self._topics = topics = find_topics(bag, given)
        if bag.topics[topics.frames] == CLOUD:
            raise InputError(
                f"{topics.frames} in {path} holds clouds, and demonstrations store depth images; "
                "record the camera's depth image and camera_info, or name them with --frames-topic"
            )
        if topics.commands in topics.joint_topics:
            raise InputError(f"{topics.commands} cannot be both the readings and the commands")
        camera = settings.model_dump(include=_CAMERA, exclude_none=True)
        self._intake = noted_intake(bag, training.preprocess.model_dump(), camera)
        robot = task.robot_model
        if training.control.joints:
            raise InputError("only tool increments can be imported; leave control.joints empty")
        motion = Motion(robot, training.control, settings.lead)
        pictures = Pictures(bag, topics, self._intake)
        survey = Survey(bag, topics, pictures, robot, settings.max_gap, on_frame)
        commanded = len(survey.commands.stamps) > 0 and not settings.from_motion
        shots = list(survey.shots(motion.period, commanded))
        if not shots:
            causes = "".join(f"; dropped: {cause}" for cause, _ in survey.dropped.most_common(2))
            raise InputError(f"{path} has no two usable frames in a row{causes}")
        tracks = survey.readings, survey.commands if commanded else None
        paced = commanded and survey.paced(motion.period)
        self.episodes = [
            fitted_episode(motion, shot, *tracks, paced, survey.pixels, settings.keep_unfit)
            for shot in shots
        ]
        self.about = {
            "bag": str(path),
            "topics": topics._asdict(),
            "frames": survey.frames,
            "actions_from": "commands" if commanded else "motion",
            "dropped": dict(survey.dropped.most_common(10)),
            "cut_short": bag.cut_short,
            "episodes": [episode.about for episode in self.episodes],
        }

    def filmed(self, on_frame: Callable[[], object]) -> Iterator[tuple[Episode, Lens, Array]]:
        """Each episode that is kept, with its (T + 1, 1, H, W) images, as soon as it has them."""
        kept = [episode for episode in self.episodes if not episode.about["left_out"]]
        places = {
            number: (index, step)
            for index, episode in enumerate(kept)
            for step, number in enumerate(episode.shot.numbers.tolist())
        }
        missing = Counter(index for index, _ in places.values())
        # The survey has judged these frames, among their real neighbours.
        pictures = Pictures(self._bag, self._topics, self._intake.updated({"allow_repeats": True}))
        frames = (entry for entry in pictures.entries() if entry.topic == self._topics.frames)
        films: dict[int, tuple[Lens, Array]] = {}
        for number, entry in zip(range(max(places, default=-1) + 1), frames, strict=False):
            if number not in places:
                continue
            index, step = places[number]
            if index not in films:
                lens = pictures.lens()
                films[index] = lens, np.empty((missing[index], 1, *lens.shape), np.uint16)
            films[index][1][step, 0] = pictures.counts(entry, films[index][0])
            on_frame()
            missing[index] -= 1
            if not missing[index]:
                yield kept[index], *films.pop(index)
        if missing.total():
            raise InputError(f"{self._bag.path} changed while it was being read")


def import_demonstrations(
    task: Task,
    training: TrainSettings,
    bags: Sequence[Path],
    topics: Topics,
    settings: ImportSettings,
    out: Path,
    on_frame: Callable[[], object] = lambda: None,
) -> dict[str, Any]:
    """Write the episodes that fit into a new or empty folder. The result lists the others too."""
    require_empty(out)
    require_distinct(bags)
    recordings = [_Recording(path, topics, task, training, settings, on_frame) for path in bags]
    shared, count, steps = shared_source(task, training.control), 0, 0
    for recording in recordings:
        origin = {key: recording.about[key] for key in ("bag", "topics", "actions_from")}
        for episode, lens, depth in recording.filmed(on_frame):
            where = {"stamp": float(episode.shot.stamps[0]), "misfits": episode.about["misfits"]}
            provenance = shared["provenance"] | origin | where
            source = Source.parse(shared | {"episode": count, "provenance": provenance})
            path, joints, actions = episode_path(out, count), episode.joints, episode.actions
            Demonstration(source, depth, lens.intrinsics, None, joints, actions, None).write(path)
            episode.about["file"], count, steps = path.name, count + 1, steps + len(actions)
            del depth  # before the next one is filled
    return {
        "task": task.name,
        "out": str(out),
        "episodes": count,
        "steps": steps,
        "left_out": sum(len(recording.episodes) for recording in recordings) - count,
        "bags": [recording.about for recording in recordings],
    }
