"""The nodes' shared helpers. `main` and `processes` import without ROS; the rest need it."""
