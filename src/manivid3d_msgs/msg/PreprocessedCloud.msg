# One depth frame after preprocessing, in the camera's optical frame.

std_msgs/Header header          # The capture stamp and the optical frame.
sensor_msgs/PointCloud2 dense   # Every point kept off the support plane, in metres.
shape_msgs/Plane[] planes       # Candidates for the support plane, best first. May be empty.
float64 roughness               # The RMS distance of the first plane's points from it, in metres.
sensor_msgs/PointCloud2 survey  # An even sample of the whole frame, which shows where space is free.
sensor_msgs/PointCloud2 sample  # ViewNet's input, normalised: metres = sample * scale + centre.
geometry_msgs/Point centre
float64 scale

# For a depth image: the model that made the points, then any other that its camera info offers.
sensor_msgs/CameraInfo[] cameras
bool cropped                    # A region of interest has moved the principal point.

# The whole frame, for the map of the scene. With neither, the survey stands in for it.
sensor_msgs/Image depth         # 32FC1, if the camera gives images.
sensor_msgs/PointCloud2 cloud   # Otherwise.
sensor_msgs/Image colour        # rgb8 with its own stamp: a pixel for each point. May be empty.
