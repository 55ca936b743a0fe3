"""Grasps for any object, from one partial view, and the way to them."""
