"""A bag through preprocessing, alignment and the policy, offline and as fast as they go.

Live nodes skip frames when they are busy. A bag that holds `aligned` and the commands shows which
ones they took, so the replay takes the same, and must then arrive at the same commands.
"""

from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import Field

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.messages import wire
from manivid3d_core.messages.joint_states import MAX_SKEW
from manivid3d_core.selection import select
from manivid3d_core.settings import Settings
from manivid3d_perception.bags.bag import Bag, Entry
from manivid3d_perception.bags.readings import Disputes
from manivid3d_perception.bags.topics import Topics
from manivid3d_perception.io.aligned import choice_fault, named, scene_of
from manivid3d_perception.io.intake import ColourImages, Intake, IntakeSettings
from manivid3d_perception.io.joints import RobotJoints, check_ranges, plausible, travels
from manivid3d_perception.pipeline import Pipeline
from manivid3d_perception.pose.aligner import AlignSettings
from manivid3d_perception.preprocess import PreprocessSettings
from manivid3d_perception.scene import Scene
from manivid3d_policy.agent import agent_for, open_bundle
from manivid3d_policy.bundle import Bundle
from manivid3d_policy.runner import Runner

SAME = 1e-5
"""Radians or metres within which two commands count as the same."""


class ReplaySettings(Settings):
    preprocess: IntakeSettings = IntakeSettings()
    align: AlignSettings = AlignSettings()
    max_skew: float = Field(MAX_SKEW, gt=0)
    """The most seconds from a frame to its nearest joint state, unless two enclose it in 0.3 s."""
    joint_wait: float = Field(0.1, ge=0)
    """The most seconds that a frame waits for a later joint state, beyond the time between two."""
    max_gap: float = Field(0.5, gt=0)
    """Seconds between frames after which the agent forgets the scene."""


@dataclass(frozen=True)
class Step:
    """What became of one frame. Joint vectors are in the robot's order."""

    stamp: float
    reason: str
    """Why alignment was refused; empty if it was not."""
    confidence: float
    base_from_camera: Array
    command: Array | None
    recorded: Array | None
    """The command that the bag holds for this frame."""


@dataclass
class Outcome:
    joints: list[str]
    frames: int = 0
    steps: list[Step] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    """How many messages were unusable, by cause."""
    missing: int = 0
    """Frames that the live graph aligned, and that the bag lacks or that are now unusable."""
    refusal: str = ""
    """Why the latest goal that was refused could not be followed."""

    def summary(self) -> dict[str, Any]:
        recorded = [step for step in self.steps if step.recorded is not None]
        gaps = [np.abs(s.command - s.recorded).max() for s in recorded if s.command is not None]
        same = len(gaps) == len(recorded) and max(gaps, default=0) <= SAME
        return {
            "frames": self.frames,
            "processed": len(self.steps),
            "aligned": sum(not step.reason for step in self.steps),
            "commands": sum(step.command is not None for step in self.steps),
            "compared": len(recorded),
            "max_difference": float(max(gaps)) if gaps else None,
            "same": bool(same) if recorded else None,
            "missing": self.missing,
            "refusal": self.refusal,
            "dropped": dict(self.dropped.most_common(10)),
        }


def load_bundle(bag: Bag, task: str | None, policy: Path | None) -> tuple[Bundle, ReplaySettings]:
    """The bundle and the settings of the recorded graph, or with `policy`, that bundle's own."""
    noted = {node: bag.notes.get(node, {}) for node in ("preprocess", "align", "policy")}
    was = noted["preprocess"] | noted["policy"]
    named = (task, policy) if task or policy else (was.get("task"), was.get("policy"))
    try:
        bundle = open_bundle(select(*named))
    except InputError as error:
        raise InputError(f"{error}; name the bundle with --task or --policy") from None
    trained = bundle.settings.model_dump(include={"preprocess"})
    settings = ReplaySettings.parse(trained | {"align": bundle.settings.align.for_arm()})
    given = noted["align"] | noted["policy"]
    given |= {f"preprocess.{name}": value for name, value in noted["preprocess"].items()}
    if policy or task:  # only what describes the camera still applies
        theirs = tuple(f"preprocess.{name}" for name in PreprocessSettings.model_fields)
        given = {name: value for name, value in given.items() if not name.startswith(theirs)}
    else:
        given |= {f"align.{name}": value for name, value in noted["align"].items()}
    return bundle, settings.updated(_known(given, settings), str(bag.path))


def _known(parameters: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
    known = {name: parameters[name] for name, _, _ in settings.leaves() if name in parameters}
    return wire.parameters_to_values(known, settings)


class Replay:
    """With `all_frames`, or for a bag without `aligned`, every frame is taken.

    `pick` and `place` name the objects in the first frame, in place of all the recorded goals.
    """

    def __init__(
        self,
        bag: Bag,
        topics: Topics,
        bundle: Bundle,
        settings: ReplaySettings,
        all_frames: bool,
        pick: Sequence[float] = (),
        place: Sequence[float] = (),
    ) -> None:
        if (pose := settings.align.pose) != "viewnet":
            raise InputError(f"align.pose={pose} is an ablation, for `manivid3d eval` only")
        torch.set_num_threads(1)  # as in the nodes, so that sums run in the same order
        self._bag, self._topics, self._settings = bag, topics, settings
        self._robot = bundle.robot
        self._intake = Intake(settings.preprocess)
        self._pipeline = Pipeline(bundle.viewnet, settings.align, settings.preprocess)
        self._pipeline.choose(*named(pick, place))
        self._is_named, self._choice_id = bool(len(pick) or len(place)), ""
        self._inputs: dict[float, tuple[wire.Message, float]] = {}  # a choice, and colour's stamp
        self._colours, self._coloured = ColourImages(), -np.inf
        self._images = (entry for entry in bag.entries() if entry.topic == topics.image)
        self._agent = agent_for(bundle)
        self._runner = Runner(self._agent, settings.max_gap)
        self._history = RobotJoints(self._robot, settings.max_skew)
        self._disputes = Disputes(travels(self._robot))
        self._outcome = Outcome(self._robot.joint_names)
        self._readings: deque[Entry] = deque()
        self._taken: dict[float, wire.Message] = {}  # by stamp, in the live graph's order
        self._commands: dict[float, tuple[bool, Array]] = {}
        self._follows = bool(topics.aligned) and not all_frames
        # Only then did the recorded arm answer these very commands.
        self._moved_arm = self._follows and not bag.notes.get("driver", {}).get("dry_run")
        for entry in bag.entries():
            self._attempt(self._survey, entry)

    @property
    def frames(self) -> int:
        return self._outcome.frames

    def run(self, on_frame: Callable[[], object] = lambda: None) -> Outcome:
        for entry in self._bag.entries():
            if entry.topic == self._topics.info:
                self._attempt(self._on_info, entry)
            elif entry.topic == self._topics.frames:
                self._attempt(self._on_frame, entry)
                on_frame()
        return self._outcome

    def _attempt(self, handle: Callable[[Entry], None], entry: Entry) -> None:
        try:
            handle(entry)
        except (ValueError, ArithmeticError) as error:  # what the nodes drop, too
            self._outcome.dropped[str(error)] += 1

    def _joints(self, message: wire.Message) -> Array:
        return plausible(self._robot, wire.joints_to_vector(message, self._robot.joint_names))

    def _survey(self, entry: Entry) -> None:
        """Gather the small messages, which may be recorded before or after their frame."""
        topics = self._topics
        if entry.topic == topics.frames:
            self._outcome.frames += 1
        elif entry.topic == topics.info and self._intake.info is None:
            self._on_info(entry)
        elif entry.topic in topics.joint_topics:
            if not self._follows:
                self._readings.append(entry)
            state = self._bag.decode(entry)
            check_ranges(self._robot, positions := wire.joint_positions(state, self._robot.drives))
            self._disputes.add(_stamp(state), positions)
        elif entry.topic == topics.aligned:
            if not (frame := self._bag.decode(entry)).joints.name:
                return  # It never met the aligner.
            if self._follows:
                self._taken[_stamp(frame)] = frame
            if hasattr(frame, "choice"):  # Earlier releases recorded neither.
                self._inputs[_stamp(frame)] = (
                    frame.choice,
                    wire.stamp_to_seconds(frame.colour_stamp),
                )
        elif entry.topic == topics.commands and self._follows:
            command = self._bag.decode(entry)
            targets = wire.joints_to_vector(command, self._robot.joint_names)
            self._commands[_stamp(command)] = command.header.frame_id == "start", targets

    def _on_info(self, entry: Entry) -> None:
        self._intake.info = self._bag.decode(entry)

    def _on_frame(self, entry: Entry) -> None:
        message = self._bag.decode(entry)
        stamp = _stamp(message)
        if self._follows and stamp not in self._taken:
            return
        frame = self._intake.frame(message, self._colour_at(stamp))
        if self._intake.colour_fault:
            self._outcome.dropped[self._intake.colour_fault] += 1
        self._disputes.check(stamp)
        live = self._catch_up(stamp) if self._follows else None
        joints = self._joints(live.joints) if live else self._interpolate(entry.time, stamp)
        self._choose_as_recorded(stamp)
        found, scene = self._pipeline.process(frame, joints)
        fault, refused = choice_fault(self._pipeline)
        self._outcome.refusal = fault if refused else self._outcome.refusal
        self._agent.expect(_provisional(live), self._moved_arm)
        command = self._decide(stamp, None if fault else scene, joints)
        recorded = self._commands[stamp][1] if stamp in self._commands else None
        step = Step(
            stamp, found.reason, found.confidence, found.base_from_camera, command, recorded
        )
        self._outcome.steps.append(step)

    def _choose_as_recorded(self, stamp: float) -> None:
        choice = self._inputs.get(stamp, (None,))[0]
        if choice and choice.id != self._choice_id and not self._is_named:
            self._pipeline.choose(*named(choice.pick, choice.place))
            self._choice_id = choice.id

    def _colour_at(self, stamp: float) -> wire.Message:
        """The colour image that the live graph took, or else the nearest. It may come later."""
        if stamp in self._inputs:
            stamp = self._inputs[stamp][1]
        while self._topics.image and self._coloured < stamp and (entry := next(self._images, None)):
            self._colours.add(image := self._bag.decode(entry))
            self._coloured = _stamp(image)
        return self._colours.at(stamp)

    def _interpolate(self, arrived: int, stamp: float) -> Array:
        """From the readings that the align node would have had when that frame's wait was over."""
        self._receive_until(arrived)
        self._receive_until(arrived + 1e9 * (self._history.interval + self._settings.joint_wait))
        return self._history.at(stamp)

    def _receive_until(self, nanoseconds: float) -> None:
        while self._readings and self._readings[0].time <= nanoseconds:
            with suppress(InputError):  # The survey has counted it.
                self._history.receive(self._bag.decode(self._readings.popleft()))

    def _catch_up(self, stamp: float) -> wire.Message:
        """That frame as aligned live. For earlier ones that are lost, the policy gets those."""
        while (earlier := next(iter(self._taken))) != stamp:
            frame = self._taken.pop(earlier)
            self._outcome.missing += 1
            scene = scene_of(frame, self._settings.align.slots)
            self._agent.expect(_provisional(frame), self._moved_arm)
            self._decide(earlier, scene, self._joints(frame.joints))
        return self._taken.pop(stamp)

    def _decide(self, stamp: float, scene: Scene | None, joints: Array) -> Array | None:
        if self._commands:
            if stamp not in self._commands:
                return None
            if self._commands[stamp][0]:
                self._runner.restart()
        targets = self._runner.targets(stamp, scene, joints)
        return None if targets is None else targets.copy()


def _provisional(aligned: wire.Message) -> bool:
    """A bag carries its own message definitions, and those of earlier releases lack the field."""
    return bool(getattr(aligned, "provisional", False))


def _stamp(message: wire.Message) -> float:
    return wire.stamp_to_seconds(message.header.stamp)
