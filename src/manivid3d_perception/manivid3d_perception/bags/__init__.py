"""ROS 2 bags, read and written without ROS: their topics, joint readings and still frames."""
