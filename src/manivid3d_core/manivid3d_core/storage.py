"""Stored data: JSON and safetensors, written atomically, each carrying its format and version."""

import json
import os
import re
import time
import uuid
from collections.abc import Mapping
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
    """Another release wrote the file. It is not damaged, so nothing may replace it."""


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
            # Python follows the link in /proc only if it is given a folder's descriptor, any one.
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


@dataclass(frozen=True)
class Format:
    """One kind of stored file, and the version of it that this release writes."""

    name: str
    version: int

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

    def check_version(self, path: Path, version: object) -> None:
        """Refuse any other version. Raising a format's number needs a migration to go with it."""
        if version in (self.version, str(self.version)):  # people quote numbers in YAML
            return
        fault = (
            f"{path} has {self.name} format version {version!r:.80}, and this release reads "
            f"version {self.version}"
        )
        if not re.fullmatch(r"[1-9][0-9]{0,8}", str(version)):
            raise InputError(f"{fault}; no release writes that")
        if int(str(version)) > self.version:
            raise VersionError(f"{fault}; a later release wrote it, so upgrade ManiVID-3D")
        raise VersionError(f"{fault}; an earlier release wrote it, and this one cannot convert it")

    def _parse(self, path: Path, text: bytes | str) -> dict[str, Any]:
        try:
            content = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not valid JSON: {error}") from None
        if not isinstance(content, dict) or content.pop("format", "") != f"manivid3d/{self.name}":
            raise InputError(f"{path} is not a ManiVID-3D {self.name} file")
        self.check_version(path, content.pop("version", None))
        return content
