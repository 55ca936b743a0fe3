"""The parameters by which the nodes of one graph agree on a bundle."""

from pathlib import Path

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from manivid3d_core.bundles import locate_for


def declare_bundle(node: Node) -> Path:
    """Declare `task` and `policy`, and return that bundle's folder. Call it before `declare`."""

    def text(name: str, default: str, description: str) -> str:
        about = ParameterDescriptor(description=description, read_only=True, dynamic_typing=True)
        return str(node.declare_parameter(name, default, about).value)

    return locate_for(
        text("task", "cube-lift", "The task to perform."),
        text("policy", "", "A bundle's folder. Empty: the one shipped for the task."),
    )
