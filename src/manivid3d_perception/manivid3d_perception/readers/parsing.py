"""What the decoders share: text headers, rows of numbers, and the wording of damage."""

import codecs
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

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


@contextmanager
def reporting_damage(*errors: type[Exception]) -> Iterator[None]:
    """Report as damage the `errors`, and the built-in ones that a library meets in a bad file."""
    errors += (ValueError, TypeError, LookupError, SyntaxError, OSError)
    try:
        yield
    except InputError:
        raise
    except errors as error:
        cause = f"unexpected or missing {error}" if isinstance(error, KeyError) else str(error)
        raise damaged(" ".join(cause.split())[:200].rstrip(".")) from None


def split_header(data: bytes, kind: str, last: str) -> tuple[list[list[str]], bytes]:
    """The lower-case words of each line up to the one that starts with `last`, and what follows."""
    data = data.removeprefix(codecs.BOM_UTF8)
    end = re.search(rf"(?i)[\r\n][ \t]*{last}\b[^\r\n]*(\r\n?|\n|\Z)".encode(), data[: 1 << 16])
    if end is None:
        raise InputError(
            f"not a {kind} file, or a truncated one: no {last} line ends its header; "
            f"save it again as {kind} (binary, or text in UTF-8)"
        )
    lines = (row.decode(errors="replace").lower().split() for row in text_rows(data[: end.end()]))
    return [words for words in lines if words], data[end.end() :]


def text_rows(data: bytes) -> list[bytes]:
    """The lines that are neither blank nor comments, with single spaces, as the libraries need."""
    lines = (b" ".join(line.partition(b"#")[0].split()) for line in data.splitlines())
    return [line for line in lines if line]


def check_rows(rows: Sequence[bytes], width: int) -> None:
    for row in rows:
        if row.count(b" ") != width - 1 or b"," in row:
            words = row.decode(errors="replace").split()
            raise InputError(
                f"its header promises {width} numbers a point, and one point is {words!r:.80}; "
                f"each row needs {width} numbers with decimal points, separated by spaces"
            )


def whole(word: str, what: str) -> int:
    if not (word.isdecimal() and len(word) < 19):
        raise damaged(f"{what} must be a whole number, not {word!r:.40}")
    return int(word)


def check_xyz(names: Sequence[str]) -> None:
    if any(names.count(axis) != 1 for axis in "xyz"):
        raise InputError(
            f"the points' fields are {list(names)!r:.200}; save them with one x, one y and one z"
        )


def check_length(body: bytes, length: int) -> None:
    """Refuse too few bytes, or too many: a copy that rewrites line ends shifts every point."""
    if len(body) < length or body[length:].strip(b"\0\r\n"):  # PCL pads with zeros
        raise damaged(f"its header promises {length:,} bytes of data, and it has {len(body):,}")
