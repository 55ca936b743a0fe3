"""Success against the camera's yaw, and against the choice of reference view (Fig. 4)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from manivid3d.report.charts import Line
from manivid3d.report.records import Condition
from manivid3d.report.runs import Row, differences, spelled, unique
from manivid3d.report.stats import Estimate, wilson
from manivid3d.report.success import comparison, given_to, heading
from manivid3d.report.table import Cell, Table

_PAPER_SPAN = 75  # degrees


class Series(NamedTuple):
    """One row's success by degrees of yaw, or the mean of several rows'."""

    task: str
    variant: str
    given: str
    condition: Condition
    rates: dict[float, Estimate]
    episodes: dict[float, int]
    """By yaw, the number of distinct episodes. Every seed plays the same ones."""

    def line(self, label: str) -> Line:
        angles = sorted(self.rates)
        return Line(label, np.array(angles), *100 * np.array([self.rates[a] for a in angles]).T)

    def cells(self) -> dict[str, Cell]:
        names = ("Task", "Variant", "Given", "Evaluation")
        return dict(zip(names, map(str, self[:4]), strict=True))


def at_angles(rows: Sequence[Row]) -> list[Series]:
    """Series from evaluations at fixed yaws, then each variant's mean at its tasks' shared yaws."""
    found = []
    for row in rows:
        for base in unique(c._replace(yaw=None) for c in row.conditions if c.yaw is not None):
            angles = [c.yaw for c in row.conditions if c[:2] == base[:2] and c.yaw is not None]
            outcomes = {angle: row.succeeded(base._replace(yaw=angle)) for angle in angles}
            counts = {angle: each.shape[1] for angle, each in outcomes.items()}
            rates = {angle: wilson(outcomes[angle].mean(), counts[angle]) for angle in angles}
            found.append(Series(row.task, row.name, row.given, base, rates, counts))
    means = []
    groups: dict[tuple[Condition, str], list[Series]] = {}
    # If each task has one policy, they all join one mean, whatever their names.
    for series in found:
        names = [other.task for other in found if other.condition == series.condition]
        variant = series.variant * (len(set(names)) < len(names))
        groups.setdefault((series.condition, variant), []).append(series)
    for (base, _), tasks in groups.items():
        variant = " or ".join(unique(series.variant for series in tasks))
        shared = [a for a in tasks[0].rates if all(a in series.rates for series in tasks)]
        if len(tasks) > 1 and shared:
            counts = {a: sum(series.episodes[a] for series in tasks) for a in shared}
            # Tasks have equal weight, so the harmonic mean is each one's effective episode count.
            worth = {a: len(tasks) ** 2 / sum(1 / s.episodes[a] for s in tasks) for a in shared}
            mean = {a: float(np.mean([s.rates[a].value for s in tasks])) for a in shared}
            rates = {a: wilson(mean[a], worth[a]) for a in shared}
            given = given_to(tasks)
            means.append(Series(f"mean of {len(tasks)}", variant, given, base, rates, counts))
    return found + means


def angle_table(every: Sequence[Series]) -> Table:
    angles, lines = sorted({angle for series in every for angle in series.rates}), []
    for series in every:
        rates = {angle: 100 * rate.value for angle, rate in series.rates.items()}
        near = [rate for angle, rate in rates.items() if angle <= _PAPER_SPAN]
        line = series.cells() | {"Episodes an angle": min(series.episodes.values())}
        line |= {f"{angle:g}°": rates.get(angle) for angle in angles}
        lines.append(line | {"Range, 0 to 75°": max(near) - min(near) if len(near) > 1 else None})
    notes = [
        "Success in percent, as a mean over seeds, with the camera at that yaw to either side of "
        "the reference view. The range is the highest rate less the lowest, in points, over the "
        "angles measured up to 75°. The paper's is 6.7, for the mean of its five AIRBOT tasks."
    ]
    return Table("yaw", "Success against yaw", lines, notes)


def in_sectors(rows: Sequence[Row]) -> list[Series]:
    """Series from the yaw sectors of each row's widest evaluation, where no yaw was fixed."""
    found, tasks = [], {row.task for row in rows if all(c.yaw is None for c in row.conditions)}
    for row in rows:
        usable = [c for c in row.conditions if c.yaw is None and "blind" not in c.extras]
        if usable and row.task in tasks:
            condition = min(usable, key=lambda c: (c.views != "orbit", len(c.extras)))
            sectors: dict[float, list[tuple[int, int]]] = {}
            for outcome in row.outcomes(condition):
                for one in outcome.by_yaw:
                    counts = one.successes, one.episodes
                    sectors.setdefault(sum(one.degrees) / 2, []).append(counts)
            played = {middle: min(n for _, n in seeds) for middle, seeds in sectors.items()}
            rates = {
                middle: wilson(float(np.mean([won / n for won, n in seeds])), played[middle])
                for middle, seeds in sectors.items()
            }
            found += [Series(row.task, row.name, row.given, condition, rates, played)] * bool(rates)
    return found


def sector_table(every: Sequence[Series]) -> Table:
    middles = sorted({middle for series in every for middle in series.rates})
    lines = []
    for series in every:
        cells = {m: f"{100 * r.value:.1f} ({series.episodes[m]})" for m, r in series.rates.items()}
        lines.append(series.cells() | {f"{m - 15:g} to {m + 15:g}°": cells.get(m) for m in middles})
    notes = [
        "Success in percent, as a mean over seeds; in brackets, the episodes whose camera happened "
        "to stand in that sector, on either side. Sectors hold different episodes."
    ]
    return Table("yaw-sectors", "Success by sector of yaw", lines, notes)


class Pair(NamedTuple):
    """Two trainings that differ in their reference view, and what each is judged on."""

    frontal: Row
    frontal_views: Condition
    lateral: Row
    lateral_views: Condition


def reference_pairs(rows: Sequence[Row]) -> list[Pair]:
    """Each row trained on `lateral` views, with the most similar one trained on `paper` views."""
    pairs = []
    for lateral in (row for row in rows if row.recipe.get("views") == "lateral"):
        rivals = [r for r in rows if (r.task, r.recipe.get("views")) == (lateral.task, "paper")]
        if rivals:
            frontal = min(rivals, key=lambda r: len(differences(r.recipe, lateral.recipe)))
            for ours in (c for c in lateral.conditions if c.yaw is None):
                own = [ours._replace(views="paper")] * (ours.views == "lateral")
                pairs += [
                    Pair(frontal, c, lateral, ours) for c in (*own, ours) if frontal.outcomes(c)
                ]
    return sorted(pairs, key=lambda pair: pair.frontal_views == pair.lateral_views)


def reference_table(pairs: Sequence[Pair]) -> Table:
    lines = []
    for frontal, theirs, lateral, ours in pairs:
        others = differences(lateral.recipe, frontal.recipe)
        del others["views"]
        line = heading(lateral) | {"Against": frontal.name, "Also differs in": spelled(others)}
        line["Evaluation"] = str(ours if ours == theirs else ours._replace(views="each its own"))
        line["Frontal, %"] = 100 * float(frontal.succeeded(theirs).mean())
        line["Lateral, %"] = 100 * float(lateral.succeeded(ours).mean())
        lines.append(line | comparison(lateral, ours, frontal, theirs))
    notes = [
        "Lateral less frontal, on paired episodes. Each its own: the views that it was trained on, "
        "within 60° of its reference camera. The paper gained 0.8 points, where Maniwhere lost 8.8."
    ]
    return Table("reference-view", "A frontal against a 60° lateral reference view", lines, notes)
