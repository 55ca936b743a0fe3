cmake_minimum_required(VERSION 3.20)
project(manivid3d_msgs)

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(sensor_msgs REQUIRED)
find_package(shape_msgs REQUIRED)
find_package(std_msgs REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME}
  action/RunTask.action
  msg/AlignedCloud.msg
  msg/Choice.msg
  msg/EpisodeResult.msg
  msg/PreprocessedCloud.msg
  msg/Surroundings.msg
  msg/TrainingProgress.msg
  DEPENDENCIES builtin_interfaces geometry_msgs sensor_msgs shape_msgs std_msgs
)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
