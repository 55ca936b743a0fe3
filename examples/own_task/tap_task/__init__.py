"""A task and a robot that ManiVID-3D finds by name, once this package is installed."""
