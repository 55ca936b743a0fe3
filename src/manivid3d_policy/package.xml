<?xml version="1.0"?>
<package format="3">
  <name>manivid3d_policy</name>
  <version>0.3.0</version>
  <description>The encoder, its losses, the learners, bundles and the agent.</description>
  <maintainer email="maintainers@example.org">The ManiVID-3D project contributors</maintainer>
  <license>MIT</license>

  <!-- Python libraries are in pyproject.toml: the distribution's releases are too old. -->
  <exec_depend>manivid3d_core</exec_depend>
  <exec_depend>manivid3d_description</exec_depend>
  <exec_depend>manivid3d_motion</exec_depend>
  <exec_depend>manivid3d_msgs</exec_depend>
  <exec_depend>manivid3d_perception</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
