"""ManiVID-3D."""
