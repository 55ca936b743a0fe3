"""Names for the numbers of tool states and actions, in files that other programs read."""

from manivid3d_motion.actions import ControlSettings

_FIELDS = ("x", "y", "z", "yaw", "opening")


def tool_columns(arms: int) -> list[str]:
    """Of a tool state or a tool action. With several arms, a name begins with its arm's index."""
    return [f"{arm}.{field}" if arms > 1 else field for arm in range(arms) for field in _FIELDS]


def action_columns(control: ControlSettings, arms: int) -> list[str]:
    tools = tool_columns(arms)
    if not control.joints:
        return tools
    return [*control.joints, *(name for name in tools if name.endswith("opening"))]
