"""A data set's `meta/info.json`: its rate, and the features that each frame has."""

import math
import re
from pathlib import Path, PurePosixPath
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, PositiveInt

from manivid3d_core.errors import InputError, unknown_name
from manivid3d_core.settings import Settings
from manivid3d_core.storage import Format, parse_json, read_bytes

VERSION = "v3.0"
INFO_FILE = "meta/info.json"
DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"

STATE = "observation.state"
ACTION = "action"
DEPTH = "observation.images.depth"
REFERENCE_DEPTH = "observation.images.reference_depth"
COLOUR = "observation.images.colour"
# LeRobot's policies take every feature under `observation` as an input, so these stay outside it.
INTRINSICS = "camera.intrinsics"
DISTORTION = "camera.distortion"
SIZE = "camera.size"

NOTE = Format("lerobot")
"""What we add to the `info` of `STATE`, where LeRobot's editing tools keep it."""

JointUnits = Literal["radians", "degrees", "normalised"]

_FIELD = re.compile(r"\{(video_key|(chunk|file)_index(:0?\dd)?)\}")


class Note(Settings):
    robot: str
    joint_units: JointUnits
    gripper: tuple[float, float] | None
    """What the gripper reads when shut and when open, if it has units of its own."""
    paced: bool
    """Whether each action is our controller's answer to its frame."""


class _Theirs(Settings):
    model_config = ConfigDict(extra="ignore")


class Feature(_Theirs):
    dtype: str
    shape: tuple[PositiveInt, ...] = ()
    names: Any = None
    info: dict[str, Any] | None = None
    video_info: dict[str, Any] | None = None
    """Where early releases of LeRobot kept `info`."""

    @property
    def facts(self) -> dict[str, Any]:
        return (self.video_info or {}) | (self.info or {})

    @property
    def columns(self) -> list[str]:
        """A name for each number, or nothing. Some data sets group the names, as under `motors`."""
        names = self.names
        if isinstance(names, dict):
            is_numbered = all(isinstance(place, int) for place in names.values())
            names = sorted(names, key=names.__getitem__) if is_numbered else list(names.values())
        groups = names if isinstance(names, list) else []
        flat = [name for one in groups for name in (one if isinstance(one, list) else [one])]
        return list(map(str, flat)) if len(flat) == math.prod(self.shape) else []

    @property
    def image_shape(self) -> tuple[int, ...]:
        """The height and the width, if it is an image of one channel; otherwise nothing."""
        shape = self.shape
        if len(shape) == 3:
            return shape[:2] if shape[2] == 1 else shape[1:] if shape[0] == 1 else ()
        return shape if len(shape) == 2 else ()


class Info(_Theirs):
    root: Path
    fps: float = Field(gt=0, le=10_000)
    features: dict[str, Feature]
    total_episodes: int = 0
    video_path: str | None = VIDEO_PATH

    @classmethod
    def read(cls, root: Path) -> Self:
        if not (path := root / INFO_FILE).is_file():
            raise InputError(
                f"{root} is not a folder with a {INFO_FILE}; download a hub's data set first, with "
                "`hf download NAME --repo-type dataset --local-dir FOLDER`"
            )
        content = parse_json(path, read_bytes(path, 16 << 20))
        if not isinstance(content, dict):
            raise InputError(f"{path} does not describe a LeRobot data set")
        if not re.fullmatch(r"v3\.\d+", version := str(content.get("codebase_version"))):
            advice = "; LeRobot's convert_dataset_v21_to_v30 converts it" * version.startswith("v2")
            raise InputError(f"{path} has codebase_version {version:.40}, and v3 is needed{advice}")
        if stored := content.get("storage_format"):
            raise InputError(f"{root} is stored as {stored!s:.40}; only Parquet and MP4 are read")
        return cls.parse(content | {"root": root}, str(path))

    @property
    def note(self) -> Note | None:
        """None for a data set that we did not write."""
        if STATE not in self.features or not (ours := self.features[STATE].facts.get("manivid3d")):
            return None
        path = self.root / INFO_FILE
        return Note.parse(
            NOTE.unstamp(path, dict(ours) if isinstance(ours, dict) else ours), str(path)
        )

    def depth_feature(self, given: str = "") -> str:
        """The name of the given feature, or of the only one that holds depth."""
        features = self.features
        if given and given not in features:
            raise unknown_name("feature", given, features)
        named = [given] if given else [key for key in features if self._claims_depth(key)]
        usable = [key for key in named if features[key].image_shape]
        if DEPTH in usable and self.note:
            return DEPTH
        if len(usable) == 1:
            return usable[0]
        if usable:
            raise InputError(
                f"{self.root} has several depth cameras; with --depth, name one that stands apart "
                f"from the arm: {', '.join(usable)}"
            )
        if named:
            raise InputError(
                f"{named[0]} in {self.root} has the shape {list(features[named[0]].shape)}, and "
                "depth has one channel; metres cannot be recovered from a coloured picture of it"
            )
        cameras = [key for key, one in features.items() if one.dtype in ("image", "video")]
        raise InputError(
            f"{self.root} has no depth, only {', '.join(cameras) or 'numbers':.300}; the learners "
            "that imitate need depth, so record with a depth camera and use_depth=true"
        )

    def video_file(self, key: str, chunk: int, file: int) -> Path:
        """The template and the key are someone else's text, and must not lead out of the folder."""
        template = self.video_path or VIDEO_PATH
        if not set(_FIELD.sub("", template)) & set("{}"):
            path = PurePosixPath(template.format(video_key=key, chunk_index=chunk, file_index=file))
            if not path.is_absolute() and ".." not in path.parts:
                return self.root / path
        raise InputError(f"{self.root}: video_path {template!r:.100} names no file in the data set")

    def _claims_depth(self, key: str) -> bool:
        feature = self.features[key]
        is_marked = feature.facts.get("is_depth_map") or feature.facts.get("video.is_depth_map")
        is_named = "depth" in key.lower() and math.prod(feature.shape) > 16  # not its 4×4 pose
        return bool(is_marked or is_named)
