"""The parameters by which the nodes of one graph agree on a bundle."""

from pathlib import Path

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from manivid3d_core.selection import DEFAULT_TASK, select


def declare_bundle(node: Node) -> Path:
    """Declare `task` and `policy`, and return that bundle's folder. Call it before `declare`."""
    return select(*declare_choice(node))


def declare_optional_bundle(node: Node) -> Path | None:
    """As `declare_bundle`, for a node that can do without one."""
    task, policy = declare_choice(node)
    return select(task, policy) if task or policy else None


def declare_choice(node: Node) -> tuple[str, str]:
    """Declare `task` and `policy`, and return them as they were given."""

    def text(name: str, description: str) -> str:
        about = ParameterDescriptor(description=description, read_only=True, dynamic_typing=True)
        return str(node.declare_parameter(name, "", about).value)

    return (
        text("task", f"The task to perform. Empty: the policy's, or else {DEFAULT_TASK}."),
        text("policy", "A bundle's folder. Empty: the one shipped for the task."),
    )
