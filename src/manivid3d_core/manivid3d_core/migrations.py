"""Migrations of the settings that several formats store. Each one changes its argument in place.

Stored files hold every setting, so a default may change freely. When a setting is added, a
migration states the value that older files get: the one that keeps their behaviour, unless the
setting is a safety fix. Migrations spell names and values out, because the settings classes change.
"""

import copy
from collections.abc import Mapping
from typing import Any

from manivid3d_core.errors import InputError

_SIZES = {"objects": 0, "object_low": 0.0, "object_high": 2.0, "object_width": 2.0}
"""How version 1 described one kind of object in `align`, and the values that meant "unset"."""

_ADDED_TO_AGENTS: dict[str, Any] = {
    "control.guard.clearance": 0.008,  # A safety fix, which applies to old policies too.
    "control.headings": [],
    "layout.scale": None,
    "layout.others": {},
    "finish.time_limit": 0.0,
    "finish.dwell": 0.7,
    "finish.arm": 0,
    "finish.target": 0,
    "finish.grip": "any",
    **{f"finish.{sign}": None for sign in ("lifted", "moved", "aside", "above", "flat", "gap")},
}

# The first version-1 files, known by their lack of `align.show`, may lack these settings too.
_ADDED_TO_FIRST_AGENTS: dict[str, Any] = {
    "control.workspace": None,
    "control.table": 0.0,
    "control.start": None,
    "control.joints": [],
    "control.joint_step": 0.1,
    "layout.table": {"height": 0.0, "x": None, "y": None},
    "layout.objects": {},
    "align.show": "objects",
    "align.table": 0.0,
    "align.kinds": [],
    "align.pose": "viewnet",
    "network.published": False,
    "network.neck": 64,
    "network.transformer": False,
    "frames": 1,
    "proprioception": True,
}
_ADDED_TO_FIRST_LEARNERS: dict[str, dict[str, Any]] = {
    "sac": {"losses.invariance": 1.0, "privileged": True, "wander": 0.0, "demonstrated": 0.0},
    "distil": {"losses.invariance": 1.0, "privileged": True, "teacher": ""},
}


def add_missing(settings: dict[str, Any], values: Mapping[str, Any]) -> None:
    """Give nested `settings` each of `values`, whose keys are dotted names, that they lack."""
    for name, value in values.items():
        *sections, leaf = name.split(".")
        section = settings
        for key in sections:
            section = section.setdefault(key, {})
        section.setdefault(leaf, copy.deepcopy(value))


def has_clutter(scene: object) -> bool:
    """Whether a stored scene has clutter. In version 1, that clutter had no physics."""
    return any(part.strip() in ("hard", "clutter") for part in str(scene).split("+"))


def align_from_1(align: dict[str, Any]) -> None:
    """Replace `objects` and the three sizes by the entry of `kinds` that they described."""
    count, low, high, width = (align.pop(name, unstated) for name, unstated in _SIZES.items())
    if count and not align.get("kinds") and align.get("show", "objects") == "objects":
        kind = {"low": low, "high": high, "width": width, "span": 0.0, "carried": True}
        align["kinds"] = [kind | {"count": count}]


def open_sizes(settings: Mapping[str, Any]) -> list[str]:
    """The sizes that version 1 took from the task, if these training settings state the others."""
    align = settings.get("align") or {}
    unstated = [name for name, value in _SIZES.items() if align.get(name, value) == value]
    used = not align.get("kinds") and align.get("show", "objects") == "objects"
    return unstated if used and settings.get("by_size", True) and unstated != list(_SIZES) else []


def agent_from_1(settings: dict[str, Any]) -> None:
    """For the settings that an agent acts with."""
    if "control" in settings:  # Another package's agent may have none of our settings.
        add_missing(settings, _ADDED_TO_AGENTS)
    if _is_first(settings):
        add_missing(settings, _ADDED_TO_FIRST_AGENTS)
    if "network" in settings and "align" in settings:
        settings.setdefault("trained_in", None)
    if "align" in settings:
        align_from_1(settings["align"])
        settings["align"].setdefault("hidden", False)
        for kind in settings["align"].get("kinds", ()):
            kind.setdefault("colour", None)
    for stated in settings.get("layout", {}).get("objects", {}).values():
        stated.setdefault("colour", None)


def _is_first(settings: Mapping[str, Any]) -> bool:
    return settings.keys() >= {"align", "network"} and "show" not in settings["align"]


def training_from_1(settings: dict[str, Any], sizes: Mapping[str, Any] | None = None) -> None:
    """For the settings of a policy's training. `sizes` are the task's, under version 1's names.

    Settings that need `sizes` and lack them stay as they are, and so match no run of today.
    """
    if missing := open_sizes(settings):
        if sizes is None:
            return
        settings["align"] |= {name: sizes[name] for name in missing}
    if _is_first(settings):
        add_missing(settings, _ADDED_TO_FIRST_LEARNERS.get(settings.get("algo", ""), {}))
    settings.setdefault("robot", "")
    _add_stages(settings)
    agent_from_1(settings)


def _add_stages(settings: dict[str, Any]) -> None:
    """Version 1 had no practice starts and no sketches."""
    settings.setdefault("practice", 0.0)
    if "by_size" in settings or "network" in settings:
        settings.setdefault("by_colour", True)
    if "teacher_share" in settings:
        settings.setdefault("sketched", 0.0)


def config_from_1(config: dict[str, Any]) -> None:
    """A config holds changes to the defaults, by nested or dotted names, so it gains no setting.

    The exception is one that a run wrote, which holds every setting of its day.
    """
    control = config.get("control")
    if isinstance(control, dict) and control.keys() >= {"rate", "step", "turn", "max_yaw", "guard"}:
        control.setdefault("headings", [])
        if "algo" in config:
            _add_stages(config)
        if isinstance(config.get("align"), dict):
            config["align"].setdefault("hidden", False)
    names = {f"align.{name}": name for name in (*_SIZES, "kinds", "show")}
    align = config.get("align") or {}
    if not isinstance(align, dict):
        return  # Validation says what is wrong with it.
    dotted = {name: config[key] for key, name in names.items() if key in config}
    stated = align | dotted
    if not stated.keys() & _SIZES:
        return
    if open_sizes(config | {"align": stated}):
        raise InputError(
            "align.objects and align.object_* have become align.kinds, which needs every size; "
            "write, for example, `kinds: [{low: 0.035, high: 0.045, width: 0.064, count: 1}]`"
        )
    align_from_1(stated)
    config["align"] = stated
    for name in dotted:
        del config[f"align.{name}"]
