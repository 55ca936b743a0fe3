"""Writes the reference of commands, settings and ROS parameters from their declarations.

Run it with `make docs`, after changing a flag, a setting or its description.
"""

import inspect
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, get_args

import typer
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from manivid3d import graph
from manivid3d.cli import app
from manivid3d.nodes.play import PlaySettings
from manivid3d.nodes.record import RecordSettings
from manivid3d.nodes.view import ViewSettings
from manivid3d_baselines.images.settings import ImageTrainSettings
from manivid3d_baselines.nodes.image_policy import ImagePolicySettings
from manivid3d_baselines.rl3d.settings import PretrainSettings
from manivid3d_core import registry
from manivid3d_core.settings import RunSettings, Settings
from manivid3d_driver.arms import find_arm
from manivid3d_driver.nodes.stand_in.manager import StandInSettings
from manivid3d_driver.settings import DriverSettings
from manivid3d_perception.nodes.align import AlignNodeSettings
from manivid3d_perception.nodes.camera import CameraSettings
from manivid3d_perception.nodes.preprocess import PreprocessNodeSettings
from manivid3d_perception.pose.calibration import LocateSettings
from manivid3d_perception.preprocess import PreprocessSettings
from manivid3d_policy.learning.imitator import ImitationSettings
from manivid3d_policy.nodes.policy import CloudPolicySettings
from manivid3d_policy.settings import LearnerSettings, TrainSettings
from manivid3d_sim.gym.settings import GymSettings
from manivid3d_sim.nodes.sim import SimSettings
from manivid3d_sim.training.request import TrainingRequest
from manivid3d_sim.training.viewnet import ViewNetRunSettings

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
NOTICE = "<!-- Written by `make docs` from the declarations in src/. Edit those instead. -->"
NODES = {
    "camera": CameraSettings,
    "preprocess": PreprocessNodeSettings,
    "align": AlignNodeSettings,
    "policy": CloudPolicySettings,
    "driver": DriverSettings,
    "sim": SimSettings,
    "stand_in": StandInSettings,
    "trainer": TrainingRequest,
    "record": RecordSettings,
    "play": PlaySettings,
    "view": ViewSettings,
    "image_policy": ImagePolicySettings,
}
BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
SHARED_BY = 3  # an argument that so many commands declare alike is described once


def table(head: str, rows: Iterable[Iterable[str]]) -> str:
    """A Markdown table, or nothing if there are no rows."""
    lines = [" | ".join(" ".join(c.split()).replace("|", r"\|") for c in row) for row in rows]
    rule = "|---" * (head.count("|") + 1) + "|"
    return "\n".join([f"| {head} |", rule, *(f"| {line} |" for line in lines)]) if lines else ""


def literal(value: Any) -> str:
    plain = to_jsonable_python(value)
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def code(value: Any) -> str:
    return "" if value in (None, "", (), [], {}) else f"`{literal(value)}`"


def allowed(field: FieldInfo) -> str:
    """A setting's bounds or choices."""
    rules = [(rule, name) for rule in field.metadata for name in BOUNDS if hasattr(rule, name)]
    bounds = [f"{BOUNDS[name]}{getattr(rule, name):,}" for rule, name in rules]
    choices = [code(choice) for choice in get_args(field.annotation) if isinstance(choice, str)]
    return " ".join(bounds) or ", ".join(choices)


def row(name: str, default: Any, field: FieldInfo) -> tuple[str, ...]:
    return code(name), code(default), allowed(field), field.description or ""


def rows(name: str, default: Any, field: FieldInfo) -> Iterator[tuple[str, ...]]:
    """A setting's row, and those of its entries if it is a list or a mapping of sections."""
    yield row(name, default, field)
    stem = f"{name}.NAME" if isinstance(default, dict) else f"{name}[]"
    for kind in get_args(field.annotation):
        if isinstance(kind, type) and issubclass(kind, Settings):
            for key, entry in kind.model_fields.items():
                yield row(f"{stem}.{key}", None if entry.is_required() else entry.default, entry)


class Section(NamedTuple):
    link: str
    defaults: Settings


class SettingsWriter:
    """Describes each class of settings once. A later class lists only what it adds or changes."""

    def __init__(self) -> None:
        self._written: dict[type, Section] = {}

    def section(self, title: str, defaults: Settings, prefix: str = "") -> Iterator[str]:
        parent = self._parent(defaults)
        anchor = title.lower().replace(" ", "-").replace(".", "")
        self._written.setdefault(type(defaults), Section(f"[{title}](#{anchor})", defaults))
        yield f"### {title}" if prefix else f"## {title}"
        inherited = type(parent.defaults).model_fields if parent else {}
        if parent:
            yield f"These include the settings of {parent.link}{changes(parent, defaults)}."
        own, nested = [], {}
        for name, field in type(defaults).model_fields.items():
            value = getattr(defaults, name)
            if isinstance(value, Settings) and name not in inherited:
                nested[prefix + name] = value
            elif name not in inherited:
                own += rows(prefix + name, value, field)
        yield table("Setting | Default | Range | Meaning", own)
        for name, value in nested.items():
            if known := self._written.get(type(value)):
                yield f"`{name}.*` are the settings of {known.link}{changes(known, value)}."
            else:
                yield from self.section(name, value, f"{name}.")

    def turn_page(self, finished: str) -> None:
        """From now on, links to the sections so far name the page `finished`."""
        for kind, (link, defaults) in self._written.items():
            self._written[kind] = Section(link.replace("(#", f"({finished}#"), defaults)

    def _parent(self, defaults: Settings) -> Section | None:
        ancestors = (self._written.get(kind) for kind in type(defaults).__mro__)
        return next(filter(None, ancestors), None)


def changes(parent: Section, defaults: Settings) -> str:
    """A clause that lists the defaults which differ from the parent's."""
    old = {name: value for name, value, _ in parent.defaults.leaves()}
    changed = [
        f"`{name}={literal(value)}`"
        for name, value, _ in defaults.leaves()
        if old.get(name, value) != value and name != "algo"
    ]
    return f", but with {', '.join(changed)}" if changed else ""


def settings(writer: SettingsWriter) -> Iterator[str]:
    yield "# Settings"
    yield (
        "`--set KEY=VALUE` and `--config FILE` change these. A task or a preset may "
        "[replace a default](../how-to/train.md#change-settings). Lengths are in metres."
    )
    kinds = {
        "Every run": RunSettings,
        "Every learner": LearnerSettings,
        "Point-cloud learners": TrainSettings,
        "Imitation learners": ImitationSettings,
        "Image learners": ImageTrainSettings,
    }
    learners = {name: registry.find("learner", name).Settings for name in registry.names("learner")}
    kinds |= sorted(learners.items(), key=lambda item: len(item[1].__mro__))  # parents first
    kinds |= {
        "train-viewnet": ViewNetRunSettings,
        "train-gym": GymSettings,
        "pretrain": PretrainSettings,
        "The preprocess command": PreprocessSettings,
        "The alignment commands": LocateSettings,
    }
    for title, kind in kinds.items():
        yield from writer.section(title, kind())


def ros_parameters(writer: SettingsWriter) -> Iterator[str]:
    yield "# ROS parameters"
    yield (
        "Parameters are read-only, except the trainer's, and an unknown or invalid one ends the "
        "node with status 2. Nodes find their bundle through the parameters `task` and `policy`, "
        "and its settings replace the defaults below. What a ROS parameter cannot hold is given "
        "as JSON text."
    )
    yield "## Launch arguments"
    arguments = [(code(k), code(a.default), a.description) for k, a in graph.ARGUMENTS.items()]
    yield table("Argument | Default | Meaning", arguments)
    yield "## Camera presets"
    presets = [
        (code(name), " ".join(f"`{key}:={value}`" for key, value in given.items()) or "Our node")
        for name, given in graph.CAMERAS.items()
    ]
    yield table("`camera:=` | Stands for", presets)
    for name, kind in NODES.items():
        yield from writer.section(name, kind())
        if kind is DriverSettings:
            arms: dict[type[DriverSettings], list[str]] = {}
            for arm in registry.names("arm"):
                arms.setdefault(find_arm(arm).Settings, []).append(arm)
            for own, names in arms.items():
                yield from writer.section(f"driver with {' or '.join(names)}", own())


def arguments(command: Any) -> dict[str, tuple[str, ...]]:
    """Each argument's row, by the text that stands for it in a command line."""
    found = {}
    for given in command.params:
        is_option = given.param_type_name == "option"
        positional = re.sub(r"[][]", "", given.metavar or given.name).upper()
        name = given.opts[0] if is_option else positional
        usage = name if given.required else f"[{name}]"
        default = "" if given.default is False else code(given.default)
        found[usage] = (code(name), default, given.help or "")
    return found


def commands() -> Iterator[str]:
    everything = typer.main.get_command(app).commands
    uses = Counter(row for command in everything.values() for row in arguments(command).values())
    names = Counter(row[0] for row, count in uses.items() if count >= SHARED_BY)
    shared = [row for row, count in uses.items() if count >= SHARED_BY and names[row[0]] == 1]
    yield "# Commands"
    yield "Each command has `--help`. These arguments mean the same wherever no other row is given."
    yield table("Argument | Default | Meaning", shared)
    for name, command in everything.items():
        own = arguments(command)
        yield f"## {name}"
        yield f"`{' '.join(['manivid3d', name, *own])}`"
        yield inspect.cleandoc(command.help)
        yield table("Argument | Default | Meaning", (r for r in own.values() if r not in shared))


def pages() -> dict[Path, str]:
    """The text of each generated page."""
    writer = SettingsWriter()
    texts = {}
    for name, blocks in {
        "commands.md": commands(),
        "settings.md": settings(writer),
        "ros-parameters.md": ros_parameters(writer),
    }.items():
        texts[FOLDER / name] = "\n\n".join(filter(None, [NOTICE, *blocks])) + "\n"
        writer.turn_page(name)
    return texts


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
