"""What the decoders share: text headers, rows of numbers, and the wording of damage."""

import codecs
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError

MAX_BYTES = 1 << 30
"""The most that a file may hold, before and after decompression."""


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put `source` in front of the message of any `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def damaged(cause: str) -> InputError:
    return InputError(f"the file is truncated or damaged: {cause}; save or copy it again")


def split_header(data: bytes, kind: str, last: str) -> tuple[list[list[str]], bytes]:
    """The lower-case words of each line up to the one that starts with `last`, and what follows."""
    data = data.removeprefix(codecs.BOM_UTF8)
    end = re.search(rf"(?i)[\r\n][ \t]*{last}\b[^\r\n]*(\r\n?|\n|\Z)".encode(), data[: 1 << 16])
    if end is None:
        raise InputError(
            f"not a {kind} file, or a truncated one: no {last} line ends its header; "
            f"save it again as {kind} (binary, or text in UTF-8)"
        )
    return [line.lower().split() for line in text_rows(data[: end.end()])], data[end.end() :]


def text_rows(data: bytes) -> list[str]:
    """The lines that are neither blank nor comments."""
    lines = (line.partition(b"#")[0].strip() for line in data.splitlines())
    return [line.decode(errors="replace") for line in lines if line]


def whole(word: str, what: str) -> int:
    if not (word.isdecimal() and len(word) < 19):
        raise damaged(f"{what} must be a whole number, not {word!r:.40}")
    return int(word)


def xyz_indices(names: Sequence[str]) -> list[int]:
    """Where x, y and z stand among a point's fields."""
    if any(names.count(axis) != 1 for axis in "xyz"):
        raise InputError(
            f"the points' fields are {list(names)!r:.200}; save them with one x, one y and one z"
        )
    return [names.index(axis) for axis in "xyz"]


def text_points(rows: Sequence[str], width: int, xyz: list[int], types: list[str]) -> Array:
    """The (N, 3) columns `xyz` of rows of `width` numbers; integers if their `types` all are."""
    try:
        table = np.loadtxt(rows, ndmin=2) if rows else np.empty((0, width))
    except ValueError as error:
        raise InputError(
            f"the points are truncated or malformed ({str(error).partition(';')[0].rstrip('.')}); "
            f"each row needs {width} numbers with decimal points, separated by spaces"
        ) from None
    if table.shape[1] != width:
        raise damaged(f"its header promises {width} numbers a point, and it has {table.shape[1]}")
    points = table[:, xyz]
    if np.result_type(*types).kind == "f":
        return points
    if (points != points.astype(np.int64)).any():
        raise InputError("x, y and z are declared as integers and are not; declare them as floats")
    return points.astype(np.int64)


def check_length(body: bytes, length: int, is_last: bool = True) -> None:
    """Refuse too few bytes, or too many: a copy that rewrites line ends shifts every point."""
    if len(body) < length or (is_last and body[length:].strip(b"\0\r\n")):  # PCL pads with zeros
        raise damaged(f"its header promises {length:,} bytes of data, and it has {len(body):,}")


def binary_points(
    body: bytes, count: int, stride: int, offsets: list[int], types: list[str]
) -> Array:
    """(count, 3) points from records of `stride` bytes, with x, y and z at `offsets`."""
    layout = {"names": list("xyz"), "formats": types, "offsets": offsets, "itemsize": stride}
    records: Array = np.frombuffer(body, np.dtype(layout), count)  # type: ignore[call-overload]
    return np.stack([records[axis] for axis in "xyz"]).T
