"""The parameters by which the nodes of one graph agree on a bundle."""

from pathlib import Path

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from manivid3d_core.bundles import locate, locate_for


def declare_bundle(node: Node) -> Path:
    """Declare `task` and `policy`, and return that bundle's folder. Call it before `declare`."""
    return locate_for(*_declare(node, "cube-lift"))


def declare_optional_bundle(node: Node) -> Path | None:
    """As `declare_bundle`, for a node that can do without one."""
    task, policy = _declare(node, "")
    if task:
        return locate_for(task, policy)
    return locate(Path(policy)) if policy else None


def _declare(node: Node, task: str) -> tuple[str, str]:
    def text(name: str, default: str, description: str) -> str:
        about = ParameterDescriptor(description=description, read_only=True, dynamic_typing=True)
        return str(node.declare_parameter(name, default, about).value)

    return (
        text("task", task, "The task to perform."),
        text("policy", "", "A bundle's folder. Empty: the one shipped for the task."),
    )
