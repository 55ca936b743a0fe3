"""Runs from many sources, merged: each run once, and each task and variant in one row."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from manivid3d.report.records import Condition, Outcome, Probe
from manivid3d_core.arrays import Array
from manivid3d_core.errors import ManividError
from manivid3d_core.settings import Settings
from manivid3d_policy.learner import find_learner

Recipe = dict[str, Any]
"""Training settings by dotted name, without the seed."""

_INCIDENTAL = ("seed", "threads", "checkpoint_seconds", "device")
_NAMED = 3  # settings in a name


@dataclass
class Run:
    """One trained policy, and all that the sources say of it."""

    task: str
    label: str
    place: str
    """Where its folder is, or was."""
    sweep: str = ""
    """The source whose variant `label` is. Other labels are made up, and yield to it."""
    recipe: Recipe = field(default_factory=dict)
    """Empty if unknown."""
    seed: int | None = None
    seconds: float | None = None
    cpu_seconds: float | None = None
    folder: Path | None = None
    """Its bundle, if that is at hand."""
    outcomes: dict[Condition, Outcome] = field(default_factory=dict)
    probes: dict[tuple[str, int], Probe] = field(default_factory=dict)
    """By views and seed."""


@dataclass
class Row:
    """One task and variant, over its seeds."""

    task: str
    name: str
    runs: list[Run]

    def __str__(self) -> str:
        return f"{self.task}, {self.name}"

    @property
    def recipe(self) -> Recipe:
        return self.runs[0].recipe

    @property
    def conditions(self) -> list[Condition]:
        return unique(condition for run in self.runs for condition in run.outcomes)

    @property
    def with_bundle(self) -> Run | None:
        """The run that stands for the row wherever a policy must be at hand."""
        return next((run for run in self.runs if run.folder), None)

    @property
    def given(self) -> str:
        """The help that it had, and that a policy trained from reward and depth has not."""
        shown = self.recipe.get("demonstrated") or self.recipe.get("demonstrations")
        helps = {"true poses": self.recipe.get("align.pose") == "true", "demonstrations": shown}
        return ", ".join(name for name, had in helps.items() if had)

    def outcomes(self, condition: Condition) -> list[Outcome]:
        return [run.outcomes[condition] for run in self.runs if condition in run.outcomes]

    def succeeded(self, condition: Condition) -> Array:
        """(seeds, episodes) booleans, over the episodes that all those seeds played."""
        outcomes = self.outcomes(condition)
        common = min(outcome.episodes for outcome in outcomes)
        return np.array([outcome.succeeded[:common] for outcome in outcomes])


def unique(items: Iterable[Any]) -> list[Any]:
    return list(dict.fromkeys(items))


def recipe_of(stored: Mapping[str, Any] | Settings) -> Recipe:
    """Parsing gives each newer setting its default, so that releases can be compared."""
    if not isinstance(stored, Settings):
        with suppress(ManividError):  # its learner is not installed, or is a later release's
            stored = find_learner(str(stored.get("algo"))).Settings.parse(stored)
    values = stored.model_dump(mode="json") if isinstance(stored, Settings) else stored
    return {name: value for name, value in _flat(values).items() if name not in _INCIDENTAL}


def differences(recipe: Recipe, other: Recipe) -> Recipe:
    """The settings in which the first is not like the second."""
    names = unique(["algo", *recipe, *other])
    return {n: recipe.get(n) for n in names if not _alike(recipe.get(n), other.get(n))}


def spelled(changes: Recipe) -> str:
    pairs = [f"{k}={str(v).lower() if isinstance(v, bool) else v}" for k, v in changes.items()]
    return ",".join(pairs[:_NAMED]) + ",…" * (len(pairs) > _NAMED)


def same_path(one: str, other: str) -> bool:
    """Stored results may have lost the beginning of a path."""
    return one == other or one.endswith(f"/{other}") or other.endswith(f"/{one}")


def merge(runs: Sequence[Run], notes: list[str]) -> list[Row]:
    """Rows by task, in the order in which the sources name them."""
    rows: list[Row] = []
    order: dict[int, int] = {}
    names: dict[tuple[str, str], str] = {}
    # A sweep's own labels come first, and a run of unknown settings can only join a known one.
    for index, run in sorted(enumerate(runs), key=lambda r: (not r[1].sweep, not r[1].recipe)):
        if (row := _row_of(run, rows)) is None:
            key = run.sweep or run.place, run.label
            if key not in names:
                names[key] = _name([r for r in runs if (r.sweep or r.place, r.label) == key], rows)
            rows.append(row := Row(run.task, names[key], []))
        order[id(row)] = min(order.get(id(row), index), index)
        if twin := next((known for known in row.runs if _is_twin(run, known)), None):
            _absorb(twin, run, notes)
        else:
            row.runs.append(run)
    for row in rows:
        row.runs.sort(key=lambda run: run.seed or 0)
    tasks = unique(run.task for run in runs)
    return sorted(rows, key=lambda row: (tasks.index(row.task), order[id(row)]))


def _row_of(run: Run, rows: Sequence[Row]) -> Row | None:
    def holds(row: Row) -> bool:
        if not run.recipe:
            return any(_is_twin(run, known) for known in row.runs)
        return not differences(run.recipe, row.recipe)

    return next((row for row in rows if row.task == run.task and holds(row)), None)


def _is_twin(run: Run, known: Run) -> bool:
    """Within one row."""
    return run.seed == known.seed if run.recipe else same_path(run.place, known.place)


def _name(variant: Sequence[Run], rows: Sequence[Row]) -> str:
    """One for all the tasks of a source's variant. Two sweeps may each have a `default`."""
    homes = [_row_of(run, rows) for run in variant]
    new = {run.task: run for run, home in zip(variant, homes, strict=True) if home is None}
    taken = {row.name: row for row in rows if row.task in new}
    name = next((home.name for home in homes if home), variant[0].label)
    if rival := taken.get(name):
        changes = differences(new[rival.task].recipe, rival.recipe) if rival.recipe else {}
        name = f"{variant[0].label} ({spelled(changes) or variant[0].place})"
    while name in taken:
        name += "′"
    return name


def _absorb(run: Run, twin: Run, notes: list[str]) -> None:
    """Of two evaluations under one condition, the longer holds the shorter."""
    for condition, outcome in twin.outcomes.items():
        kept = run.outcomes.setdefault(condition, outcome)
        common = min(kept.episodes, outcome.episodes)
        if (kept.succeeded[:common] != outcome.succeeded[:common]).any():
            notes.append(
                f"{run.place} and {twin.place} have the same settings and seed, yet two results "
                f"for {condition}; the longer counts, or else the first."
            )
        run.outcomes[condition] = max(kept, outcome, key=lambda each: each.episodes)
    for key, probe in twin.probes.items():
        run.probes[key] = max(run.probes.get(key, probe), probe, key=lambda each: each.episodes)
    run.folder, run.seconds = run.folder or twin.folder, run.seconds or twin.seconds
    run.cpu_seconds = run.cpu_seconds or twin.cpu_seconds


def _alike(one: Any, other: Any) -> bool:
    paths = isinstance(one, str) and isinstance(other, str) and bool(one and other)
    return same_path(one, other) if paths else bool(one == other)


def _flat(values: Mapping[str, Any], prefix: str = "") -> Recipe:
    flat: Recipe = {}
    for name, value in values.items():
        flat |= (
            _flat(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
        )
    return flat
