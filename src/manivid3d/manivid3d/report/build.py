"""From sources to the written page and its exports."""

from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from manivid3d.report.measure import Tell, measure
from manivid3d.report.page import Section, exports, render
from manivid3d.report.runs import rename
from manivid3d.report.sections import sections
from manivid3d.report.sources import read_sources
from manivid3d.report.success import references
from manivid3d.report.table import Table
from manivid3d_core.storage import write_atomically


def make_report(
    sources: Sequence[str],
    out: Path,
    export: Path | None = None,
    reference: str | None = None,
    renamings: Sequence[str] = (),
    episodes: int = 100,
    simulated: int = 4,
    tell: Tell = lambda _: None,
) -> dict[str, Any]:
    """Write the page. Only the first `simulated` variants that have a bundle are simulated."""
    rows, notes = read_sources(sources)
    renamed = rename(rows, renamings)
    by_task = references(rows, renamed.get(reference or "", reference))
    found = measure(rows, episodes, simulated, tell)
    parts = sections(rows, by_task, found)
    bundled, runs = sum(bool(row.with_bundle) for row in rows), sum(len(row.runs) for row in rows)
    if bundled > simulated:
        advice = "raise --max-simulated" if simulated else "drop --no-simulation"
        notes.append(
            f"Simulated rows: {simulated} of the {bundled} with a bundle. For the others' "
            f"latency, probes, pictures and replays, {advice}."
        )
    parts = [Section("notes", "Notes", [], notes)] * bool(notes) + parts
    summary = (
        f"Runs: {runs}. Tasks: {len({row.task for row in rows})}. Variants: "
        f"{len({row.name for row in rows})}. All in simulation. Made by ManiVID-3D "
        f"{metadata.version('manivid3d')}; figure and table numbers are those of Li et al.'s paper."
    )
    write_atomically(out, render(summary, sources, parts))
    files = {export / name: data for name, data in exports(parts)} if export else {}
    for path, data in files.items():
        write_atomically(path, data)
    tables = [part for section in parts for part in section.filled if isinstance(part, Table)]
    return {
        "out": str(out),
        "runs": runs,
        "exported": list(map(str, files)),
        "missing": [line for section in parts for line in section.missing],
        "tables": {t.name: [{h: row.get(h) for h in t.columns} for row in t.rows] for t in tables},
    }
