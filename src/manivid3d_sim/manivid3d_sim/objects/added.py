"""The objects that a user's layout adds to a task's own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from manivid3d_core.errors import InputError, unknown_name
from manivid3d_description.layout import OtherSettings
from manivid3d_sim.objects.generator import KINDS, usual
from manivid3d_sim.objects.props import USUAL_COLOURS, Prop


def added_props(name: str, settings: OtherSettings, own: Sequence[Prop]) -> list[Prop]:
    """The copies that one entry of `layout.others` asks for, beside a task's `own` props."""
    names, key = [prop.name for prop in own], f"layout.others.{name}"
    like = settings.like or (name if name in KINDS else "")
    if name in names:
        raise InputError(
            f"the task has its own {name}; give {key} another name, and `like: {name}`"
        )
    if not (like or settings.size or settings.mesh):
        raise InputError(f"{key} needs a size, a mesh, or `like`: {', '.join([*names, *KINDS])}")
    if like in names:
        index = names.index(like)
        usual_colour = USUAL_COLOURS[index % len(USUAL_COLOURS)]
        prop = replace(own[index], colour=own[index].colour or usual_colour)
    elif like and like not in KINDS:
        raise unknown_name(f"object or kind in {key}.like:", like, [*names, *KINDS])
    elif settings.mesh or settings.shape:
        prop = usual("box", settings.size)
    else:
        like = like or "box"
        if settings.size and np.ptp(settings.size[: (equal := KINDS[like].equal)]) > 1e-9:
            raise InputError(f"{name} is a {like}, whose first {equal} lengths must be equal")
        prop, settings = usual(like, settings.size), settings.model_copy(update={"size": None})
    prop = replace(prop, name=name)
    prop = prop.changed(settings, "layout.others")
    if settings.count == 1:
        return [prop]
    return [replace(prop, name=f"{name}-{copy + 1}") for copy in range(settings.count)]
