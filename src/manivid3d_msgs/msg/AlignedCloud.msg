# One depth frame in the robot's base frame, with the joints at the moment of capture.

std_msgs/Header header                    # The capture stamp and the base frame.
bool aligned                              # If false, the pose and the points must not be used.
float64 confidence                        # From 0 to 1.
string reason                             # Why alignment was refused; otherwise empty.
geometry_msgs/Transform base_from_camera  # The pose of the camera's optical frame.
sensor_msgs/PointCloud2 points            # The policy's sample, in metres.
sensor_msgs/JointState joints             # Interpolated to the capture stamp.
bool provisional                          # The image has not yet been seen to follow the joints.
Surroundings surroundings                 # For the guard.
Choice choice                             # The one for which the points were picked out.
string choice_fault                       # Why a named object gives no cause to move; or empty.
bool choice_refused                       # That fault is final.
builtin_interfaces/Time colour_stamp      # That of the colour image that was used. Zero: none.
