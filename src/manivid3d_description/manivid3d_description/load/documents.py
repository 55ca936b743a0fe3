"""A robot file as an XML document, with any xacro in it expanded."""

import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree.ElementTree import Element

from manivid3d_core.errors import InputError
from manivid3d_core.storage import read_bytes
from manivid3d_description.meshes import parse_xml

MAX_XML_BYTES = 16 << 20
XACRO_TIMEOUT = 120.0  # seconds; the worker limits its own computing, so this ends only a wait
_ARGUMENT = re.compile(r"\s+(?=[\w/-]+:=)")


def split_arguments(source: Path) -> tuple[Path, list[str]]:
    """A file, and the xacro arguments that follow its name, as in `arm.xacro model:=long`."""
    file, *arguments = _ARGUMENT.split(str(source).rstrip())
    return Path(file), arguments


def read_document(source: Path) -> Element:
    """The root element of a URDF, xacro or MJCF file, whose name may be followed by arguments."""
    path, arguments = split_arguments(source)
    data = read_bytes(path, MAX_XML_BYTES)
    try:
        root = parse_xml(data)
        macros = any("xacro" in element.tag for element in root.iter())
        if root.tag != "mujoco" and (macros or arguments or path.suffix.lower() == ".xacro"):
            root = parse_xml(_expand(path, arguments))
            if root.find("link") is None:
                raise ValueError("it makes no link; give the file that calls its macros")
    except ValueError as error:
        raise InputError(f"cannot use {path}: {error}") from None
    if root.tag not in ("robot", "mujoco"):
        raise InputError(f"{path} is neither URDF nor MJCF: its root element is <{root.tag}>")
    return root


def _expand(path: Path, arguments: list[str]) -> bytes:
    # -P keeps the current folder, which may be a download, out of the places that Python imports.
    command = [sys.executable, "-P", "-m", "manivid3d_description.load.xacro_worker"]
    try:
        done = subprocess.run(
            [*command, str(path.absolute()), *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=XACRO_TIMEOUT,
            # Each thread of NumPy's would reserve memory that counts against the worker's limit.
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )
    except subprocess.TimeoutExpired:
        done = None
    if done is None or done.returncode < 0:
        raise ValueError("expanding its xacro takes too long")
    if done.returncode:
        raise ValueError(done.stderr.decode(errors="replace").strip().rpartition("\n")[2])
    if len(done.stdout) > MAX_XML_BYTES:
        raise ValueError(f"it expands beyond the limit of {MAX_XML_BYTES >> 20} MiB")
    return done.stdout
