<?xml version="1.0"?>
<package format="3">
  <name>manivid3d</name>
  <version>0.1.0</version>
  <description>The command line, the Python entry points and the launch files of ManiVID-3D.</description>
  <maintainer email="maintainers@example.org">The ManiVID-3D project contributors</maintainer>
  <license>MIT</license>

  <!-- Python libraries are in pyproject.toml: the distribution's releases are too old. -->
  <exec_depend>manivid3d_airbot_driver</exec_depend>
  <exec_depend>manivid3d_core</exec_depend>
  <exec_depend>manivid3d_description</exec_depend>
  <exec_depend>manivid3d_msgs</exec_depend>
  <exec_depend>manivid3d_perception</exec_depend>
  <exec_depend>manivid3d_policy</exec_depend>
  <exec_depend>manivid3d_sim</exec_depend>
  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
