"""Recording to rosbag2's MCAP files, replaying bags, and importing demonstrations from them.

Nothing here needs ROS.
"""
