"""ViewNet: from a cloud in any camera's frame to the transform that puts it in the robot's."""
