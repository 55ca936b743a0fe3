"""ROS messages as plain numbers. Nothing here needs ROS, so it reads bags too."""

CHECKED_STATES = "checked_joint_states"
"""Our `joint_states` topic with `arm:=topic`, whose own driver usually has that name already."""
