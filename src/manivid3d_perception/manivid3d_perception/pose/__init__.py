"""Finds the camera's pose from the robot that it sees, and follows it."""
