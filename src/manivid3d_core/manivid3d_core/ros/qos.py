"""Quality of service for streams in which only the newest message matters."""

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

NEWEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
"""For subscribers: matches any publisher, and never queues."""

NEWEST_RELIABLE = QoSProfile(depth=1, reliability=ReliabilityPolicy.RELIABLE)
"""For publishers: matches any subscriber, rviz's reliable ones too, and never queues."""

RECENT = QoSProfile(depth=50, reliability=ReliabilityPolicy.BEST_EFFORT)
"""For subscribers that interpolate between joint states, and so want every one."""

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
"""For a state, at both ends: a node that starts later still gets the latest."""

RECORDED = QoSProfile(
    depth=100, reliability=ReliabilityPolicy.RELIABLE, durability=DurabilityPolicy.TRANSIENT_LOCAL
)
"""For small messages of which a recorder must get the first, though discovery can take seconds."""
