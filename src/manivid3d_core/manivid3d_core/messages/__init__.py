"""ROS messages as plain numbers. Nothing here needs ROS, so it reads bags too."""
