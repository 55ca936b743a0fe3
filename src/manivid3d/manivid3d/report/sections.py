"""What each section of the page holds, and what it says is missing."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from manivid3d.bench.harness import hardware
from manivid3d.report import charts, success, viewpoints
from manivid3d.report.cost import cost_table
from manivid3d.report.curves import SUCCESS, curve_of
from manivid3d.report.failures import failure_table
from manivid3d.report.measure import Measured
from manivid3d.report.page import Gallery, Picture, Section
from manivid3d.report.runs import Row, unique
from manivid3d.report.table import Cell, Table

_LISTED = 6  # rows named in one note
_TARGETS = {
    "yaw": "Yaw",
    "object_from_tool": "Object from tool",
    "object_in_base": "Object in base",
}
_ENDS = ("Difference, points", "95% from", "95% to")


def sections(rows: Sequence[Row], references: dict[str, Row], found: Measured) -> list[Section]:
    every = [
        _success(rows, references),
        _curves(rows, found),
        _viewpoints(rows),
        _heads(rows, found),
        _alignment(found),
        _cost(rows, found),
        _failures(rows, found),
    ]
    return [s._replace(missing=[*s.missing, *found.faults.get(s.name, ())]) for s in every]


def _success(rows: Sequence[Row], references: dict[str, Row]) -> Section:
    gaps, plots = success.difference_table(rows, references), []
    for task, views in unique((line["Task"], line["Evaluation"]) for line in gaps.rows):
        own = [line for line in gaps.rows if (line["Task"], line["Evaluation"]) == (task, views)]
        title = f"{task}, {views}: against {own[0]['Against']}"
        plots += [_forest(title, own, "Variant", "differences", task, views)] * (len(own) > 1)
    text = "The table's 95% intervals. An open mark is within noise."
    parts: list[Table | Gallery] = [success.success_table(rows), gaps]
    parts += [Gallery("The differences at a glance", text, plots, wide=True)]
    parts += [success.run_table(rows), success.settings_table(rows, references)]
    missing = _lacking("No evaluation", (row for row in rows if not row.conditions))
    compared = {(line["Task"], line["Variant"]) for line in gaps.rows}
    missing += _lacking(
        "No evaluation in common with a reference variant of the same task",
        (r for r in rows if (r.task, r.name) not in compared and references.get(r.task) is not r),
    )
    return Section("success", "Success", parts, missing)


def _forest(title: str, lines: Sequence[Any], label: str, *name: object) -> Picture:
    values = np.array([[line[end] for end in _ENDS] for line in lines])
    svg = charts.intervals(title, [line[label] for line in lines], values, _ENDS[0])
    return Picture("", f"{title}. The table above has the figures.", svg, name=_file(*name))


def _curves(rows: Sequence[Row], found: Measured) -> Section:
    panels: dict[tuple[str, str], list[charts.Line]] = {}
    drawn = set()
    for row in rows:
        with found.attempt("curves", f"curve of {row}"):
            if curve := curve_of(row):
                panels.setdefault((row.task, curve[0]), []).append(curve[1])
                drawn.add(str(row))
    names, plots = unique(row.name for row in rows), []
    for (task, tag), lines in panels.items():
        y, unit = ("Training success, %", "%") if tag == SUCCESS else (tag, "")
        ends = "; ".join(f"{line.label} ends at {line.y[-1]:.3g}{unit}" for line in lines)
        svg = charts.lines(task, lines, names, "Steps", y)
        plots.append(Picture("", f"{y} on {task}: {ends}", svg, name=_file("curves", task, tag)))
    text = (
        "The latest training episodes, exploration noise included, so evaluation may be higher. "
        "A line is the mean over seeds, and a band, in charts of up to four lines, their range. "
        "With distil, a teacher that reads the simulator's state drives at first, and hands over "
        "by degrees. A learner that plays no episodes shows its loss."
    )
    missing = _lacking(
        "No tensorboard folder at hand", (row for row in rows if str(row) not in drawn)
    )
    return Section("curves", "Learning curves", [Gallery("As in Fig. 5", text, plots)], missing)


def _viewpoints(rows: Sequence[Row]) -> Section:
    angles, sectors = viewpoints.at_angles(rows), viewpoints.in_sectors(rows)
    names = unique([*(row.name for row in rows), *(series.variant for series in angles)])
    pairs = viewpoints.reference_pairs(rows)

    def plots(every: Sequence[viewpoints.Series], name: str) -> list[Picture]:
        made = []
        for task, views in unique((series.task, series.condition) for series in every):
            lines = [s.line(s.variant) for s in every if (s.task, s.condition) == (task, views)]
            svg = charts.lines(f"{task}, {views}", lines, names, "Yaw, °", "Success, %", yaw=True)
            alt = f"Success against yaw on {task}, {views}. The table above has the figures."
            made.append(Picture("", alt, svg, name=_file(name, task, views)))
        return made

    bands = "Bands, in charts of up to four lines, are 95% Wilson intervals."
    turned = viewpoints.reference_table(pairs)
    labelled = [{**line, "Label": f"{line['Task']}, {line['Evaluation']}"} for line in turned.rows]
    forest = [_forest("Lateral less frontal", labelled, "Label", turned.name)] if pairs else []
    parts: list[Table | Gallery] = [
        viewpoints.angle_table(angles),
        Gallery("As in Fig. 4a", bands, plots(angles, "yaw")),
        viewpoints.sector_table(sectors),
        Gallery("By sector", f"Marks are at sectors' middles. {bands}", plots(sectors, "sectors")),
        turned,
        Gallery("As in Fig. 4b", "An open mark is within noise.", forest, wide=True),
    ]
    missing = ["No evaluation at a set yaw; sweep --eval yaw=30 makes one."] * (not angles)
    if not pairs:
        missing.append(
            "No pair for the reference view: it needs a task trained with views=paper and with "
            "views=lateral, each evaluated on its own views."
        )
    return Section("viewpoints", "Viewpoints", parts, missing)


def probe_table(rows: Sequence[Row]) -> Table:
    lines: list[dict[str, Cell]] = []
    for row in rows:
        for key in unique(key for run in row.runs for key in run.probes):
            probes = [run.probes[key] for run in row.runs if key in run.probes]
            share = float(np.mean([probe.frames_probed / probe.frames for probe in probes]))
            for head in probes[0].probes:
                line = success.heading(row) | {"Views": key[0] + f", seed {key[1]}" * bool(key[1])}
                line |= {"Seeds": len(probes), "Episodes": min(p.episodes for p in probes)}
                line |= {"Frames used, %": 100 * share, "Head": head}
                for target, name in _TARGETS.items():
                    scores = [s for p in probes if (s := p.probes.get(head, {}).get(target))]
                    errors = [s.median_mm or s.median_degrees or 0.0 for s in scores]
                    fits = [score.r2 for score in scores if score.r2 is not None]
                    fit = f"{np.mean(fits):z.2f}" if fits else None
                    if len(fits) > 1:
                        fit = f"{fit} ± {np.std(fits, ddof=1):.2f}"
                    elif fits and (ends := scores[0].r2_ci95):
                        fit = f"{fit} ({ends[0]:z.2f} to {ends[1]:z.2f})"
                    line[f"{name}, R²"] = fit and fit.replace("-", "−")
                    unit = "°" if target == "yaw" else "mm"
                    line[f"{name}, {unit}"] = float(np.mean(errors)) if errors else None
                lines.append(line)
    notes = [
        "Ridge regressions from each head's embedding, scored on episodes that they never saw. "
        "Chance predicts the training mean. Errors are medians. R² comes with its 95% interval "
        "over episodes for one seed, or ± its standard deviation over several.",
        "A disentangled encoder has yaw near chance in the invariant head, and high in the "
        "dependent one. Frames on which the agent would hold or scout are not used.",
        "With losses.weight=0, as `distil` has by default, the dependent head is never trained.",
        "A probe gains from more episodes, so compare rows only at equal numbers.",
    ]
    return Table("probes", "What a linear probe reads from each head", lines, notes)


def _heads(rows: Sequence[Row], found: Measured) -> Section:
    text = (
        "One episode of the expert, from five still cameras. Marks grow with time. If the heads "
        "are disentangled, colours mix on the left and part on the right. Distances between "
        "t-SNE's clusters mean little: trust the probes."
    )
    maps = [picture._replace(name=_file("tsne", row)) for row, picture in found.maps.items()]
    gallery = Gallery("t-SNE along one trajectory, as in Fig. 7a", text, maps, wide=True)
    missing = _lacking("No probe", (r for r in rows if not any(run.probes for run in r.runs)))
    missing += _lacking("No t-SNE", (row for row in rows if str(row) not in found.maps))
    return Section("heads", "Disentanglement", [probe_table(rows), gallery], missing)


def _alignment(found: Measured) -> Section:
    text = (
        f"{found.aligned}: the first frames of the first orbit episodes. Left, the depth image. "
        "Middle, its points as if the camera stood at the reference view. Right, as aligned. The "
        "true robot is grey and the objects orange; the table's points are left out."
    )
    gallery = Gallery("Before and after, as in Fig. 7b", text, found.strips, wide=True)
    missing = ["No policy that aligns with ViewNet was simulated."] * (not found.aligned)
    return Section("alignment", "Alignment", [gallery], missing)


def _cost(rows: Sequence[Row], found: Measured) -> Section:
    missing = _lacking("No bundle at hand", (row for row in rows if not row.with_bundle))
    untimed = (r for r in rows if r.with_bundle and "Actor, ms" not in found.costs.get(str(r), ()))
    missing += _lacking("No latency", untimed)
    return Section("cost", "Cost", [cost_table(rows, found.costs, hardware())], missing)


def _failures(rows: Sequence[Row], found: Measured) -> Section:
    text = (
        "The first failures of each cause, again in real time. Left, the arm, its objects and the "
        "camera, without other scenery. Middle, the raw cloud. Right, the aligned one, with the "
        "policy's points in orange."
    )
    table, gallery = failure_table(rows), Gallery("Replays", text, found.replays, wide=True)
    failed = any(line["Failures"] for line in table.rows)
    missing = ["No failure was replayed."] * (failed and not found.replays)
    return Section(
        "failures", "Failures", [table, gallery], missing if table.rows else ["No evaluation."]
    )


def _lacking(what: str, rows: Iterable[Row]) -> list[str]:
    names = list(map(str, rows))
    more = f"; and {len(names) - _LISTED} more" * (len(names) > _LISTED)
    return [f"{what}: {'; '.join(names[:_LISTED])}{more}."] * bool(names)


def _file(*parts: object) -> str:
    """A name that is safe on any file system."""
    return re.sub(r"[^a-z0-9]+", "-", " ".join(map(str, parts)).lower()).strip("-")[:100]
