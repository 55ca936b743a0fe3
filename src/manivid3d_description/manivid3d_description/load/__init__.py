"""Reads a maker's URDF, xacro or MJCF file, and the meshes that it names."""
