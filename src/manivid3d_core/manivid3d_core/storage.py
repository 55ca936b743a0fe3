"""Stored data: JSON and safetensors, written atomically, each carrying its format and version."""

import json
import os
import re
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError


class VersionError(InputError):
    """Another release wrote the file. It is not damaged, so nothing may replace it."""


def write_atomically(path: Path, data: bytes) -> None:
    """Write `path`, making its folder. A crash leaves the old file or the new one, never half."""
    scratch = path.parent / f".{uuid.uuid4().hex}.part"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with scratch.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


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
