"""ROS 2 bags on disk. `mcap` reads a file as far as it was written, and `rosbags` decodes it."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from mcap import records
from mcap.stream_reader import StreamReader
from mcap.writer import CompressionType, Writer
from rosbags.rosbag2 import Reader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from manivid3d_core.errors import InputError
from manivid3d_core.messages.wire import Message, joint_positions
from manivid3d_core.migrations import align_from_1
from manivid3d_core.storage import Format


def _from_1(note: dict[str, Any]) -> None:
    """A note holds one node's parameters, in which lists of mappings are JSON text."""
    if align := note.get("align"):
        align["kinds"] = json.loads(align.get("kinds", "[]"))
        align_from_1(align)
        align["kinds"] = json.dumps(align["kinds"])


RECORDING = Format("recording", [_from_1])
IMAGE = "sensor_msgs/msg/Image"
CLOUD = "sensor_msgs/msg/PointCloud2"
INFO = "sensor_msgs/msg/CameraInfo"
JOINTS = "sensor_msgs/msg/JointState"
COMPRESSED = "sensor_msgs/msg/CompressedImage"
ALIGNED = "manivid3d_msgs/msg/AlignedCloud"

_NOTES = "manivid3d"
_MAGIC = b"\x89MCAP0\r\n"
_MAX_RECORD = 1 << 30
_SAMPLED = 500  # joint states read of each topic, enough for every joint to appear


class Entry(NamedTuple):
    topic: str
    kind: str
    time: int
    """When it was recorded, in nanoseconds."""
    data: bytes


class BagWriter:
    """One MCAP file, never an existing one. What was written before a `flush` survives a kill."""

    def __init__(self, path: Path, definitions: Mapping[str, str]) -> None:
        """`definitions` holds the `.msg` text of each type that is not a standard one."""
        self._path, self._types = path, get_typestore(Stores.ROS2_JAZZY)
        for kind, text in definitions.items():
            self._types.register(get_types_from_msg(text, kind))
        self._channels: dict[str, int] = {}
        with self._writing():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("xb")
            self._writer = Writer(self._file, compression=CompressionType.LZ4)
            self._writer.start("ros2")

    def write(self, entry: Entry) -> None:
        with self._writing():
            if entry.topic not in self._channels:
                text = self._types.generate_msgdef(entry.kind, ros_version=2)[0]
                schema = self._writer.register_schema(entry.kind, "ros2msg", text.encode())
                about = {"topic_type_hash": self._types.hash_rihs01(entry.kind)}
                channel = self._writer.register_channel(entry.topic, "cdr", schema, about)
                self._channels[entry.topic] = channel
            self._writer.add_message(
                self._channels[entry.topic], entry.time, entry.data, entry.time
            )

    def note(self, content: Mapping[str, Any]) -> None:
        """Add to what `Bag.notes` will hold."""
        with self._writing():
            self._writer.add_metadata(_NOTES, {"json": json.dumps(RECORDING.stamp(content))})

    def flush(self) -> None:
        with self._writing():
            self._writer.flush()

    def close(self) -> None:
        with self._writing(), self._file:
            self._writer.finish()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot record to {self._path}: {error.strerror}") from None


class Bag:
    """An MCAP or SQLite file, or the folder that `ros2 bag record` makes. Opening reads it once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.notes: dict[str, Any] = {}
        """What our recorder says of the graph; empty for anyone else's bag."""
        self.cut_short = False
        self._types = get_typestore(Stores.ROS2_JAZZY)
        self.topics: dict[str, str] = {}
        """The type of each topic that has a message."""
        self._states: dict[str, list[Entry]] = {}
        for entry in self.entries():
            self.topics[entry.topic] = entry.kind
            if entry.kind == JOINTS and len(self._states.setdefault(entry.topic, [])) < _SAMPLED:
                self._states[entry.topic].append(entry)

    def joint_names(self, topic: str) -> set[str]:
        """The joints whose positions a topic of joint states gives."""
        names: set[str] = set()
        for entry in self._states[topic]:
            with suppress(InputError):  # Whoever reads the topic reports its bad messages.
                state = self.decode(entry)
                names.update(joint_positions(state, state.name))
        return names

    def entries(self) -> Iterator[Entry]:
        """Every message, in the order in which it was recorded."""
        path = self.path
        try:
            if path.suffix == ".db3" or (path / "metadata.yaml").is_file():
                yield from self._indexed()
            elif not path.is_dir():
                yield from self._streamed(path)
            elif files := sorted(path.glob("*.mcap"), key=_split_number):
                for file in files:  # a killed `ros2 bag record` leaves no metadata.yaml
                    yield from self._streamed(file)
            else:
                raise InputError(f"{path} holds neither a metadata.yaml nor an .mcap file")
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror or error}") from None

    def decode(self, entry: Entry) -> Message:
        try:
            return self._types.deserialize_cdr(entry.data, entry.kind)
        except Exception as error:  # The generated decoder can raise anything.
            raise InputError(f"a message on {entry.topic} cannot be decoded: {error}") from None

    def _define(self, kind: str, text: str) -> None:
        if kind == ALIGNED and kind not in self._types.types:
            own = get_types_from_msg(text, kind)
            self._types.register({k: v for k, v in own.items() if k not in self._types.types})

    def _indexed(self) -> Iterator[Entry]:
        try:
            with Reader(self.path) as reader:
                for connection in reader.connections:
                    if connection.msgdef.format.name == "MSG":
                        self._define(connection.msgtype, connection.msgdef.data)
                for connection, time, data in reader.messages():
                    yield Entry(connection.topic, connection.msgtype, time, bytes(data))
        except Exception as error:
            # The library, SQLite and each decompressor raise their own classes.
            raise InputError(f"cannot read {self.path}: {error}") from None

    def _streamed(self, path: Path) -> Iterator[Entry]:
        with path.open("rb") as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise InputError(
                    f"{path} is not a ROS 2 bag; give an .mcap or .db3 file, or a bag's folder"
                )
            file.seek(0)
            try:
                reader = StreamReader(file, validate_crcs=True, record_size_limit=_MAX_RECORD)
                yield from self._messages(reader.records)
            except InputError:
                raise
            except Exception as error:  # A truncated record can fail in any layer of the reader.
                reached, size = file.tell(), os.fstat(file.fileno()).st_size
                file.seek(max(size - len(_MAGIC), 1))
                if reached < size or file.read() == _MAGIC:  # The magic also ends a finished file.
                    raise InputError(f"{path} is damaged by byte {reached}: {error!r}") from None
                self.cut_short = True

    def _messages(self, stream: Iterator[records.McapRecord]) -> Iterator[Entry]:
        kinds: dict[int, str] = {}
        channels: dict[int, tuple[str, str]] = {}
        for record in stream:
            if isinstance(record, records.Message):
                yield Entry(*channels[record.channel_id], record.log_time, record.data)
            elif isinstance(record, records.Channel):
                channels[record.id] = record.topic, kinds.get(record.schema_id, "")
            elif isinstance(record, records.Schema):
                kinds[record.id] = record.name
                if record.encoding == "ros2msg":
                    self._define(record.name, record.data.decode())
            elif isinstance(record, records.Metadata) and record.name == _NOTES:
                self.notes |= RECORDING.unstamp(self.path, json.loads(record.metadata["json"]))


def _split_number(file: Path) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", file.stem)]
