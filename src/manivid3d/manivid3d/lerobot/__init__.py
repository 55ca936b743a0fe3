"""LeRobot's data sets, version 3, in local folders. Neither LeRobot nor a hub is needed."""
