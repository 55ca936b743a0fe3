"""Collision-free paths, and their timing. docs/reference/planning.md explains."""
