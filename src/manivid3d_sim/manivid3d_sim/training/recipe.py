"""A run's settings, from its task, its preset and its user."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from manivid3d_core import registry
from manivid3d_core.errors import InputError, unknown_name
from manivid3d_core.settings import absolute, read_yaml
from manivid3d_description.infer.settings import ROBOT_SETTINGS
from manivid3d_description.load.robot_files import load_robot
from manivid3d_description.model import Robot
from manivid3d_description.stored import ROBOT_FILE, restore_robot
from manivid3d_motion.actions import control_for
from manivid3d_policy.learning.learner import find_learner
from manivid3d_policy.settings import LearnerSettings, TrainSettings
from manivid3d_sim.backends.base import find_backend
from manivid3d_sim.scenes import scene_parts
from manivid3d_sim.sensors.views import find_views
from manivid3d_sim.task import Task, find_task
from manivid3d_sim.training.presets import PRESETS
from manivid3d_sim.training.run import stored_settings

S = TypeVar("S", bound=LearnerSettings)

_WORLD = ("robot", "layout", "views", "scene", "backend")


def train_settings(
    options: Mapping[str, Any] | None = None,
    config: Path | None = None,
    overrides: Sequence[str] = (),
    preset: str = "fast",
    resume: Path | None = None,
    task: str | None = None,
) -> LearnerSettings:
    """A learner's settings: the task's and a preset's, or else a resumed run's; then the rest.

    `config` comes next, then `options`, which maps dotted names to values or to None for not given,
    and last `overrides`, which are `KEY=VALUE`.
    """
    if preset not in PRESETS:
        raise unknown_name("preset", preset, PRESETS)
    given = {name: value for name, value in (options or {}).items() if value is not None}
    stored = stored_settings(resume, "algo") if resume else {}
    typed = {key.strip(): value.strip() for key, _, value in (o.partition("=") for o in overrides)}
    written, chosen = read_yaml(config) if config else {}, PRESETS[preset]
    if written.get("format") == ROBOT_SETTINGS.stamp({})["format"]:
        raise InputError(f"{config} is a robot's YAML; give it as --robot, not as --config")
    # A config's paths start from its own folder. The run stores them whole, to resume anywhere.
    named = [(typed, Path()), (given, Path()), (written, config.parent if config else Path())]
    spec = next(
        (_located(str(one["robot"] or ""), at) for one, at in named if "robot" in one), None
    )
    spec = stored.get("robot", "") if spec is None else spec
    robot = robot_of(spec, resume)
    own = find_task(task, None, robot) if task else Task
    layers = (typed, given, written, stored, chosen.settings, own.settings)

    def chosen_for(name: str, default: str) -> str:
        return str(next((layer[name] for layer in layers if name in layer), default))

    kind = find_learner(algo := chosen_for("algo", "sac"))
    settings: LearnerSettings = kind.Settings()
    if resume:
        settings = kind.Settings.parse(stored, str(resume))
    elif not isinstance(settings, TrainSettings):
        suited = {name: value for name, value in own.settings.items() if name.startswith("control")}
        suited.pop("control.headings", None)  # Only an agent that sees the scene can choose one.
        published = is_published(preset, chosen_for("device", "cpu"))
        settings = settings.updated(suited | ({} if published else dict(settings.small)))
    else:
        suited = {**own.settings, **own.tuning.get(algo, own.tuning.get(kind.tuned_as, {}))}
        if settings.align.show != "objects":
            # The task's number of points is for one object, not for a whole scene.
            suited.pop("align.points", None)
        settings = settings.updated(suited, f"the task {task}")
        robot = getattr(own, "robot_model", None)
        settings = settings.updated(chosen.changes(algo, robot, settings.control.max_yaw > 0))
    settings = settings.configured(config).updated({**given, "algo": algo}, "options")
    return settings.configured(overrides=overrides).updated({"robot": spec})


def world_settings(
    task: str, options: Mapping[str, Any], config: Path | None, overrides: Sequence[str]
) -> dict[str, Any]:
    """Those of the settings that make up an evaluation's world which the user has stated.

    The rest of a config is checked, but not used: a policy keeps the settings that it learned with.
    """
    stated = {name: value for name, value in options.items() if value is not None}
    if not (config or overrides):
        return stated
    typed = {re.split(r"[.=]", override)[0].strip() for override in overrides}
    settings = train_settings(options, config, overrides, task=task)
    if unused := typed - set(_WORLD):
        raise InputError(
            f"a trained policy keeps its {min(unused)}; --set may change {', '.join(_WORLD)}"
        )
    written = {str(key).partition(".")[0] for key in read_yaml(config)} if config else set()
    return {name: getattr(settings, name) for name in _WORLD if name in {*stated, *typed, *written}}


def robot_of(spec: str, resumed: Path | None = None) -> Robot | None:
    """The robot that the setting names. A resumed run keeps its own, even if its file changes."""
    if spec and resumed and (resumed / ROBOT_FILE).is_file():
        return restore_robot(resumed / ROBOT_FILE)
    return load_robot(spec) if spec else None


def _located(spec: str, folder: Path) -> str:
    """A robot's name as it is, or its files as absolute paths."""
    if not spec or spec in registry.names("robot"):
        return spec
    whole = absolute(spec, folder)
    exists = os.path.exists(whole)  # noqa: PTH110 (Path's own raises for a long name)
    if "+" in spec and not exists:  # It names an arm's file and a gripper's.
        return "+".join(_located(part.strip(), folder) for part in spec.split("+"))
    return str(whole) if whole.suffix or exists else spec


def task_of(name: str, settings: LearnerSettings, resumed: Path | None = None) -> Task:
    """The task with the layout and on the robot that the settings state."""
    return find_task(name, settings.layout, robot_of(settings.robot, resumed))


def is_published(preset: str, device: str) -> bool:
    """Whether an image method runs at its published size, rather than its `small` one."""
    return preset == "paper" or (preset == "fast" and not device.startswith("cpu"))


def fitted_to(task: Task, settings: S) -> S:
    """With the task's table, start, finish and objects' sizes, where the settings leave them."""
    control, height = settings.control, task.layout.table.height
    changes: dict[str, Any] = {
        "control.table": control.table or height,
        "control.guard.table": control.guard.table or height,
        "control.start": control.start or task.usual_start,
    }
    if task.scale != 1:
        changes["layout.scale"] = task.scale
    finish = task.finish.model_dump() | {"time_limit": task.seconds}
    finish |= settings.finish.model_dump(exclude_defaults=True)
    changes |= {f"finish.{name}": value for name, value in finish.items()}
    if not isinstance(settings, TrainSettings):
        return settings.updated(changes)
    align = settings.align
    changes["align.table"] = align.table or height
    if settings.by_size and not align.kinds:
        changes["align.kinds"] = task.kinds if settings.by_colour else task.sizes
    elif hasattr(settings, "sketched"):  # A sketch has one cloud for each of the task's props.
        changes["sketched"] = 0
    return settings.updated(changes)


def check_settings(task: Task, settings: LearnerSettings) -> None:
    """Refuse what cannot be trained, before any folder is made."""
    settings.check()
    find_views(settings.views)
    scene_parts(settings.scene)
    find_backend(settings.backend)
    control_for(task.robot_model, settings.control)
    if getattr(settings, "demonstrated", 0) and not task.has_expert:
        raise InputError(f"{task.name} has no scripted expert, so `demonstrated` must be 0")
