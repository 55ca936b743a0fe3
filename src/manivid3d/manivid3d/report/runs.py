"""Runs from many sources, merged: each run once, and each task and variant in one row."""

import copy
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from manivid3d.report.records import Condition, Outcome, Probe
from manivid3d_core.arrays import Array
from manivid3d_core.errors import InputError, ManividError, unknown_name
from manivid3d_core.migrations import training_from_1
from manivid3d_policy.learning.learner import find_learner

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
    """The sweep that gave `label`. Without one, the label is generated, and a sweep's wins."""
    recipe: Recipe = field(default_factory=dict)
    """The training settings; empty if they are unknown."""
    seed: int | None = None
    seconds: float | None = None
    cpu_seconds: float | None = None
    folder: Path | None = None
    """The bundle's folder, if it still exists."""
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
        """The first run whose bundle exists, which represents the row in simulations."""
        return next((run for run in self.runs if run.folder), None)

    @property
    def given(self) -> str:
        """The privileged inputs of the row's training, beyond reward and depth."""
        shown = self.recipe.get("demonstrated") or self.recipe.get("demonstrations")
        helps = {"true poses": self.recipe.get("align.pose") == "true", "demonstrations": shown}
        helps["an expert's labels"] = self.recipe.get("dagger")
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


def recipe_of(stored: Mapping[str, Any]) -> Recipe:
    """The settings in today's terms, so that runs of different releases can be compared."""
    stored = copy.deepcopy(dict(stored))
    with suppress(AttributeError, TypeError):  # Parsing below refuses such settings too.
        training_from_1(stored)  # A result quotes settings without saying of which version.
    values = _flat(stored)
    with suppress(ManividError):  # Its learner is not installed, or is a later release's.
        parsed = find_learner(str(stored.get("algo"))).Settings.parse(stored)
        # Parsing would put the current folder before a relative path.
        texts = {name: value for name, value in values.items() if isinstance(value, str)}
        values = _flat(parsed.model_dump(mode="json")) | texts
    return {name: value for name, value in values.items() if name not in _INCIDENTAL}


def differences(recipe: Recipe, other: Recipe) -> Recipe:
    """The settings of `recipe` that differ from those of `other`."""
    names = [n for n in {"algo": "", **recipe, **other} if recipe.get(n) != other.get(n)]
    return {n: recipe.get(n) for n in names if not _same_file(recipe.get(n), other.get(n))}


def spelled(changes: Recipe) -> str:
    pairs = [f"{k}={str(v).lower() if isinstance(v, bool) else v}" for k, v in changes.items()]
    return ",".join(pairs[:_NAMED]) + ",…" * (len(pairs) > _NAMED)


def same_path(one: str, other: str) -> bool:
    """Whether one path ends with the other, since stored results may hold relative paths."""
    return one == other or one.endswith(f"/{other}") or other.endswith(f"/{one}")


def is_path(value: Any) -> bool:
    return isinstance(value, str) and "/" in value


def merge(runs: Sequence[Run], notes: list[str]) -> list[Row]:
    """Rows by task, in the order in which the sources name them."""
    variants: dict[tuple[str, str], list[Run]] = {}
    for run in runs:
        variants.setdefault((run.sweep or run.place, run.label), []).append(run)
    rows: list[Row] = []
    order, index = dict[int, int](), {id(run): place for place, run in enumerate(runs)}
    # A sweep's own labels come first, and a run of unknown settings can only join a known one.
    for variant in sorted(variants.values(), key=lambda v: (not v[0].sweep, not v[0].recipe)):
        name = _name(variant, rows)
        for run in variant:
            if (row := _row_of(run, variant, rows)) is None:
                rows.append(row := Row(run.task, name, []))
            order[id(row)] = min(order.get(id(row), len(runs)), index[id(run)])
            if twin := next((known for known in row.runs if _is_twin(run, known)), None):
                _absorb(twin, run, notes)
            else:
                row.runs.append(run)
    for row in rows:
        row.runs.sort(key=lambda run: run.seed or 0)
    if files := unique(
        n for row in rows for r in row.runs for n in differences(r.recipe, row.recipe)
    ):
        notes.append(f"Some rows join seeds that each had their own {' or '.join(files)}.")
    tasks = unique(run.task for run in runs)
    return sorted(rows, key=lambda row: (tasks.index(row.task), order[id(row)]))


def rename(rows: Sequence[Row], renamings: Sequence[str]) -> dict[str, str]:
    """Apply each `OLD->NEW`, and return the new names by the old ones."""
    names, old_names = {}, {row.name for row in rows}
    for text in renamings:
        old, _, new = map(str.strip, text.rpartition("->"))
        if not (old and new):
            raise InputError(f"--rename takes OLD->NEW, in quotes, not {text!r}")
        if old not in old_names:
            raise unknown_name("variant for --rename:", old, old_names)
        names[old] = new
    for row in rows:
        row.name = names.get(row.name, row.name)
    if twice := [row for row, count in Counter(map(str, rows)).items() if count > 1]:
        raise InputError(f"--rename makes two rows of one name: {twice[0]}")
    return names


def _row_of(run: Run, variant: Sequence[Run], rows: Sequence[Row]) -> Row | None:
    """The row with the run's settings, or else one of its label that differs only in file paths."""
    rows = [row for row in rows if row.task == run.task]
    home = next((row for row in rows if any(_is_twin(run, known) for known in row.runs)), None)
    if home or not run.recipe:
        return home
    rows = [row for row in rows if all(known.seed != run.seed for known in row.runs)]
    for row in rows:
        if any(not differences(run.recipe, known.recipe) for known in row.runs):
            return row
    seeds = {each.seed for each in variant if each.task == run.task}
    for row in rows:
        changes = differences(run.recipe, row.recipe)
        files = all(is_path(value) and is_path(row.recipe.get(n)) for n, value in changes.items())
        if files and all(r.label == run.label and r.seed not in seeds for r in row.runs):
            return row
    return None


def _is_twin(run: Run, known: Run) -> bool:
    if not run.recipe:
        return same_path(run.place, known.place)
    return run.seed == known.seed and not differences(run.recipe, known.recipe)


def _name(variant: Sequence[Run], rows: Sequence[Row]) -> str:
    """A unique name for a variant, across its tasks. Two sweeps may each have a `default`."""
    homes = [_row_of(run, variant, rows) for run in variant]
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
    """Merge `twin` into `run`. The longer of two evaluations includes the shorter, and is kept."""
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


def _same_file(one: Any, other: Any) -> bool:
    return all(isinstance(path, str) and path for path in (one, other)) and same_path(one, other)


def _flat(values: Mapping[str, Any], prefix: str = "") -> Recipe:
    flat: Recipe = {}
    for name, value in values.items():
        flat |= (
            _flat(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
        )
    return flat
