"""Tests of what alignment assumes: right joint readings, and a right model of the camera."""
