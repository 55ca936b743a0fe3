"""Robots and shapes: descriptions, kinematics, motion limits and the depth renderer."""
