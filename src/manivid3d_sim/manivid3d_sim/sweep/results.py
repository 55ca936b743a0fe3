"""A sweep's results, gathered from its folder: every run, then mean and spread over seeds."""

import shlex
import statistics
import sys
from collections.abc import Mapping, Sequence
from importlib import metadata
from itertools import groupby
from pathlib import Path
from typing import Any

from manivid3d_core.storage import Format
from manivid3d_sim.evaluation.protocol import outcome
from manivid3d_sim.sweep.folder import RunFolder, read_shard
from manivid3d_sim.sweep.plan import Plan, PlannedRun

SWEEP = Format("sweep")
RESULTS_FILE = "results.json"
PAPER_RATES = {
    "reach": 0.992,
    "cube-lift": 0.92,
    "pick-place": 0.912,
    "button-press": 0.988,
    "laptop-close": 0.956,
    "drawer-open": 0.856,
    "reach-dex": 0.996,
    "button-press-dex": 0.984,
    "pick-place-dex": 0.888,
    "hand-over-dual": 0.956,
}
"""Table I of Li et al."""
_SEEDED_NOTE = "* Demonstrations seeded its replay."
_PAPER_NOTE = "The paper's figures are from its own scenes and, in its code, looser success tests."


def gather(plan: Plan, out: Path, errors: Mapping[str, str]) -> dict[str, Any]:
    """All that is finished of `plan`. `errors` says, by name, why runs failed."""
    runs = [_run(plan, out, run, errors.get(run.name)) for run in plan.runs]
    return {
        "command": shlex.join([Path(sys.argv[0]).name, *sys.argv[1:]]),
        "release": metadata.version("manivid3d"),
        "complete": all(run["status"] == "finished" for run in runs),
        "evaluations": {e.label: e.settings.model_dump(mode="json") for e in plan.evaluations},
        "groups": [
            _group(plan, list(group))
            for _, group in groupby(runs, lambda run: (run["task"], run["variant"]))
        ],
        "runs": runs,
    }


def _run(plan: Plan, out: Path, run: PlannedRun, error: str | None) -> dict[str, Any]:
    folder, evaluations = RunFolder.of(out, run), {}
    manifest, due = folder.manifest(run), plan.evaluations_of(run)
    for evaluation in due if manifest else ():
        shards = [read_shard(path) for path in folder.shards(evaluation).values()]
        if all(shards):  # An incomplete evaluation has no result.
            episodes = [episode for shard in shards for episode in shard or ()]
            evaluations[evaluation.label] = outcome(run.task, evaluation.settings, episodes)
    finished = manifest is not None and len(evaluations) == len(due)
    return {
        "task": run.task,
        "variant": run.variant,
        "seed": run.settings.seed,
        "status": "finished" if finished else "failed" if error else "unfinished",
        "error": None if finished else error,
        "policy": str(folder.policy.relative_to(out)),
        "commit": manifest and manifest.provenance.get("commit"),
        "training_seconds": manifest and manifest.provenance.get("seconds"),
        "training_cpu_seconds": manifest and manifest.provenance.get("cpu_seconds"),
        "started_at_steps": folder.starts(),
        "settings": run.settings.model_dump(mode="json", exclude={"threads"}),
        "evaluations": evaluations,
    }


def _group(plan: Plan, runs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """One task and variant, over its seeds."""
    done = [run["evaluations"] for run in runs]
    return {
        "task": runs[0]["task"],
        "variant": runs[0]["variant"],
        "seeds": [run["seed"] for run in runs],
        "paper_rate": PAPER_RATES.get(runs[0]["task"]),
        "demonstrated": bool(runs[0]["settings"].get("demonstrated")),
        "training_seconds": spread([run["training_seconds"] for run in runs]),
        "success_rate": {
            e.label: spread([found.get(e.label, {}).get("success_rate") for found in done])
            for e in plan.evaluations
        },
    }


def spread(values: Sequence[float | None]) -> dict[str, Any]:
    """Statistics of the values that are not None. `std` is the sample's, so it needs two."""
    known = [value for value in values if value is not None]
    return {
        "count": len(known),
        "mean": statistics.fmean(known) if known else None,
        "std": statistics.stdev(known) if len(known) > 1 else None,
        "min": min(known, default=None),
        "max": max(known, default=None),
    }


def table(results: Mapping[str, Any]) -> str:
    """Success in percent for each task and variant, each variant's mean, and the failed runs."""
    groups = results["groups"]
    rows = [["task", "variant", "seeds", "training, s"]]
    rows[0] += [f"{label}, %" for label in (*results["evaluations"], "the paper")]
    for group in groups:
        seeds = len(group["seeds"])
        cells = [_cell(rate, seeds, 100) for rate in group["success_rate"].values()]
        training, paper = _cell(group["training_seconds"], seeds, 1), _mean([group["paper_rate"]])
        task = group["task"] + "*" * group["demonstrated"]
        rows.append([task, group["variant"], str(seeds), training, *cells, paper])
    for variant in dict.fromkeys(group["variant"] for group in groups):
        if len(tasks := [group for group in groups if group["variant"] == variant]) > 1:
            rates = [[t["success_rate"][e]["mean"] for t in tasks] for e in results["evaluations"]]
            rates.append([task["paper_rate"] for task in tasks])
            rows.append(["mean", variant, "", "", *map(_mean, rates)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    lines += [_PAPER_NOTE] * any(group["paper_rate"] for group in groups)
    lines += [_SEEDED_NOTE] * any(group["demonstrated"] for group in groups)
    fault = "{status}: {task}, {variant}, seed {seed}: {error}"
    return "\n".join([*lines, *(fault.format(**run) for run in results["runs"] if run["error"])])


def _mean(rates: Sequence[float | None]) -> str:
    return _cell(spread(rates) | {"std": None}, len(rates), 100)


def _cell(figure: Mapping[str, Any], seeds: int, scale: int) -> str:
    if not figure["count"]:
        return "-"
    std = "" if figure["std"] is None else f" ± {figure['std'] * scale:.1f}"
    part = f" ({figure['count']} of {seeds})" if figure["count"] < seeds else ""
    return f"{figure['mean'] * scale:.1f}{std}{part}"
