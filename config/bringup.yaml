# Node parameters for bringup; pass an edited copy as params_file:=FILE. Every key starts with /**/
# so that it holds in any namespace. A node refuses a parameter that it does not know, so keep each
# under its own node. task, policy, views, seed and episodes are launch arguments.

/**/driver:
  ros__parameters:
    robot: airbot-play
    rate: 100.0           # commands to the arm per second
    command_timeout: 0.3  # seconds without a valid command before the arm holds
    arm_timeout: 0.3      # seconds without a reading from the arm before it holds
    max_command_age: 0.3  # seconds from a frame's capture to its command's arrival
