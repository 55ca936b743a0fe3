"""Which bundle a graph's `task` and `policy` mean."""

from pathlib import Path

from manivid3d_core import registry
from manivid3d_core.bundles import locate, locate_for, shipped
from manivid3d_core.errors import InputError, unknown_name

DEFAULT_TASK = "cube-lift"


def select(task: str | None, policy: str | Path | None) -> Path:
    """The bundle's folder. Either names it alone, and both together must agree."""
    if policy:
        return locate_for(task, policy) if task else locate(Path(policy))
    task = task or DEFAULT_TASK
    if task in (bundles := shipped()):
        return locate_for(task)
    if task in (tasks := registry.names("task")):
        raise InputError(f"no policy is shipped for {task}; train one, and give it as the policy")
    raise unknown_name("task", task, {*tasks, *bundles})
