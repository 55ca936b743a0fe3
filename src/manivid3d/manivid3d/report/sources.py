"""Reads a report's sources: sweeps, bundles, and stored results of `eval` and `probe`."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from manivid3d.cli.common import RESULT
from manivid3d.report import check_source
from manivid3d.report.records import STILL_CLUTTER, Outcome, Probe, Provenance, SweepResults
from manivid3d.report.runs import (
    Row,
    Run,
    differences,
    is_path,
    merge,
    recipe_of,
    same_path,
    spelled,
)
from manivid3d_core.bundles import Manifest, is_bundle, locate, shipped
from manivid3d_core.errors import InputError, ManividError
from manivid3d_core.storage import parse_json, read_bytes
from manivid3d_sim.sweep.index import INDEX_FILE
from manivid3d_sim.sweep.plan import DEFAULT, MAX_RUNS
from manivid3d_sim.sweep.results import RESULTS_FILE, SWEEP
from manivid3d_sim.training.recipe import train_settings


def read_sources(sources: Sequence[str]) -> tuple[list[Row], list[str]]:
    """The rows, and notes on what the sources lack."""
    if len(sources) > MAX_RUNS:
        raise InputError(f"that is {len(sources):,} sources, and a report takes {MAX_RUNS:,}")
    reader = _Reader()
    for source in dict.fromkeys(sources):
        reader.read(source)
    if not reader.runs:
        raise InputError("no source holds a trained policy, or a result of sweep, eval or probe")
    if len({(run.place, run.task) for run in reader.runs}) > MAX_RUNS:
        raise InputError(f"a report takes {MAX_RUNS:,} runs at most")
    for run in reader.runs:
        timed = (seconds for out, seconds in reader.trainings if same_path(out, run.place))
        run.seconds = run.seconds or next(timed, None)
    if skipped := ", ".join(reader.skipped):
        reader.notes.append(f"Skipped, as no result of sweep, train, eval or probe: {skipped}.")
    return merge(reader.runs, reader.notes), reader.notes


class _Reader:
    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.notes: list[str] = []
        self.skipped: list[str] = []
        self.trainings: list[tuple[str, float | None]] = []
        """The folder and the seconds of each stored result of `train`."""

    def read(self, source: str) -> None:
        try:
            path = Path(source).expanduser()
            if source in shipped():
                # As in other commands, a task's name wins. ./NAME means the folder.
                self.runs.append(_bundle(shipped()[source]))
            elif path.is_file():
                self._file(path)
            elif not path.is_dir():
                check_source(source)
            elif not self._folder(path):
                inside = [self._folder(each) for each in sorted(path.iterdir()) if each.is_dir()]
                files = [each for each in sorted(path.glob("*.json")) if each.is_file()]
                for file in files:
                    self._file(file)
                if not (any(inside) or files):
                    locate(path)  # This raises, with advice if the run is unfinished.
        except (OSError, RuntimeError) as error:
            raise InputError(f"cannot read {source}: {error}") from None

    def _folder(self, path: Path) -> bool:
        """Read a bundle's or a sweep's folder. False if `path` is neither."""
        if is_bundle(path):
            self.runs.append(_bundle(path))
        elif (path / RESULTS_FILE).is_file():
            first = len(self.runs)
            self._file(path / RESULTS_FILE)
            listed = {run.folder for run in self.runs[first:]}
            if others := set(_trained(path)) - listed:
                self.notes.append(
                    f"{path} holds {len(others)} more trained runs than its {RESULTS_FILE} lists; "
                    "they count only if another source names them."
                )
        elif (path / INDEX_FILE).is_file():
            self.notes.append(f"{path} has no {RESULTS_FILE}, so only its bundles were read.")
            self.runs += map(_bundle, _trained(path))
        else:
            return False
        return True

    def _file(self, path: Path) -> None:
        content = parse_json(path, read_bytes(path, 64 << 20))
        kind = content.get("format") if isinstance(content, dict) else None
        known = {each.stamp({})["format"]: each for each in (RESULT, SWEEP)}
        if not isinstance(kind, str) or kind not in known:
            hint = "; give its folder" if kind == "manivid3d/bundle" else ""
            raise InputError(f"{path} is not a ManiVID-3D result or sweep file{hint}")
        content = known[kind].unstamp(path, content)
        command = content.get("command")
        if isinstance(content.get("output"), dict):
            # The stored benchmarks wrap a result like this.
            output = content["output"]
            content = RESULT.migrate(path, output, output.get("version", 1))
        if "runs" in content and "groups" in content:
            self._sweep(path, SweepResults.parse(content, str(path)))
        elif "probes" in content:
            probe = Probe.parse(content, str(path))
            run = _run(probe.task, probe.policy, probe.provenance)
            run.probes[probe.views, probe.seed] = probe
            self.runs.append(run)
        elif "by_yaw" in content:
            outcome = Outcome.parse(content, str(path))
            run = _evaluated(path, outcome.task, content.get("policy"), command)
            run.outcomes[outcome.condition] = outcome
            self.runs.append(run)
        elif {"out", "steps", "seconds"} <= content.keys():
            seconds = Provenance.parse(content, str(path)).seconds
            self.trainings.append((str(content["out"]), seconds))
        else:
            self.skipped.append(path.name)

    def _sweep(self, path: Path, results: SweepResults) -> None:
        out = _option(results.command, "--out") or "."
        if unfinished := sum(one.status == "unfinished" for one in results.runs):
            self.notes.append(f"{path}: {unfinished} of {len(results.runs)} runs are unfinished.")
        for one in results.runs:
            if one.error:
                name = f"{one.task}, {one.variant}, seed {one.settings.get('seed')}"
                self.notes.append(f"{name} failed: {one.error}.")
            beside, named = path.parent / one.policy, Path(out, one.policy)
            if one.training_seconds is not None or one.evaluations:
                times = {"seconds": one.training_seconds, "cpu_seconds": one.training_cpu_seconds}
                stored = Provenance.parse(
                    {"settings": one.settings, "still_clutter": one.still_clutter, **times}
                )
                run = _run(
                    one.task, str(beside if is_bundle(beside) else named), stored, one.variant
                )
            elif is_bundle(beside):  # The run was trained after the sweep last wrote its results.
                run = replace(_bundle(beside), label=one.variant)
            else:
                continue
            run.sweep = str(path)
            run.outcomes = {outcome.condition: outcome for outcome in one.evaluations.values()}
            self.runs.append(run)


def _trained(sweep: Path) -> list[Path]:
    return sorted(file.parent.resolve() for file in sweep.glob("runs/*/policy/bundle.json"))


def _bundle(folder: Path) -> Run:
    manifest = Manifest.read(folder)
    return _run(manifest.task, str(folder), Provenance.parse(manifest.provenance, str(folder)))


def _run(task: str, place: str, stored: Provenance, label: str = "") -> Run:
    """A run, linked to the bundle at `place` only if `stored` still describes that bundle."""
    run = Run(task, label, place, seconds=stored.seconds, cpu_seconds=stored.cpu_seconds)
    if stored.settings:
        seed = stored.settings.get("seed")
        run.recipe, run.seed = recipe_of(stored.settings), seed if isinstance(seed, int) else None
        if stored.still_clutter:
            run.recipe["scene"] = f"{run.recipe.get('scene')} ({STILL_CLUTTER})"
    with suppress(InputError, ValueError):
        manifest = Manifest.read(Path(place))
        found = Provenance.parse(manifest.provenance)
        if (manifest.task, found.seconds) == (task, stored.seconds):
            run.folder, run.cpu_seconds = Path(place).resolve(), found.cpu_seconds
    run.label = label or _label(run)
    return run


def _label(run: Run) -> str:
    """A label for a run outside any sweep: its changes, as `sweep --variant` would spell them."""
    if run.folder in [folder.resolve() for folder in shipped().values()]:
        return "shipped"
    with suppress(ManividError):
        if algo := run.recipe.get("algo"):
            usual = train_settings(task=run.task)
            own = recipe_of(train_settings({"algo": algo}, task=run.task).model_dump(mode="json"))
            changes = differences(run.recipe, own | {"algo": usual.algo})
            return spelled({k: v for k, v in changes.items() if not is_path(v)}) or DEFAULT
    return run.place


def _evaluated(path: Path, task: str, policy: Any, command: Any) -> Run:
    """The run whose evaluation is stored at `path`, named after the file if it names no policy."""
    if not policy and command is None:
        name = path.name.partition(".")[0] or path.name
        return Run(task, name, str(path.resolve().with_name(name)))
    place = str(policy or _option(command, "--policy") or shipped().get(task, "shipped"))
    with suppress(InputError, ValueError):
        if (run := _bundle(Path(place))).task == task:
            return run
    return Run(task, place, place)


def _option(command: Any, name: str) -> str | None:
    with suppress(ValueError):
        words = shlex.split(str(command).replace(f" {name}=", f" {name} "))
        return next(iter(words[words.index(name) + 1 :]), None)
    return None
