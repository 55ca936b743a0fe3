"""The page: sections of text, tables and pictures, as one self-contained HTML file."""

import base64
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined

from manivid3d.report.table import Table


class Picture(NamedTuple):
    """A chart, a still or an animation."""

    caption: str
    alt: str
    data: bytes
    kind: str = "svg+xml"
    """The media subtype, as in `image/svg+xml`."""
    name: str = ""
    """The name of its exported file; empty if it is not exported."""
    still: bytes = b""
    """An animation's last frame, for those who ask for less motion."""


class Gallery(NamedTuple):
    title: str
    text: str
    pictures: Sequence[Picture]
    wide: bool = False
    """Whether the section's pictures need twice the usual width."""


class Section(NamedTuple):
    name: str
    title: str
    parts: Sequence[Table | Gallery]
    missing: Sequence[str] = ()
    """What the section cannot show, and why."""

    @property
    def filled(self) -> list[Table | Gallery]:
        return [p for p in self.parts if (p.rows if isinstance(p, Table) else p.pictures)]


def render(summary: str, sources: Sequence[str], sections: Sequence[Section]) -> bytes:
    jinja = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    jinja.filters["uri"] = lambda data, kind: (
        f"data:{kind};base64,{base64.b64encode(data).decode()}"
    )
    jinja.tests["table"] = lambda part: isinstance(part, Table)
    page = jinja.from_string((files(__package__) / "page.html").read_text(encoding="utf-8"))
    return page.render(summary=summary, sources=sources, sections=sections).encode(errors="replace")


def exports(sections: Sequence[Section]) -> Iterator[tuple[str, bytes]]:
    """The name and content of a file for each table's two forms, and for each chart."""
    names = Counter[str]()
    for part in (part for section in sections for part in section.filled):
        if isinstance(part, Table):
            yield from ((f"{part.name}.csv", part.csv()), (f"{part.name}.md", part.markdown()))
            continue
        for picture in (each for each in part.pictures if each.name):
            names[picture.name] += 1  # labels may differ only in what a file's name drops
            count = names[picture.name]
            yield picture.name + f".{count}" * (count > 1) + ".svg", picture.data
