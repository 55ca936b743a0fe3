"""A ROS 2 bag as episodes to export, with its images as the camera gave them."""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from manivid3d.lerobot.info import COLOUR, DEPTH
from manivid3d.lerobot.source import ExportSettings, Source, padded
from manivid3d.lerobot.writer import Column, Take
from manivid3d.recording.importing import noted_intake
from manivid3d.recording.pictures import Pictures
from manivid3d.recording.survey import Shot, Survey
from manivid3d_core.arrays import Array
from manivid3d_core.bundles import Manifest
from manivid3d_core.errors import InputError
from manivid3d_core.messages import wire
from manivid3d_core.selection import select
from manivid3d_description.load.robot_files import load_robot
from manivid3d_perception.bags.bag import CLOUD, Bag, Entry
from manivid3d_perception.bags.topics import Topics, find_topics
from manivid3d_sim.demonstrations import to_counts

_MAX_GAP = 0.5  # seconds of silence that end an episode
_MAX_DEPTH = 15.0  # metres within which a frame must show something, with no policy to say
_OVERTAKEN = 32  # messages that are kept, for stamps that were recorded out of order


class BagSource(Source):
    def __init__(self, path: Path, given: Topics, settings: ExportSettings) -> None:
        self._bag = bag = Bag(path)
        topics = find_topics(bag, given)
        self._topics = topics if settings.colour else topics._replace(image="")
        if bag.topics[topics.frames] == CLOUD:
            raise InputError(
                f"{topics.frames} in {path} holds clouds, and LeRobot stores depth images; name "
                "those with --frames-topic"
            )
        if settings.with_reference:
            raise InputError(f"{path} has one camera, so leave out --with-reference")
        robot = settings.robot or str(_recorded_bundle(bag, settings))
        super().__init__(path, load_robot(robot), settings)
        self._task = settings.instruction or Manifest.read(_recorded_bundle(bag, settings)).task
        chosen = settings.model_dump(
            include={"depth_scale", "rectified", "allow_repeats"}, exclude_none=True
        )
        self._intake = noted_intake(bag, {"max_depth": _MAX_DEPTH}, chosen)
        pictures = Pictures(bag, topics, self._intake)
        self._survey = survey = Survey(bag, topics, pictures, self.robot, _MAX_GAP, lambda: None)
        if len(pictures.cameras) > 1:
            raise InputError(f"the camera info in {path} changes; split the bag there")
        self._camera = next(iter(pictures.cameras.values()))
        self.shape = self._camera.height, self._camera.width
        self.fps = settings.fps or survey.rate()
        self._commanded = len(survey.commands.stamps) > 0 and not settings.from_motion
        self.paced = self._commanded and survey.paced(1 / self.fps)
        self.actions_from = "commands" if self._commanded else "motion"
        self._shots = list(survey.shots(1 / self.fps, self._commanded, "--fps"))
        self.notes += [f"dropped {count}: {why}" for why, count in survey.dropped.most_common(10)]
        self.notes += ["the file was cut short; all that it holds was read"] * bag.cut_short
        if not self._shots:
            causes = "".join(f"; {note}" for note in self.notes[:2])
            raise InputError(f"{path} has no two usable frames in a row{causes}")

    def takes(self, shape: tuple[int, int], paced: bool) -> Iterator[Take]:
        bag, topics, survey = self._bag, self._topics, self._survey
        depths, colours = _Reel(bag, topics.frames), _Reel(bag, topics.image)
        colour_stamps = colours.stamps() if topics.image else np.empty(0)
        repeated = 0

        def images(shot: Shot) -> Iterator[dict[str, Array]]:
            for stamp, number in zip(shot.stamps, shot.numbers.tolist(), strict=True):
                metres = wire.image_to_depth(depths.at(number), self._intake.depth_scale)
                frame = {DEPTH: padded(to_counts(metres), shape)}
                if topics.image:
                    nearest = int((gaps := np.abs(colour_stamps - stamp)).argmin())
                    if gaps[nearest] > _MAX_GAP:
                        raise InputError(
                            f"{topics.image} in {self.path} has no image within {_MAX_GAP:g} s of "
                            f"the depth at {stamp - survey.readings.stamps[0]:.1f} s; --no-colour "
                            "exports the rest"
                        )
                    frame[COLOUR] = wire.image_to_colour(colours.at(nearest))
                yield frame

        for shot in self._shots:
            # LeRobot's frames are evenly spaced, so the one before a lost frame stands in for it.
            ticks = np.maximum(np.rint(np.diff(shot.stamps) * self.fps), 1).astype(int)
            even = Shot(*(np.repeat(part, [*ticks, 1]) for part in shot))
            repeated += len(even.stamps) - len(shot.stamps)
            joints = survey.readings.at(even.stamps)
            if self._commanded:
                targets = survey.commands.joints[survey.commands.latest(even.stamps)]
            else:
                targets = survey.readings.at(
                    np.minimum(even.stamps + 1 / self.fps, even.stamps[-1])
                )
            columns = self._columns(joints, targets, self._camera, paced)
            columns["camera.stamp"] = Column((even.stamps - even.stamps[0])[:, None])
            yield Take(self._task, columns, images(even))
        self.notes += [f"repeated {repeated} frames in place of lost ones"] * bool(repeated)


class _Reel:
    """One topic's messages by their number. Rising numbers take one pass over the bag."""

    def __init__(self, bag: Bag, topic: str) -> None:
        self._bag, self._topic = bag, topic
        self._recent: deque[Entry] = deque(maxlen=_OVERTAKEN)
        self._rest, self._passed = self._entries(), 0

    def stamps(self) -> Array:
        headers = (self._bag.decode(entry).header for entry in self._entries())
        return np.array([wire.stamp_to_seconds(header.stamp) for header in headers])

    def at(self, number: int) -> wire.Message:
        if number < self._passed - len(self._recent):
            self._rest, self._passed = self._entries(), 0
            self._recent.clear()
        for entry in islice(self._rest, max(number + 1 - self._passed, 0)):
            self._recent.append(entry)
            self._passed += 1
        if number >= self._passed:
            raise InputError(f"{self._bag.path} changed while it was being read")
        return self._bag.decode(self._recent[number - self._passed])

    def _entries(self) -> Iterator[Entry]:
        return (entry for entry in self._bag.entries() if entry.topic == self._topic)


def _recorded_bundle(bag: Bag, settings: ExportSettings) -> Path:
    """The bundle that our graph ran, which says what robot and task a recording shows."""
    noted = bag.notes.get("preprocess", {}) | bag.notes.get("policy", {})
    lacking = ["--robot"] * (not settings.robot) + ["--instruction"] * (not settings.instruction)
    advice = f"give {' and '.join(lacking)}"
    if not (noted.get("task") or noted.get("policy")):
        raise InputError(f"{bag.path} does not say which arm does what; {advice}")
    try:
        return select(noted.get("task"), noted.get("policy"))
    except InputError as error:
        raise InputError(f"{error}; {advice}") from None
