# Node parameters for bringup; pass an edited copy as params_file:=FILE. Every key starts with /**/
# so that it holds in any namespace. A node refuses a parameter that it does not know, so keep each
# under its own node. What has a launch argument is set there, and not here.

# preprocess and align start from the settings that the policy was trained with, and a value given
# here overrides the bundle's. `ros2 param dump /preprocess` lists them all. For example:
# /**/preprocess:
#   ros__parameters:
#     max_depth: 2.0        # metres beyond which points are cropped
#     plane_threshold: 0.02 # metres from the table within which points belong to it

/**/align:
  ros__parameters:
    max_skew: 0.02        # seconds to the nearest joint state, unless two enclose the frame in 0.3 s
    joint_wait: 0.1       # seconds that a frame waits for a later joint state, beyond their period

/**/policy:
  ros__parameters:
    max_gap: 0.5          # seconds between frames after which the agent forgets the scene
    max_hold: 1.0         # seconds of holding after which the task ends, and waits for a person

# The driver's limits and time-outs are in docs/reference/ros-parameters.md. For example:
# /**/driver:
#   ros__parameters:
#     command_timeout: 0.2  # seconds without a valid command before the arm holds

# For camera:=realsense:
# /**/camera:
#   ros__parameters:
#     serial: "f1120455"    # in quotes; empty for the first one found
#     width: 848
#     height: 480
#     rate: 30

/**/sim:
  ros__parameters:
    backend: mujoco
    camera_rate: 30.0     # depth images per second; the policy uses 10
    width: 240
    height: 240
    pause: 0.6            # seconds without a command before the next episode; above max_gap
    patience: 300.0       # seconds to wait for the first command, or for commands to stop
