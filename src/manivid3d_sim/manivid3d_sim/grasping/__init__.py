"""Teaches the grasp model from what happens when a simulated gripper tries."""
