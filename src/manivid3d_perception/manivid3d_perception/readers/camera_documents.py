"""A camera file as nested names and values, from YAML, JSON, XML, NumPy or rows of text."""

import io
import json
import re
import unicodedata
import zipfile
import zlib
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from manivid3d_core.errors import InputError
from manivid3d_core.settings import parse_yaml
from manivid3d_core.storage import read_bytes
from manivid3d_perception.readers import npy
from manivid3d_perception.readers.camera_layouts import names_geometry
from manivid3d_perception.readers.parsing import naming, reporting_damage

_MAX_BYTES = 1 << 20
"""The most that a camera file may hold, before and after its arrays or aliases are expanded."""

_MAX_MESSAGES = 8
"""How many of a file's YAML documents are read. An echoed topic repeats the same one."""

_NOT_YAML = re.compile(
    r"^%YAML.*"  # OpenCV's first line
    r"|!!opencv-(nd-)?matrix|!<tag:yaml.org,2002:opencv-matrix>|!!python/tuple"
    r"|^ *//.*"  # OpenCV's comments in JSON
    r"|^```.*"  # around text that was copied from a web page
    r"|A message was lost!!!|^ *total count( change)?: *\d+",  # from `ros2 topic echo`
    re.MULTILINE,
)
_ROW = re.compile(r"""([^\W\d][^,;=:]*?)?(?:^|$|\s*[,;=:]|\s(?=\s*[-+.\d\[(]))[\s,;=:]*(.*)""")
"""A name, a value, or a name and then its value."""


def read_documents(path: Path) -> list[dict[Any, Any]]:
    """The documents in a camera file: at least one. A bare matrix gets the name `matrix`."""
    data = read_bytes(path, _MAX_BYTES)
    if data.startswith((b"\x93NUMPY", b"PK\3\4")):
        with naming(path):
            documents = [_arrays(data)]
    else:
        documents = _parse(data.decode(json.detect_encoding(data), "replace"), path)
    values = [*documents]
    for value in values:  # The list grows as it is walked.
        if isinstance(value, dict | list):
            values.extend(value.values() if isinstance(value, dict) else value)
        if len(values) > _MAX_BYTES:
            raise InputError(f"{path} expands to over {_MAX_BYTES:,} values; keep only the camera")
    return [doc if isinstance(doc, dict) else {"matrix": doc} for doc in documents] or [{}]


def _parse(text: str, path: Path) -> list[Any]:
    text = unicodedata.normalize("NFKC", "\n".join(text.splitlines())).replace("\u2212", "-")
    text = _NOT_YAML.sub("", text.expandtabs(2))
    if text.lstrip().startswith("<"):
        with naming(path), reporting_damage(ElementTree.ParseError, RecursionError):
            return [_element(ElementTree.fromstring(text.strip()))]
    with suppress(ValueError, RecursionError):  # JSON is also YAML, but parses far faster as JSON.
        return [json.loads(text, object_pairs_hook=_unique)]
    documents = []
    try:
        for document in islice(parse_yaml(text, path), _MAX_MESSAGES):
            if isinstance(document, dict) or _is_table(document):
                documents.append(document)
    except InputError:  # Ctrl-C may cut the last message of an echo short.
        if not documents and path.suffix.lower() in (".yaml", ".yml", ".json"):
            raise
    with naming(path):
        return [document for document in documents if document] or [_rows(text)]


def _is_table(document: Any) -> bool:
    """Whether it is a list, other than the `[section]` that starts an INI file."""
    return isinstance(document, list) and len(document) > 1


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        if values.setdefault(key, value) != value:
            raise InputError(f"{key!r} is given twice; keep one")
    return values


def _arrays(data: bytes) -> Any:
    if not data.startswith(b"PK"):
        return npy.load(data).ravel().tolist()
    errors = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
    with reporting_damage(*errors), zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
            raise InputError("its arrays exceed the limit of 1 MiB; save only the camera's")
        arrays = {Path(name).stem: npy.load(archive.read(name)) for name in archive.namelist()}
    named = {name: array.ravel().tolist() for name, array in arrays.items()}
    if len(named) > 1 and "arr_0" in named:
        raise InputError("its arrays have no names; save them as camera_matrix and dist_coeffs")
    return named.get("arr_0", named)


def _element(element: ElementTree.Element) -> Any:
    if not len(element):
        return (element.text or "").strip().strip('"') or element.attrib
    children = [(child.tag, _element(child)) for child in element]
    if len(children) > 1 and len({tag for tag, _ in children}) == 1:
        return [value for _, value in children]
    return _unique(children)


def _rows(text: str) -> dict[str, str]:
    """Rows of numbers, each under or after its name if it has one, in optional `[sections]`."""
    text = re.sub(r"""#.*|["']|\b(np\.|numpy\.)?array(?=\()""", "", text)
    text = re.sub(r"(?<=\d)[ ,;]+(?=[^\W\d]\w* *[=:])", "\n", text)  # as in `fx=60 fy=62`
    rows: list[list[str]] = []
    section, columns = "", []
    for line in (line.strip(" ,;") for line in text.splitlines()):
        if heading := re.fullmatch(r"\[([^\W\d][^\]]*)\]", line):
            section = f"{heading[1]}."
        elif row := line and _ROW.match(line):
            name, value = row.groups()
            separator = next((mark for mark in ";," if mark in line), " +")
            cells = [cell.strip().replace(",", ".") for cell in re.split(separator, line)]
            if sum(map(names_geometry, cells)) > 3:
                columns = cells
            elif columns and len(cells) <= len(columns):
                rows += map(list, zip(columns, cells, strict=False))
            elif name:
                rows.append([section + name, cells[1] if cells == [name, cells[-1]] else value])
            elif rows and names_geometry(rows[-1][0].removeprefix(section)):
                rows[-1][1] += f"\n{value}"
            elif len(cells) > 2:  # Anything before it was a title.
                rows.append(["matrix", value])
    return _unique([(name, value.strip()) for name, value in rows if value])
