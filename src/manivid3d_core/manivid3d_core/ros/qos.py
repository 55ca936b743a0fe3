"""Quality of service for streams in which only the newest message matters."""

from rclpy.qos import QoSProfile, ReliabilityPolicy

NEWEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
"""For subscribers: matches any publisher, and never queues."""

NEWEST_RELIABLE = QoSProfile(depth=1, reliability=ReliabilityPolicy.RELIABLE)
"""For publishers: matches any subscriber, rviz's reliable ones too, and never queues."""

RECENT = QoSProfile(depth=50, reliability=ReliabilityPolicy.BEST_EFFORT)
"""For subscribers that interpolate between joint states, and so want every one."""
