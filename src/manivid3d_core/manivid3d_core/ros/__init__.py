"""The nodes' shared helpers. Only `main`, `domain` and `processes` import without ROS."""
