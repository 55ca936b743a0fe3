"""A node's ROS parameters, declared from its settings."""

import json
from typing import Any, TypeVar

from pydantic_core import to_jsonable_python
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from manivid3d_core.settings import Settings

S = TypeVar("S", bound=Settings)


def declare(node: Node, defaults: S) -> S:
    """Declare every setting as a read-only parameter, and return the validated values.

    Call it once, with all the node's settings: any other parameter that was given is refused.
    """
    # rclpy drops overrides that nobody declares, and has no public way to list them.
    given = {
        name: parameter.value
        for name, parameter in node._parameter_overrides.items()
        if not node.has_parameter(name) and not name.startswith("qos_overrides.")
    }
    settings = defaults.updated(given, f"parameters of {node.get_name()}")
    for name, value, field in settings.leaves():
        descriptor = ParameterDescriptor(
            description=field.description or "",
            additional_constraints=", ".join(map(str, field.metadata)),
            read_only=True,
            dynamic_typing=value is None,
        )
        node.declare_parameter(name, _as_parameter(value), descriptor, ignore_override=True)
    return settings


def _as_parameter(value: Any) -> Any:
    """ROS holds scalars and flat arrays of one type. Anything else is shown as JSON."""
    plain = to_jsonable_python(value)
    if isinstance(plain, list) and any(
        all(type(item) is kind for item in plain) for kind in (bool, int, float, str)
    ):
        return plain
    return json.dumps(plain) if isinstance(plain, list | dict) else plain
