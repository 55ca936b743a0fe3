"""A table, and its text as CSV and as Markdown. Whatever a cell holds stays text."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

Cell = str | int | float | None

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$]|(?<=www)\.|:(?=//)")


@dataclass(frozen=True)
class Table:
    name: str
    """The name of the table's exported files."""
    title: str
    rows: Sequence[Mapping[str, Cell]]
    """Cells by their column's heading. A column with nothing in it is left out."""
    notes: Sequence[str] = ()
    decimals: Mapping[str, int] = field(default_factory=dict)
    """Decimal places by heading, for the columns that should not show exactly one."""
    folded: bool = False
    """Whether the page shows only the title at first, as suits a table for looking things up."""

    @property
    def columns(self) -> list[str]:
        headings = dict.fromkeys(heading for row in self.rows for heading in row)
        return [h for h in headings if any(row.get(h) not in (None, "") for row in self.rows)]

    @property
    def numeric(self) -> list[bool]:
        """Whether each column holds numbers."""
        return [not any(isinstance(r.get(h), str) for r in self.rows) for h in self.columns]

    def text(self) -> list[list[str]]:
        """Every row's cells, as a person reads them."""
        columns = self.columns
        return [[self._shown(h, row.get(h)) for h in columns] for row in self.rows]

    def csv(self) -> bytes:
        """Numbers stay numbers. The byte order mark tells Excel that the rest is UTF-8."""
        out, columns = io.StringIO(), self.columns
        lines: list[Sequence[Cell]] = [columns, *([r.get(h) for h in columns] for r in self.rows)]
        csv.writer(out, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_inert, row) for row in lines)
        return out.getvalue().encode("utf-8-sig", "replace")

    def markdown(self) -> bytes:
        def line(cells: Sequence[str]) -> str:
            return f"| {' | '.join(map(_escaped, cells))} |"

        rule = "|" + "".join("---:|" if numeric else "---|" for numeric in self.numeric)
        table = "\n".join([line(self.columns), rule, *map(line, self.text())])
        return ("\n\n".join([table, *map(_escaped, self.notes)]) + "\n").encode(errors="replace")

    def _shown(self, heading: str, cell: Cell) -> str:
        if isinstance(cell, float):
            return f"{cell:z,.{self.decimals.get(heading, 1)}f}"
        return "–" if cell is None else f"{cell:,}" if isinstance(cell, int) else cell


def _inert(cell: Cell) -> Cell:
    if isinstance(cell, str) and _FORMULA.match(cell):
        return f"'{cell}"
    return round(cell, 4) if isinstance(cell, float) else cell


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
