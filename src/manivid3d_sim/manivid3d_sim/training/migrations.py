"""Migrations of checkpoints, which need to know the tasks."""

from typing import Any

from manivid3d_core.migrations import has_clutter, open_sizes, training_from_1
from manivid3d_description.layout import Layout
from manivid3d_sim.task import find_task


def checkpoint_from_1(content: dict[str, Any]) -> None:
    settings, sizes = content.get("settings", {}), None
    content["still_clutter"] = has_clutter(settings.get("scene"))
    if "algo" not in settings:  # The run trains a ViewNet or a scene model.
        return
    if open_sizes(settings):
        task = find_task(content["subject"], Layout.parse(settings.get("layout", {})))
        first = task.kinds[0]
        sizes = {"objects": len(task.props), "object_low": first.low}
        sizes |= {"object_high": first.high, "object_width": first.width}
    training_from_1(settings, sizes)
