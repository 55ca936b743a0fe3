"""A LeRobot data set to demonstrations. The folder gets all of them, or none."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from manivid3d.lerobot.depth import Depth
from manivid3d.lerobot.info import ACTION, DISTORTION, INTRINSICS, SIZE, STATE, Info
from manivid3d.lerobot.staging import staged
from manivid3d.lerobot.tables import Rows, read_episodes
from manivid3d.lerobot.units import Units, UnitSettings
from manivid3d.recording.episodes import Episode, fitted_episode
from manivid3d.recording.motion import Motion, Track
from manivid3d.recording.pictures import Lens
from manivid3d.recording.survey import Shot, nearest_to_ticks
from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError
from manivid3d_core.settings import listed
from manivid3d_description.grips import Grips
from manivid3d_description.model import Robot
from manivid3d_perception.camera import Camera
from manivid3d_perception.frames import check_size
from manivid3d_perception.io.camera_health import GARBAGE, CameraHealth
from manivid3d_perception.readers.camera import CameraFile
from manivid3d_policy.settings import TrainSettings
from manivid3d_sim.demonstrations import Demonstration, Source, episode_path, shared_source
from manivid3d_sim.task import Task

_FOLLOWS = 0.3  # radians by which an arm's worst joint may usually trail its target
_SPREAD = 0.5  # the least ratio of the spread of the targets to that of the readings
_SQUEEZE = 2.0  # the opening, where 1 is an end, that a command may ask for
_JITTER = 0.01  # the covariance of openings that noise can give
_LONGEST_GAP = 1.0  # seconds between two frames, at the lowest control.rate


class ImportSettings(UnitSettings):
    depth: str
    joints: Annotated[tuple[str, ...], BeforeValidator(listed)] = ()
    camera_info: Path | None = None
    rectified: bool = False
    depth_scale: float | None = Field(None, gt=0, le=1)
    from_motion: bool = False
    keep_unfit: bool = False
    lead: float | None = Field(None, ge=0, le=1)


class _Joints:
    """Every episode's readings and targets, in the robot's order and units."""

    def __init__(self, info: Info, robot: Robot, settings: ImportSettings) -> None:
        if STATE not in info.features:
            raise InputError(f"{info.root} has no {STATE}, and the arm is found by its joints")
        wanted = settings.joints or robot.joint_names
        if len(wanted) != len(robot.joint_names):
            raise InputError(f"--joints needs an entry for each of {', '.join(robot.joint_names)}")
        if (note := info.note) and note.robot != robot.name:
            raise InputError(f"{info.root} is of {note.robot}, not {robot.name}; give --robot")
        state = info.features[STATE]
        if (columns := _places(info, STATE, wanted)) is None:
            theirs = ", ".join(state.columns) or f"{math.prod(state.shape)} unnamed numbers"
            raise InputError(
                f"{STATE} holds {theirs:.400}, and {robot.name} has "
                f"{', '.join(robot.joint_names)}; give the arm's file as --robot, or as --joints "
                "the data set's name or column (from 0) for each of these"
            )
        self._columns = {STATE: columns}
        if ACTION in info.features and not settings.from_motion:
            # Columns that are given by number are the same joints only in a feature just like it.
            action = info.features[ACTION]
            alike = (action.shape, action.columns) == (state.shape, state.columns)
            names = [state.columns[place] for place in columns] if state.columns else []
            if not (targets := columns if alike else _places(info, ACTION, names)):
                raise InputError(
                    f"{ACTION} in {info.root} does not name the joints of {STATE}; --from-motion "
                    "derives the actions from the readings"
                )
            self._columns[ACTION] = targets
        self.keys = list(self._columns)
        self._info, self._robot, self._settings = info, robot, settings

    def check(self, episodes: Sequence[Rows]) -> str:
        """Settle the units on these episodes, and return their name."""
        values = {
            key: np.concatenate([rows.values[key][:, places] for rows in episodes])
            for key, places in self._columns.items()
        }
        settings = self._with_units(values[STATE])
        self._units = Units(self._robot, settings)
        self._units.check(values[STATE])
        if ACTION in values and not _follows(
            Grips(self._robot), *(self._units.to_robot(values[key]) for key in (STATE, ACTION))
        ):
            raise InputError(
                f"the robot does not follow {ACTION} in {self._info.root}, so that holds no target "
                f"positions in the units of {STATE}; --from-motion derives the actions from the "
                "readings"
            )
        return str(settings.joint_units)

    def track(self, rows: Rows, key: str) -> Track | None:
        if key not in self._columns:
            return None
        return Track(rows.stamps, self._units.to_robot(rows.values[key][:, self._columns[key]]))

    def _with_units(self, values: Array) -> UnitSettings:
        given, note = self._settings, self._info.note
        if note and given.joint_units not in (None, note.joint_units):
            raise InputError(f"{self._info.root} says that its joints are in {note.joint_units}")
        if note:
            gripper = given.gripper or note.gripper
            return given.model_copy(update={"joint_units": note.joint_units, "gripper": gripper})
        if given.joint_units is None:
            raise InputError(
                f"{self._info.root} does not record its joints' units, and they run from "
                f"{values.min():.4g} to {values.max():.4g}; give --joint-units radians, degrees "
                "(LeRobot's use_degrees=true) or normalised (use_degrees=false, within ±100)"
            )
        return given


def _follows(grips: Grips, readings: Array, targets: Array) -> bool:
    """Whether (N, joints) targets are positions, rather than speeds, steps or other units."""
    arm = ~grips.mask
    near = np.median(np.abs(targets - readings)[:, arm], axis=0).max() <= _FOLLOWS
    moves = targets[:, arm].std(0).sum() >= _SPREAD * readings[:, arm].std(0).sum()
    # Fingers stop at what they hold, so they need only lie within reach, and move the same way.
    opened, told = grips.openings(readings), grips.openings(targets)
    agreement = ((opened - opened.mean(0)) * (told - told.mean(0))).mean(0)
    grip = np.abs(told).max() <= _SQUEEZE and agreement.min() >= -_JITTER
    return bool(near and moves and grip)


def _places(info: Info, key: str, wanted: Sequence[str]) -> list[int] | None:
    """The column of each name or number, or None if one is missing or ambiguous."""
    feature = info.features[key]
    # LeRobot calls a joint `elbow.pos`, and its early releases `main_elbow`.
    plain = [name.removesuffix(".pos").removeprefix("main_") for name in feature.columns]
    numbers = list(map(str, range(math.prod(feature.shape))))
    places = []
    for name in wanted:
        names = next((one for one in (feature.columns, plain, numbers) if name in one), [])
        if names.count(name) != 1:
            return None
        places.append(names.index(name))
    return places


class _Cameras:
    """The camera of each episode, from the user's file or from the data set's own features."""

    def __init__(self, info: Info, settings: ImportSettings) -> None:
        height, width = self._shape = info.features[settings.depth].image_shape
        check_size(height * width)
        self._given, counts_scale = None, None
        self.keys = [key for key in (INTRINSICS, DISTORTION, SIZE) if key in info.features]
        if settings.camera_info:
            file = CameraFile(settings.camera_info, (width, height))
            self._given, self.keys = file.camera(settings.rectified), []
            self._given.check_image(np.empty(self._shape, bool))
            counts_scale = None if settings.depth_scale or info.note else file.depth_scale()
        elif not info.note or INTRINSICS not in self.keys:
            raise InputError(
                f"{info.root} does not record the intrinsics of {settings.depth}; give them as "
                f"--camera-info FILE, for its {width}x{height} images"
            )
        self.depth = Depth(info, settings.depth, settings.depth_scale, counts_scale)

    def of(self, rows: Rows) -> Camera:
        if self._given:
            return self._given
        try:
            fx, fy, cx, cy = rows.values[INTRINSICS][0]
            width, height = rows.values[SIZE][0] if SIZE in self.keys else self._shape[::-1]
        except ValueError:
            raise InputError(f"{INTRINSICS} must hold 4 numbers, and {SIZE} 2") from None
        lens = rows.values[DISTORTION][0].tolist() if DISTORTION in self.keys else []
        matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        return Camera(int(width), int(height), matrix, tuple(lens), "rational_polynomial")


def import_data_set(
    task: Task,
    training: TrainSettings,
    info: Info,
    settings: ImportSettings,
    out: Path,
    on_frame: Callable[[], object] = lambda: None,
) -> dict[str, Any]:
    """Write the episodes that fit into a new or empty folder. The result lists the others too."""
    robot, control = task.robot_model, training.control
    if control.joints:
        raise InputError("only tool increments can be imported; leave control.joints empty")
    if control.rate > 1.1 * info.fps:
        raise InputError(
            f"{info.root} has {info.fps:g} frames a second, and actions come at {control.rate:g}; "
            "lower control.rate"
        )
    joints, cameras = _Joints(info, robot, settings), _Cameras(info, settings)
    episodes = read_episodes(info, [*joints.keys, *cameras.keys])
    flaws = {rows.number: _flaw(rows) for rows in episodes}
    if not (sound := [rows for rows in episodes if not flaws[rows.number]]):
        raise InputError(f"no episode of {info.root} is usable: {flaws[episodes[0].number]}")
    result: dict[str, Any] = {"data_set": str(info.root), "depth": settings.depth}
    result["joint_units"] = joints.check(sound)
    result["actions_from"] = "commands" if ACTION in joints.keys else "motion"
    motion, shared = Motion(robot, control, settings.lead), shared_source(task, control)
    paced = bool(info.note and info.note.paced and info.fps == control.rate)
    details, count, steps = [], 0, 0
    with staged(out) as folder:
        for rows in episodes:
            about: dict[str, Any] = {
                "file": None,
                "left_out": flaws[rows.number],
                "steps": 0,
                "misfits": {},
            }
            if not about["left_out"]:
                camera, chosen = cameras.of(rows), nearest_to_ticks(rows.stamps, motion.period)
                readings, commands = joints.track(rows, STATE), joints.track(rows, ACTION)
                assert readings is not None
                episode = fitted_episode(
                    motion,
                    Shot(rows.stamps[chosen], chosen),
                    readings,
                    commands,
                    paced,
                    math.prod(Lens.of(camera).shape),
                    settings.keep_unfit,
                )
                about = episode.about
                film = _filmed(episode, rows, camera, cameras.depth, training, on_frame)
                if film is not None:
                    where = {"index": rows.number, "misfits": about["misfits"]}
                    provenance = shared["provenance"] | result | where
                    source = Source.parse(shared | {"episode": count, "provenance": provenance})
                    lens, path = Lens.of(camera).intrinsics, episode_path(folder, count)
                    moves = episode.joints, episode.actions
                    Demonstration(source, film, lens, None, *moves, None).write(path)
                    about["file"], count, steps = path.name, count + 1, steps + len(moves[1])
            details.append({"index": rows.number} | about)
    return result | {
        "depth_scale": cameras.depth.scale,
        "task": task.name,
        "out": str(out),
        "episodes": count,
        "steps": steps,
        "left_out": len(details) - count,
        "missing": max(info.total_episodes - len(details), 0),
        "details": details,
    }


def _flaw(rows: Rows) -> str:
    """Why an episode cannot be used at all, if it cannot."""
    for key, values in ({"timestamp": rows.stamps} | rows.values).items():
        if not np.isfinite(values).all():
            return f"its {key} holds NaN or infinity"
    if len(rows.stamps) < 2:
        return "it has one frame"
    if not ((gaps := np.diff(rows.stamps)) > 0).all() or gaps.max() > _LONGEST_GAP:
        return f"its timestamps do not rise, or do so by over {_LONGEST_GAP:g} s at once"
    for key in {INTRINSICS, DISTORTION, SIZE} & set(rows.values):
        if np.ptp(rows.values[key], axis=0).any():
            return f"its {key} changes"
    return ""


def _filmed(
    episode: Episode,
    rows: Rows,
    camera: Camera,
    depth: Depth,
    training: TrainSettings,
    on_frame: Callable[[], object],
) -> Array | None:
    """(T + 1, 1, H, W) counts, or None for an episode that is left out, before or for them."""
    if episode.about["left_out"]:
        return None
    lens, health = Lens.of(camera), CameraHealth(training.preprocess.max_depth)
    film, faults = np.empty((len(episode.joints), 1, *lens.shape), np.uint16), []
    for step, image in enumerate(depth.images(rows, episode.shot.numbers)):
        cloud = camera.deproject(image[: camera.height, : camera.width])
        film[step, 0] = lens.counts(cloud)
        on_frame()
        try:
            health.sample(cloud, in_scan_order=True)
        except InputError as error:
            faults.append(str(error).removeprefix(f"{GARBAGE}: "))
    if 2 * len(faults) <= len(film):  # Training skips the frames that the agent would refuse.
        return film
    episode.about["left_out"] = f"{faults[0]} (--depth-scale is {depth.scale:g})"
    return None
