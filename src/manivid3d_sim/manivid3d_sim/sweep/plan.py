"""Turns a sweep's options into a checked list of runs and evaluations. It writes no file."""

import hashlib
import itertools
import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from manivid3d_core.errors import InputError, unknown_name
from manivid3d_core.migrations import has_clutter
from manivid3d_core.settings import Settings
from manivid3d_core.storage import read_bytes
from manivid3d_description.load.documents import split_arguments
from manivid3d_description.stored import fingerprint
from manivid3d_perception.viewnet.estimator import FILE_NAME, PoseEstimator
from manivid3d_policy.settings import LearnerSettings, TrainSettings
from manivid3d_sim.backends.base import find_backend
from manivid3d_sim.evaluation.protocol import EvalSettings
from manivid3d_sim.scenes import scene_parts
from manivid3d_sim.sensors.views import find_views
from manivid3d_sim.task import find_task
from manivid3d_sim.training.recipe import check_settings, task_of, train_settings

MAX_RUNS = 1000
MAX_EPISODES = 250_000
"""Episodes over all runs and evaluations. The results list each failure, and must stay readable."""
DEFAULT = "default"
"""The variant or evaluation that changes nothing."""
PHYSICAL = "+physical"
"""Ends the `inputs` of work among clutter, so that none from before it had physics is reused."""


class Identity(Settings):
    """All that decides a run's weights or an evaluation's episodes, and so names its folder."""

    settings: dict[str, Any]
    """The settings that `decisive` selects."""
    inputs: str
    """A digest of the rest: the task, and the content of files that the settings name."""
    digest: str
    """Of both, as they were when the folder was named. A migration of the settings keeps it."""

    @classmethod
    def of(cls, settings: Settings, inputs: str) -> "Identity":
        values = decisive(settings)
        return cls(settings=values, inputs=inputs, digest=digest(values, inputs))


@dataclass(frozen=True)
class PlannedRun:
    task: str
    variant: str
    """The settings that set it apart, as typed."""
    settings: LearnerSettings
    identity: Identity

    @property
    def name(self) -> str:
        """The folder's name. It omits the variant's spelling, so that sweeps can share runs."""
        return f"{self.task}-seed{self.settings.seed}-{self.identity.digest}"

    def __str__(self) -> str:
        return f"{self.task}, {self.variant}, seed {self.settings.seed}"


@dataclass(frozen=True)
class Evaluation:
    label: str
    settings: EvalSettings
    identity: Identity
    robot: str = ""
    """Only this robot's tasks get it; empty for all."""


@dataclass(frozen=True)
class Plan:
    runs: list[PlannedRun]
    evaluations: list[Evaluation]

    def evaluations_of(self, run: PlannedRun) -> list[Evaluation]:
        robot = find_task(run.task).robot
        return [e for e in self.evaluations if e.robot in ("", robot)]


def make_plan(
    tasks: Sequence[str],
    seeds: str = "0",
    grid: Sequence[str] = (),
    variants: Sequence[str] = (),
    evaluations: Sequence[str] = (),
    episodes: int = 100,
    preset: str = "fast",
    config: Path | None = None,
    overrides: Sequence[str] = (),
) -> Plan:
    """The arguments are the text of the command's options."""
    seeded = [_task_and_seeds(task, seeds) for task in tasks]
    axes, variants = [_axis(text) for text in grid], variants or [DEFAULT]
    count = sum(len(seeds) for _, seeds in seeded) * math.prod(map(len, [variants, *axes]))
    if not 1 <= count <= MAX_RUNS:
        raise InputError(f"that is {count:,} runs, and a sweep takes 1 to {MAX_RUNS:,}")
    for override in overrides:
        _refuse_reserved(override.partition("=")[0].strip())
    runs = []
    points = list(itertools.product(*axes))
    for (task, chosen), variant, point in itertools.product(seeded, variants, points):
        pairs = [*_pairs("--variant", variant), *point]
        label = _label(pairs)
        runs += _runs(task, label, _training(task, pairs, preset, config, overrides), chosen)
    planned = [_evaluation(text, episodes) for text in evaluations or [DEFAULT]]
    _refuse_twins("runs", [(run.name, str(run)) for run in runs])
    _refuse_twins("evaluations", [((e.settings, e.robot), e.label) for e in planned])
    robots = {find_task(task).robot for task, _ in seeded}
    for evaluation in planned:
        if evaluation.robot and evaluation.robot not in robots:
            raise unknown_name("robot of these tasks", evaluation.robot, robots)
    plan = Plan(runs, planned)
    total = sum(e.settings.episodes for run in runs for e in plan.evaluations_of(run))
    if total > MAX_EPISODES:
        raise InputError(f"that is {total:,} episodes, and a sweep takes {MAX_EPISODES:,} at most")
    return plan


def digest(*parts: Any) -> str:
    """A short name for some JSON values and bytes."""
    text = json.dumps(parts, sort_keys=True, default=lambda data: hashlib.sha256(data).hexdigest())
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def decisive(settings: Settings) -> dict[str, Any]:
    """The settings that weights or episodes depend on. More episodes can thus be added later."""
    free = {"episodes"} if isinstance(settings, EvalSettings) else {"threads", "checkpoint_seconds"}
    return settings.model_dump(mode="json", exclude=free)


def _task_and_seeds(text: str, seeds: str) -> tuple[str, list[int]]:
    """`TASK`, or `TASK:SEEDS`."""
    task, colon, own = text.partition(":")
    find_task(task)
    seeds = own if colon else seeds
    if not re.fullmatch(r" *[0-9]{1,10} *(, *[0-9]{1,10} *)*", seeds):
        raise InputError(f"seeds are whole numbers with commas between, like 0,1,2, not {seeds!r}")
    return task, [int(seed) for seed in seeds.split(",")]


def _axis(text: str) -> list[tuple[str, str]]:
    key, equals, values = text.partition("=")
    if not (equals and values.strip()):
        raise InputError(f"--grid takes KEY=V1,V2, not {text!r}")
    return [(key.strip(), value.strip()) for value in values.split(",")]


def _pairs(option: str, text: str) -> list[tuple[str, str]]:
    parts = [] if text == DEFAULT else [part.partition("=") for part in text.split(",")]
    if not all(equals for _, equals, _ in parts):
        raise InputError(f"{option} takes KEY=VALUE,KEY=VALUE or {DEFAULT!r}, not {text!r}")
    return [(key.strip(), value.strip()) for key, _, value in parts]


def _label(pairs: Sequence[tuple[str, str]]) -> str:
    label = ",".join(f"{key}={value}" for key, value in pairs)
    if len(dict(pairs)) < len(pairs):
        raise InputError(f"{label} gives one setting twice; keep one")
    return label or DEFAULT


def _refuse_reserved(key: str) -> None:
    if option := {"seed": "--seeds", "threads": "--cores"}.get(key):
        raise InputError(f"a sweep sets {key} itself; use {option}")


def _refuse_twins(kind: str, named: Sequence[tuple[Any, str]]) -> None:
    seen: dict[Any, str] = {}
    for identity, name in named:
        if identity in seen:
            raise InputError(f"two {kind} are the same: ({seen[identity]}) and ({name}); keep one")
        seen[identity] = name


def _training(
    task: str,
    pairs: Sequence[tuple[str, str]],
    preset: str,
    config: Path | None,
    overrides: Sequence[str],
) -> LearnerSettings:
    changes = dict(pairs)
    for key in changes:
        _refuse_reserved(key)
    preset = changes.pop("preset", preset)
    # These come first, since they decide which other settings there are, and their defaults.
    learner = [f"{key}={changes[key]}" for key in ("algo", "device") if key in changes]
    settings = train_settings(None, config, [*overrides, *learner], preset, task=task)
    settings = settings.updated(changes, _label(pairs))
    check_settings(task_of(task, settings), settings)
    if settings.device not in ("cpu", "cuda"):
        raise InputError(f"device is cpu or cuda, whose card Ray picks; not {settings.device!r}")
    viewnet = getattr(settings, "viewnet", "")
    return settings.updated({"viewnet": _absolute(viewnet)} if viewnet else {})


def _runs(
    task: str, label: str, settings: LearnerSettings, seeds: Sequence[int]
) -> list[PlannedRun]:
    folder, robot = None, task_of(task, settings).robot_model
    if isinstance(settings, TrainSettings) and settings.viewnet:
        PoseEstimator.find(robot, folder := Path(settings.viewnet))
    objects = *settings.layout.objects.values(), *settings.layout.others.values()
    meshes = [one.mesh for one in objects if one.mesh]
    shapes = [read_bytes(Path(mesh), 1 << 28) for mesh in meshes]
    read = [digest(read_bytes(path, 1 << 32)) for path in settings.inputs()]
    read += [fingerprint(robot)] * bool(settings.robot)
    inputs = digest(task, folder and read_bytes(folder / FILE_NAME, 1 << 28), *shapes, *read)
    inputs += PHYSICAL * has_clutter(settings.scene)
    seeded = [settings.updated({"seed": seed}, "seeds") for seed in seeds]
    return [PlannedRun(task, label, one, Identity.of(one, inputs)) for one in seeded]


def _evaluation(text: str, episodes: int) -> Evaluation:
    pairs = _pairs("--eval", text)
    changes = dict(pairs)
    robot = changes.pop("robot", "")
    settings = EvalSettings.parse({"episodes": episodes}, "options").updated(changes, "--eval")
    find_views(settings.views)
    scene_parts(settings.scene)
    find_backend(settings.backend)
    model = None
    if path := _absolute(changes.get("robot_model", "")):
        settings = settings.updated({"robot_model": path})
        model = read_bytes(split_arguments(Path(path))[0], 1 << 28)
    inputs = digest(model) + PHYSICAL * has_clutter(settings.scene)
    return Evaluation(_label(pairs), settings, Identity.of(settings, inputs), robot)


def _absolute(path: str) -> str:
    """Workers have working directories of their own."""
    return path and str(Path(path).expanduser().resolve())
