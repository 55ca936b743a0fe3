# One depth frame after preprocessing, in the camera's optical frame.

std_msgs/Header header          # The capture stamp and the optical frame.
sensor_msgs/PointCloud2 dense   # Every point kept off the support plane, in metres.
shape_msgs/Plane[] planes       # Candidates for the support plane, best first. May be empty.
float32[4] field_of_view        # What the camera saw: min x/z, max x/z, min y/z, max y/z.
sensor_msgs/PointCloud2 sample  # ViewNet's input, normalised: metres = sample * scale + centre.
geometry_msgs/Point centre
float64 scale
