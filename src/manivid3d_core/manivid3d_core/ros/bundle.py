"""The parameters by which the nodes of one graph agree on a bundle."""

from pathlib import Path

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from manivid3d_core.bundles import Manifest
from manivid3d_core.selection import DEFAULT_TASK, select


def declare_bundle(node: Node) -> Path:
    """Declare `task` and `policy`, and return that bundle's folder. Call it before `declare`."""
    return select(*declare_choice(node))


def declare_choice(node: Node, default: str = DEFAULT_TASK) -> tuple[str, str]:
    """Declare and return `task` and `policy`. The task's default is the policy's, or `default`."""

    def text(name: str, value: str, description: str) -> str:
        about = ParameterDescriptor(description=description, read_only=True, dynamic_typing=True)
        return str(node.declare_parameter(name, value, about).value)

    policy = text("policy", "", "A bundle's folder. Empty: the one shipped for the task.")
    if policy and default:
        default = Manifest.read(select("", policy)).task
    return text("task", default, "The task to perform. By default, the policy's."), policy
