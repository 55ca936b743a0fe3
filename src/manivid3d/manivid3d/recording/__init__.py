"""Recording to rosbag2's MCAP files, and replaying bags. Nothing here needs ROS."""
