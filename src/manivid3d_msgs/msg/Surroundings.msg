# What the camera has shown around the robot, in metres. Neither the robot nor the table is in it.

sensor_msgs/PointCloud2 obstacles  # In the base frame: all that must not be touched.
sensor_msgs/PointCloud2 touchable  # In the base frame: the task's objects, which a hand may touch.
sensor_msgs/PointCloud2[] loads    # What each arm's gripper holds, in that arm's tool frame.
