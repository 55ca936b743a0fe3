"""Learning curves (Fig. 5), from the TensorBoard files of each run."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from tensorboard.compat.proto.event_pb2 import Event, SessionLog

from manivid3d.report.charts import Line
from manivid3d.report.runs import Row
from manivid3d_core.arrays import Array
from manivid3d_core.storage import read_bytes

SUCCESS = "success"
_POINTS = 150


def read_curves(folder: Path) -> dict[str, Array]:
    """(N, 2) steps and values, by tag. Steps that a resumed run repeated count once."""
    curves: dict[str, dict[int, float]] = {}
    for path in sorted((folder / "tensorboard").glob("*tfevents*")):
        for event in _events(read_bytes(path, 256 << 20)):
            if event.session_log.status == SessionLog.START:
                for tag, curve in curves.items():
                    curves[tag] = {step: v for step, v in curve.items() if step < event.step}
            for value in event.summary.value:
                curves.setdefault(value.tag, {})[event.step] = value.simple_value
    return {tag: np.array(sorted(curve.items())) for tag, curve in curves.items() if curve}


def _events(data: bytes) -> Iterator[Event]:
    """The events, up to where a crash cut the file. TensorBoard's own reader is much slower."""
    start = 12  # a length and its checksum come before each record, and a checksum after it
    while start <= len(data):
        end = start + struct.unpack_from("<Q", data, start - 12)[0]
        if end + 4 > len(data):
            return
        try:
            yield Event.FromString(data[start:end])
        except DecodeError:
            return
        start = end + 16


def curve_of(row: Row) -> tuple[str, Line] | None:
    """A tag, with its mean and range over seeds: success, or the loss of a learner with none."""
    runs = [curves for run in row.runs if run.folder and (curves := read_curves(run.folder))]
    tags = [tag for curves in runs for tag in curves]
    tag = SUCCESS if SUCCESS in tags else next((t for t in tags if t.startswith("loss")), None)
    if tag is None:
        return None
    seeds = [_meaningful(curves, tag) for curves in runs if tag in curves]
    first, last = max(curve[0, 0] for curve in seeds), min(curve[-1, 0] for curve in seeds)
    steps = np.linspace(first, last, _POINTS if last > first else 1)
    values = np.array([np.interp(steps, *curve.T) for curve in seeds]) * (
        100 if tag == SUCCESS else 1
    )
    return tag, Line(row.name, steps, values.mean(0), values.min(0), values.max(0))


def _meaningful(curves: dict[str, Array], tag: str) -> Array:
    """After each start, success and return are both logged as 0 until an episode has ended."""
    curve, returns = curves[tag], curves.get("return")
    if tag != SUCCESS or returns is None:
        return curve
    empty = np.isin(curve[:, 0], returns[returns[:, 1] == 0, 0]) & (curve[:, 1] == 0)
    return curve if empty.all() else curve[~empty]
