"""A run's settings, from its task, its preset and its user."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from manivid3d_core.errors import InputError, unknown_name
from manivid3d_core.settings import read_yaml
from manivid3d_description.model import find_robot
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
    own = find_task(task) if task else Task
    chosen = PRESETS[preset]
    layers = (
        typed,
        given,
        read_yaml(config) if config else {},
        stored,
        chosen.settings,
        own.settings,
    )

    def chosen_for(name: str, default: str) -> str:
        return str(next((layer[name] for layer in layers if name in layer), default))

    kind = find_learner(algo := chosen_for("algo", "sac"))
    settings: LearnerSettings = kind.Settings()
    if resume:
        settings = kind.Settings.parse(stored, str(resume))
    elif not isinstance(settings, TrainSettings):
        suited = {name: value for name, value in own.settings.items() if name.startswith("control")}
        published = is_published(preset, chosen_for("device", "cpu"))
        settings = settings.updated(suited | ({} if published else dict(settings.small)))
    else:
        suited = {**own.settings, **own.tuning.get(algo, own.tuning.get(kind.tuned_as, {}))}
        if settings.align.show != "objects":
            # The task's number of points is for one object, not for a whole scene.
            suited.pop("align.points", None)
        settings = settings.updated(suited, f"the task {task}")
        robot = find_robot(own.robot) if task else None
        settings = settings.updated(chosen.changes(algo, robot, settings.control.max_yaw > 0))
    settings = settings.configured(config).updated({**given, "algo": algo}, "options")
    return settings.configured(overrides=overrides)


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
    finish = task.finish.model_dump() | {"time_limit": task.seconds}
    finish |= settings.finish.model_dump(exclude_defaults=True)
    changes |= {f"finish.{name}": value for name, value in finish.items()}
    if not isinstance(settings, TrainSettings):
        return settings.updated(changes)
    align = settings.align
    changes["align.table"] = align.table or height
    if settings.by_size and not align.kinds:
        changes["align.kinds"] = task.kinds
    return settings.updated(changes)


def check_settings(task: Task, settings: LearnerSettings) -> None:
    """Refuse what cannot be trained, before any folder is made."""
    settings.check()
    find_views(settings.views)
    scene_parts(settings.scene)
    find_backend(settings.backend)
    control_for(find_robot(task.robot), settings.control)
    if getattr(settings, "demonstrated", 0) and not task.has_expert:
        raise InputError(f"{task.name} has no scripted expert, so `demonstrated` must be 0")
