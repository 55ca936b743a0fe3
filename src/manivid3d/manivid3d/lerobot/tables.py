"""A data set's Parquet files: each episode's numbers, and where its images are."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from manivid3d.lerobot.info import Info
from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError

MAX_FRAMES = 2_000_000
"""In one data set, whose joints are all in memory together."""
MAX_WIDTH = 256
"""The most numbers in a frame's state or action."""

_BATCH = 8  # images that are in memory together


class Rows(NamedTuple):
    """One episode."""

    number: int
    file: Path
    first: int
    """The place of its first row in that file."""
    stamps: Array
    """(N,) seconds from its start."""
    values: dict[str, Array]
    """(N, width) for each feature that was asked for."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns a library's complaint about a file into ours."""
    try:
        yield
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, TypeError, KeyError) as error:
        raise InputError(
            f"cannot read {path}: {error!s:.200}; was its recording finished, and its download?"
        ) from None


def read_episodes(info: Info, keys: Sequence[str]) -> list[Rows]:
    """All that the folder holds, in order. LeRobot finds its data files by the same pattern."""
    widths = {key: math.prod(info.features[key].shape) for key in keys}
    for key in (key for key in keys if widths[key] > MAX_WIDTH):
        raise InputError(f"{key} has {widths[key]:,} numbers, and the limit is {MAX_WIDTH}")
    episodes: dict[int, Rows] = {}
    frames = 0
    for path in sorted(info.root.glob("data/*/*.parquet")):
        with reading(path), parquet.ParquetFile(path) as file:
            if (frames := frames + file.metadata.num_rows) > MAX_FRAMES:
                raise InputError(f"{info.root} has over {MAX_FRAMES:,} frames; split it")
            table = _columns(path, file, ["episode_index", "timestamp", *keys])
            numbers = numbers_of(table["episode_index"], 1)[:, 0].astype(int)
            stamps = numbers_of(table["timestamp"], 1)[:, 0].astype(float)
            values = {key: numbers_of(table[key], widths[key]).astype(float) for key in keys}
        for run in np.split(np.arange(len(numbers)), np.flatnonzero(np.diff(numbers)) + 1):
            if not len(run):
                continue
            if (number := int(numbers[run[0]])) in episodes:
                raise InputError(f"episode {number} comes a second time in {path}")
            own = {key: column[run] for key, column in values.items()}
            episodes[number] = Rows(number, path, int(run[0]), stamps[run], own)
    if not episodes:
        raise InputError(f"{info.root} has no frames in data/*/*.parquet")
    return [episodes[number] for number in sorted(episodes)]


def read_cells(rows: Rows, key: str, chosen: Array) -> Iterator[Any]:
    """For each of an episode's `chosen` rising rows, an Arrow array that holds that one value."""
    wanted = rows.first + chosen
    with reading(rows.file), parquet.ParquetFile(rows.file) as file:
        _require(rows.file, file, [key])
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        starts = np.cumsum([0, *sizes])
        for group in np.unique(starts.searchsorted(wanted, "right") - 1).tolist():
            start = int(starts[group])
            for batch in file.iter_batches(_BATCH, [group], [key], use_threads=False):
                for row in wanted[(wanted >= start) & (wanted < start + len(batch))].tolist():
                    yield batch.column(key).slice(row - start, 1)
                if (start := start + len(batch)) > wanted[-1]:
                    break


def read_clips(info: Info, key: str) -> dict[int, tuple[Path, float]]:
    """For each episode, the video file of a feature, and the second at which it begins there."""
    names = [f"videos/{key}/{name}" for name in ("chunk_index", "file_index", "from_timestamp")]
    clips = {}
    for path in sorted(info.root.glob("meta/episodes/*/*.parquet")):
        with reading(path), parquet.ParquetFile(path) as file:
            if file.metadata.num_rows > MAX_FRAMES:
                raise InputError(f"{path} lists over {MAX_FRAMES:,} episodes")
            for row in _columns(path, file, ["episode_index", *names]).to_pylist():
                chunk, index, start = (row[name] for name in names)
                video = info.video_file(key, int(chunk), int(index))
                clips[int(row["episode_index"])] = video, float(start)
    return clips


def numbers_of(column: Any, width: int) -> Array:
    """(rows, width) of an Arrow column of numbers, or of lists nested to any depth."""
    flat = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    flat = getattr(flat, "storage", flat)
    while pa.types.is_nested(flat.type) and not pa.types.is_struct(flat.type):
        flat = flat.flatten()
    if not (pa.types.is_integer(flat.type) or pa.types.is_floating(flat.type)):
        raise ValueError(f"it has {flat.type} where numbers belong")
    if len(flat) != len(column) * width:
        raise ValueError(f"a feature lacks the {width} numbers that meta/info.json gives it")
    return np.asarray(flat.to_numpy(zero_copy_only=False)).reshape(len(column), width)


def _columns(path: Path, file: Any, names: Sequence[str]) -> Any:
    _require(path, file, names)
    return file.read(names, use_threads=False)


def _require(path: Path, file: Any, names: Sequence[str]) -> None:
    if absent := [name for name in names if name not in file.schema_arrow.names]:
        raise InputError(f"{path} has no column {absent[0]}")
