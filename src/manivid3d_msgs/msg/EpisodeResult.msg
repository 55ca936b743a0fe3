# The simulator's verdict on one episode. It holds ground truth, which no policy may read.

std_msgs/Header header                    # The end of the episode, and the base frame.
uint32 episode                            # Counted from 0.
bool success
float64 duration                          # Seconds.
geometry_msgs/Transform base_from_camera  # The true pose of the camera's optical frame, at the end.

# What the simulator's parameters did to the camera. Zero: it did not happen.
builtin_interfaces/Time jumped
builtin_interfaces/Time covered
builtin_interfaces/Time uncovered

builtin_interfaces/Time box_put           # When a box was put in the arm's way. Zero: it was not.
bool moved_other                          # A thing that is not the task's has moved 2 cm.
bool touched_other                        # The robot has touched such a thing.
bool touched_itself
