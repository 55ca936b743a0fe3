"""Stored data: JSON and safetensors, written atomically, each carrying its format and version."""

import json
import os
import re
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors
import safetensors.numpy

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError

_SCRATCH = re.compile(r"\.[0-9a-f]{32}\.part")
_STALE_SECONDS = 3600.0  # far longer than a write takes, or than two machines' clocks differ


class VersionError(InputError):
    """A later release wrote the file. It is not damaged, so nothing may replace it."""


def write_atomically(path: Path, data: bytes) -> None:
    """Write `path`, making its folder. A crash leaves the old file or the new one, never half."""
    scratch = path.parent / f".{uuid.uuid4().hex}.part"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_stale_scratch(path.parent.absolute())
        try:
            if not _write_unnamed(scratch, data):
                with scratch.open("wb") as file:
                    _write_durably(file, data)
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _write_unnamed(path: Path, data: bytes) -> bool:
    """Write a file that is named only once it is whole, so that a kill leaves nothing behind.

    False where that cannot be done, as on NFS and outside Linux.
    """
    try:
        descriptor = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
    except (AttributeError, OSError):
        return False
    with os.fdopen(descriptor, "wb") as file:
        _write_durably(file, data)
        try:
            # Python follows the link in /proc only if src_dir_fd is given; any descriptor will do.
            os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor)
        except OSError:
            return False
    return True


def _write_durably(file: BinaryIO, data: bytes) -> None:
    file.write(data)
    file.flush()
    os.fsync(file.fileno())


@lru_cache(maxsize=64)  # once is enough for a folder that a process writes many files to
def _remove_stale_scratch(folder: Path) -> None:
    """Remove what killed writers left where files cannot be unnamed."""
    for file in folder.glob(".*.part"):
        with suppress(OSError):
            if (
                _SCRATCH.fullmatch(file.name)
                and time.time() - file.stat().st_mtime > _STALE_SECONDS
            ):
                file.unlink()


def read_bytes(path: Path, limit: int) -> bytes:
    """The content of a file of at most `limit` bytes."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > limit:
        raise InputError(f"{path} is larger than the limit of {limit >> 20} MiB")
    return data


Migration = Callable[[dict[str, Any]], None]
"""Changes a file's content, in place, from one version of its format to the next."""


@dataclass(frozen=True)
class Format:
    """One kind of stored file. Readers get its content as this release would have written it."""

    name: str
    migrations: Sequence[Migration] = ()
    """The first leads from version 1 to version 2, and so on."""

    @property
    def version(self) -> int:
        """The version that this release writes."""
        return len(self.migrations) + 1

    def stamp(self, content: Mapping[str, Any]) -> dict[str, Any]:
        """`content`, headed by this format's name and version."""
        return {"format": f"manivid3d/{self.name}", "version": self.version, **content}

    def write_json(self, path: Path, content: Mapping[str, Any]) -> None:
        write_atomically(path, (json.dumps(self.stamp(content), indent=1) + "\n").encode())

    def read_json(self, path: Path) -> dict[str, Any]:
        return self._parse(path, read_bytes(path, 64 << 20))

    def write_tensors(
        self, path: Path, tensors: Mapping[str, Array], content: Mapping[str, Any] | None = None
    ) -> None:
        """One safetensors file, with `content` as JSON in its header."""
        header = {"manivid3d": json.dumps(self.stamp(content or {}))}
        arrays = {name: np.asarray(array, order="C") for name, array in tensors.items()}
        write_atomically(path, safetensors.numpy.save(arrays, header))

    def read_tensors(self, path: Path) -> tuple[dict[str, Array], dict[str, Any]]:
        """The tensors and the content that `write_tensors` was given."""
        content = self.read_content(path)
        return safetensors.numpy.load_file(path), content

    def read_content(self, path: Path) -> dict[str, Any]:
        """The content of a tensor file, without its tensors."""
        try:
            with safetensors.safe_open(path, framework="numpy") as file:
                return self._parse(path, (file.metadata() or {}).get("manivid3d", "{}"))
        except (OSError, safetensors.SafetensorError) as error:
            raise InputError(f"cannot read {path}: {error}") from None

    def unstamp(self, path: Path, stamped: Any) -> dict[str, Any]:
        """The content of `path` in the current version, from what `stamp` gave in any version."""
        if not isinstance(stamped, dict) or stamped.pop("format", "") != f"manivid3d/{self.name}":
            raise InputError(f"{path} is not a ManiVID-3D {self.name} file")
        return self.migrate(path, stamped, stamped.pop("version", None))

    def migrate(self, path: Path, content: dict[str, Any], version: object) -> dict[str, Any]:
        """Bring `content` from `version` to the current version, in memory only."""
        fault = (
            f"{path} has {self.name} format version {version!r:.80}, and this release reads up to "
            f"version {self.version}"
        )
        if not re.fullmatch(r"[1-9][0-9]{0,8}", str(version)):  # People quote numbers in YAML.
            raise InputError(f"{fault}; no release writes that")
        if (number := int(str(version))) > self.version:
            raise VersionError(f"{fault}; a later release wrote it, so upgrade ManiVID-3D")
        try:
            for migration in self.migrations[number - 1 :]:
                migration(content)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"{path} is not a valid {self.name} file of version {number}: {error!r:.200}"
            ) from None
        return content

    def _parse(self, path: Path, text: bytes | str) -> dict[str, Any]:
        return self.unstamp(path, parse_json(path, text))


def parse_json(path: Path, text: bytes | str) -> Any:
    """The value in `text`, which came from `path`."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
