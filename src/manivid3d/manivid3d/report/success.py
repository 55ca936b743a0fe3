"""Success: over seeds, beside the paper's figures, against a reference, and run by run."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from manivid3d.report.records import Condition
from manivid3d.report.runs import Row, differences, unique
from manivid3d.report.stats import paired_difference, wilson
from manivid3d.report.table import Cell, Table
from manivid3d_core.errors import unknown_name
from manivid3d_sim.sweep.results import PAPER_RATES

_TABLE_II = {"bc": 78.4, "dp3": 18.0}  # on Cube Lift
_ABLATED = ("cube-lift", "pick-place", "laptop-close")
_TABLE_IV = {
    "no ViewNet": (58.4, 48.8, 64.0),
    "no invariance": (87.2, 86.8, 91.6),
    "β = 0": (89.8, 86.2, 92.6),
    "β = 1": (90.8, 89.6, 95.2),
    "β = 10": (87.6, 85.2, 91.2),
    "3D STN": (78.4, 69.6, 86.4),
}
_FROM_REWARD = ("sac", "ppo", "distil", "drqv2")
_PAPER_NOTE = (
    "The paper's figure is that of its nearest row. It is from its own scenes and, in its code, "
    "looser success tests: context for the paper views, not a like-for-like comparison."
)
_GIVEN_NOTE = (
    "Given: true poses are the simulator's camera extrinsics, which no uncalibrated camera has; "
    "demonstrations were imitated, or seeded the replay; an expert's labels are DAgger's."
)


def heading(row: Row) -> dict[str, Cell]:
    """The cells that begin a row in every table."""
    return {"Task": row.task, "Variant": row.name, "Given": row.given}


def given_to(tasks: Sequence[Any]) -> str:
    """The privileged inputs to state beside a mean over tasks."""
    counts = Counter(task.given for task in tasks if task.given)
    return "; ".join(given + f" in {n}" * (n < len(tasks)) for given, n in counts.items())


def paper_figure(row: Row) -> str | None:
    """The figure of the paper's row that these settings stand for, if there is one."""
    recipe, algo = row.recipe, str(row.recipe.get("algo"))
    if algo in _TABLE_II and row.task == "cube-lift" and row.given == "demonstrations":
        return f"{_TABLE_II[algo]} (Table II)"
    beta, pose = recipe.get("losses.beta_max"), recipe.get("align.pose")
    if algo not in _FROM_REWARD or pose == "true":
        return None
    removed = {
        "3D STN" if recipe.get("network.transformer") else "no ViewNet": pose == "camera",
        "no invariance": recipe.get("losses.invariance") == 0,
        f"β = {beta}".removesuffix(".0"): beta in (0, recipe.get("losses.beta_min")),
    }
    match [name for name, holds in removed.items() if holds]:
        case [] if row.task in PAPER_RATES:
            return f"{100 * PAPER_RATES[row.task]:.1f} (Table I)"
        case [name] if name in _TABLE_IV and row.task in _ABLATED:
            return f"{_TABLE_IV[name][_ABLATED.index(row.task)]} (Table IV)"
    return None


def success_table(rows: Sequence[Row]) -> Table:
    """A column for each evaluation, but for those at one yaw."""
    conditions = unique(c for row in rows for c in row.conditions if c.yaw is None)
    conditions.sort(key=lambda condition: (len(condition.extras), condition.views != "paper"))
    rows = [row for row in rows if set(row.conditions) & set(conditions)]
    lines: list[dict[str, Cell]] = []
    for row in rows:
        cells = {f"{c}, %": _cell(row, c) if row.outcomes(c) else None for c in conditions}
        paper = {"The paper, %": paper_figure(row)}
        lines.append({**heading(row), "Seeds": len(row.runs), **cells, **paper})
    for name in unique(row.name for row in rows):
        if len(tasks := [row for row in rows if row.name == name]) > 1:
            means = {f"{c}, %": _mean(tasks, c) for c in conditions}
            first = {"Task": f"mean of {len(tasks)}", "Variant": name, "Given": given_to(tasks)}
            lines.append({**first, **means})
    counts = sorted(
        {row.succeeded(c).shape[1] for row in rows for c in conditions if row.outcomes(c)}
    )
    notes = [
        "Mean ± standard deviation over seeds, then the 95% Wilson interval. Seeds play the same "
        f"episodes ({' or '.join(map(str, counts))} a cell), so the interval counts each once; it "
        "does not cover the spread over seeds."
    ]
    notes += [_GIVEN_NOTE] * any(row.given for row in rows)
    notes += [_PAPER_NOTE] * any(map(paper_figure, rows))
    return Table("success", "Success by task and variant", lines, notes)


def _cell(row: Row, condition: Condition) -> str:
    outcomes = row.succeeded(condition)
    mean, low, high = np.multiply(wilson(outcomes.mean(), outcomes.shape[1]), 100)
    spread = f" ± {100 * outcomes.mean(1).std(ddof=1):.1f}" if len(outcomes) > 1 else ""
    part = f", {len(outcomes)} of {len(row.runs)} seeds" * (len(outcomes) < len(row.runs))
    return f"{mean:.1f}{spread} ({low:.1f}–{high:.1f}){part}"


def _mean(tasks: Sequence[Row], condition: Condition) -> str | None:
    rates = [row.succeeded(condition).mean() for row in tasks if row.outcomes(condition)]
    part = f", {len(rates)} of {len(tasks)} tasks" * (len(rates) < len(tasks))
    return f"{100 * np.mean(rates):.1f}{part}" if rates else None


def references(rows: Sequence[Row], label: str | None) -> dict[str, Row]:
    """Each task's reference row: the variant called `label`, or else the first."""
    if label is not None and label not in (names := [row.name for row in rows]):
        raise unknown_name("variant for --reference:", label, set(names))
    return {row.task: row for row in reversed(rows) if label in (None, row.name)}


def comparison(row: Row, ours: Condition, reference: Row, theirs: Condition) -> dict[str, Cell]:
    """The cells of one paired difference."""
    first, second = row.succeeded(ours), reference.succeeded(theirs)
    common = min(first.shape[1], second.shape[1])
    gap = paired_difference(first[:, :common], second[:, :common])
    verdict = "higher" if gap.low > 0 else "lower" if gap.high < 0 else "within noise"
    if max(len(first), len(second)) == 1 and verdict != "within noise":
        verdict += ", on one seed"
    return {
        "Seeds": f"{len(first)} and {len(second)}",
        "Episodes": common,
        "Difference, points": 100 * gap.value,
        "95% from": 100 * gap.low,
        "95% to": 100 * gap.high,
        "Verdict": verdict,
    }


def difference_table(rows: Sequence[Row], by_task: dict[str, Row]) -> Table:
    lines: list[dict[str, Cell]] = []
    for task, condition in unique((r.task, c) for r in rows for c in r.conditions if c.yaw is None):
        if (reference := by_task.get(task)) and reference.outcomes(condition):
            lines += [
                {**heading(row), "Against": reference.name, "Evaluation": str(condition)}
                | comparison(row, condition, reference, condition)
                for row in rows
                if row.task == task and row is not reference and row.outcomes(condition)
            ]
    notes = [
        "Both variants play the same episodes. The interval covers the choice of episodes and, "
        "where a side has several seeds, the variance between seeds. With one seed a side it says "
        "nothing of how another training would do.",
        "Within noise means that the interval includes zero, not that the variants are equal. "
        "Intervals are not corrected for the number of comparisons.",
    ]
    return Table("differences", "Paired differences from the reference variant", lines, notes)


def run_table(rows: Sequence[Row]) -> Table:
    lines: list[dict[str, Cell]] = []
    for row in rows:
        for run in row.runs:
            for condition, outcome in run.outcomes.items():
                rate = wilson(outcome.successes / outcome.episodes, outcome.episodes)
                line = heading(row) | {"Seed": run.seed, "Evaluation": str(condition)}
                line |= {"Successes": outcome.successes, "Episodes": outcome.episodes}
                line |= {"Success, %": 100 * rate.value}
                lines.append(line | {"95% from": 100 * rate.low, "95% to": 100 * rate.high})
    return Table("runs", "Every run and evaluation", lines, ["Wilson intervals."], folded=True)


def settings_table(rows: Sequence[Row], by_task: dict[str, Row]) -> Table:
    """Each variant's differences from its reference, such as a budget that its name omits."""
    lines: list[dict[str, Cell]] = []
    for row in rows:
        if (reference := by_task.get(row.task)) and row.recipe and reference.recipe:
            lines += [
                {
                    "Task": row.task,
                    "Variant": row.name,
                    "Setting": name,
                    "Value": str(value),
                    "The reference's": str(reference.recipe[name]),
                }
                for name, value in differences(row.recipe, reference.recipe).items()
                if name in row.recipe and name in reference.recipe
            ]
    notes = ["Settings that only one of the two learners has are left out."]
    return Table("settings", "Settings that differ from the reference's", lines, notes, folded=True)
