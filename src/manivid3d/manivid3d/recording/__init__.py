"""Replaying bags through a policy, and importing demonstrations from them. Neither needs ROS."""
