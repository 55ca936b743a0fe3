"""Writes the files of a data set, one episode at a time.

Depth goes into the Parquet files as 16-bit PNG, because LeRobot's depth video has only 12 bits.
"""

import io
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
import pyarrow as pa
from PIL import Image
from pyarrow import parquet

from manivid3d.lerobot import stats
from manivid3d.lerobot.info import DATA_PATH, INFO_FILE, VERSION, VIDEO_PATH
from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError

_CHUNK = 1000  # files in a folder
_FILE_MIB = 100  # after which the next episode begins another data file
_GROUP_BYTES = 64 << 20  # of images that wait in memory; a shorter episode is one row group
_IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
_SIDES = ["height", "width", "channels"]
# LeRobot reads single frames, so it wants a key frame at every second one.
_H264 = {"g": "2", "crf": "20", "preset": "veryfast"}
# LeRobot finds a task's text in the index of the table, as pandas restores it.
_TASKS = {
    "index_columns": ["task"],
    "column_indexes": [],
    "columns": [
        {
            "name": name,
            "field_name": name,
            "pandas_type": theirs,
            "numpy_type": kind,
            "metadata": None,
        }
        for name, theirs, kind in [("task_index", "int64", "int64"), ("task", "unicode", "object")]
    ],
}


class Column(NamedTuple):
    values: Array
    """(N, width), with a row for each frame."""
    names: list[str] | None = None
    info: dict[str, Any] | None = None


@dataclass(frozen=True)
class Take:
    """An episode to write. Every episode of a data set has the same features."""

    task: str
    columns: dict[str, Column]
    images: Iterable[Mapping[str, Array]]
    """For each frame, by feature: (H, W) uint16 millimetres, or (H, W, 3) uint8 RGB."""


class Writer:
    """Call `add` for each episode and then `finish`, and `close` in any case."""

    def __init__(self, root: Path, fps: float, robot: str, on_frame: Callable[[], object]) -> None:
        self._root, self._robot, self._on_frame = root, robot, on_frame
        self._fps = int(fps) if fps == int(fps) else fps
        self.features: dict[str, dict[str, Any]] = {}
        self.episodes: list[dict[str, Any]] = []
        self.frames = 0
        self._tasks: dict[str, int] = {}
        self._numbers: dict[str, list[Array]] = defaultdict(list)
        self._histograms: dict[str, Any] = defaultdict(int)
        self._data: Any = None
        self._files = 0

    def add(self, take: Take) -> None:
        columns, number = self._with_indices(take), len(self.episodes)
        length = len(columns["index"].values)
        if self._data and Path(self._data.where).stat().st_size >= _FILE_MIB << 20:
            self.close()
        self._files += not self._data
        row: dict[str, Any] = {"episode_index": number, "tasks": [take.task], "length": length}
        row |= _place("data", self._files - 1)
        row |= {"dataset_from_index": self.frames, "dataset_to_index": self.frames + length}
        found = {key: stats.of_rows(column.values) for key, column in columns.items()}
        for key, counts in self._write_frames(take, columns, number).items():
            self._histograms[key] += counts
            found[key] = stats.of_images(counts, length)
            if self.features[key]["dtype"] == "video":
                row |= _place(f"videos/{key}", number)
                row[f"videos/{key}/from_timestamp"] = 0.0
                row[f"videos/{key}/to_timestamp"] = length / self._fps
        for key, column in columns.items():
            self._numbers[key].append(column.values)
        row |= {f"stats/{key}/{name}": one for key in found for name, one in found[key].items()}
        self.episodes.append(row | _place("meta/episodes", 0))
        self.frames += length

    def finish(self) -> None:
        self.close()
        tasks = pa.table({"task_index": list(self._tasks.values()), "task": list(self._tasks)})
        tasks = tasks.replace_schema_metadata({"pandas": json.dumps(_TASKS)})
        parquet.write_table(tasks, self._new("meta/tasks.parquet"))
        episodes = self._new("meta/episodes/chunk-000/file-000.parquet")
        parquet.write_table(pa.Table.from_pylist(self.episodes), episodes)
        whole = {key: stats.of_rows(np.vstack(parts)) for key, parts in self._numbers.items()}
        whole |= {key: stats.of_images(one, self.frames) for key, one in self._histograms.items()}
        has_video = any(feature["dtype"] == "video" for feature in self.features.values())
        info = {
            "codebase_version": VERSION,
            "robot_type": self._robot,
            "fps": self._fps,
            "total_episodes": len(self.episodes),
            "total_frames": self.frames,
            "total_tasks": len(self._tasks),
            "chunks_size": _CHUNK,
            "data_files_size_in_mb": _FILE_MIB,
            "video_files_size_in_mb": 2 * _FILE_MIB,
            "splits": {"train": f"0:{len(self.episodes)}"},
            "data_path": DATA_PATH,
            "video_path": VIDEO_PATH if has_video else None,
            "features": self.features,
        }
        for name, content in (("meta/stats.json", whole), (INFO_FILE, info)):
            self._new(name).write_text(json.dumps(content, indent=4) + "\n", encoding="utf-8")

    def close(self) -> None:
        if self._data:
            self._data, data = None, self._data
            data.close()

    def _with_indices(self, take: Take) -> dict[str, Column]:
        """Its columns as they are stored, and those that LeRobot adds to every data set."""
        columns = {k: c._replace(values=c.values.astype("f4")) for k, c in take.columns.items()}
        frames = np.arange(len(next(iter(columns.values())).values), dtype=np.int64)[:, None]
        task = self._tasks.setdefault(take.task, len(self._tasks))
        columns |= {
            "timestamp": Column((frames / self._fps).astype("f4")),
            "frame_index": Column(frames),
            "episode_index": Column(np.full_like(frames, len(self.episodes))),
            "index": Column(self.frames + frames),
            "task_index": Column(np.full_like(frames, task)),
        }
        for key, (values, names, info) in columns.items():
            feature = {"dtype": values.dtype.name, "shape": [values.shape[1]], "names": names}
            self._declare(key, feature | ({"info": info} if info else {}))
        return columns

    def _write_frames(self, take: Take, columns: dict[str, Column], number: int) -> dict[str, Any]:
        """Returns the sum of each camera's histograms."""
        counts: dict[str, Any] = defaultdict(int)
        waiting: dict[str, list[bytes]] = defaultdict(list)
        videos: dict[str, Any] = {}
        first, size, length = 0, 0, len(columns["index"].values)
        with ExitStack() as stack:
            for end, images in enumerate(take.images, 1):
                for key, image in images.items():
                    self._declare(key, _image_feature(image, self._fps))
                    counts[key] += stats.histogram(image)
                    if image.ndim == 2:
                        waiting[key].append(_png(image))
                        size += len(waiting[key][-1])
                        continue
                    if key not in videos:
                        chunk, file = divmod(number, _CHUNK)
                        name = VIDEO_PATH.format(video_key=key, chunk_index=chunk, file_index=file)
                        videos[key] = _video(stack, self._new(name), image.shape, self._fps)
                    videos[key](av.VideoFrame.from_ndarray(image, "rgb24"))
                self._on_frame()
                if end == length or size >= _GROUP_BYTES:
                    self._write_rows({k: c.values[first:end] for k, c in columns.items()}, waiting)
                    first, size, waiting = end, 0, defaultdict(list)
            for encode in videos.values():
                encode(None)
        if {*columns, *counts} != set(self.features):
            raise _unlike(min({*columns, *counts} ^ set(self.features)))
        return counts

    def _write_rows(self, numbers: dict[str, Array], images: dict[str, list[bytes]]) -> None:
        arrays = {key: pa.array([{"bytes": png} for png in images[key]], _IMAGE) for key in images}
        for key, values in numbers.items():
            flat, width = pa.array(values.ravel()), values.shape[1]
            arrays[key] = flat if width == 1 else pa.FixedSizeListArray.from_arrays(flat, width)
        # Hugging Face's `datasets` and its viewer decode only the columns that are marked so.
        marks = {"info": {"features": {key: {"_type": "Image"} for key in images}}}
        table = pa.table(arrays, metadata={"huggingface": json.dumps(marks)})
        if not self._data:
            chunk, file = divmod(self._files - 1, _CHUNK)
            path = self._new(DATA_PATH.format(chunk_index=chunk, file_index=file))
            self._data = parquet.ParquetWriter(path, table.schema)
        if not table.schema.equals(self._data.schema):
            raise _unlike(min({*table.schema.names} ^ {*self._data.schema.names}))
        self._data.write_table(table, row_group_size=len(table))

    def _declare(self, key: str, feature: dict[str, Any]) -> None:
        if self.features.get(key, None if self.episodes else feature) != feature:
            raise _unlike(key)
        self.features[key] = feature

    def _new(self, name: str) -> Path:
        (path := self._root / name).parent.mkdir(parents=True, exist_ok=True)
        return path


def _unlike(key: str) -> InputError:
    return InputError(f"the episodes differ in {key}, so export them as separate data sets")


def _place(kind: str, file: int) -> dict[str, int]:
    return {f"{kind}/chunk_index": file // _CHUNK, f"{kind}/file_index": file % _CHUNK}


def _image_feature(image: Array, fps: float) -> dict[str, Any]:
    height, width = image.shape[:2]
    if image.ndim == 2:
        info: dict[str, Any] = {"is_depth_map": True, "depth_unit": "mm"}
        return {"dtype": "image", "shape": [height, width, 1], "names": _SIDES, "info": info}
    video: dict[str, Any] = {"height": height, "width": width, "channels": 3, "fps": fps}
    video |= {"codec": "h264", "pix_fmt": _pixel_format(image.shape)}
    info = {f"video.{name}": value for name, value in video.items()}
    info |= {"is_depth_map": False, "has_audio": False}
    return {"dtype": "video", "shape": [height, width, 3], "names": _SIDES, "info": info}


def _pixel_format(shape: tuple[int, ...]) -> str:
    """Halved colour planes, which every player takes, need even sides."""
    return "yuv444p" if shape[0] % 2 or shape[1] % 2 else "yuv420p"


def _png(counts: Array) -> bytes:
    Image.fromarray(counts).save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


def _video(stack: ExitStack, path: Path, shape: tuple[int, ...], fps: float) -> Callable[..., None]:
    """A function that takes each frame, and at last None."""
    container = stack.enter_context(av.open(str(path.absolute()), "w", format="mp4"))
    stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1000), _H264)
    stream.height, stream.width, stream.pix_fmt = *shape[:2], _pixel_format(shape)

    def encode(frame: Any) -> None:
        container.mux(stream.encode(frame))

    return encode
