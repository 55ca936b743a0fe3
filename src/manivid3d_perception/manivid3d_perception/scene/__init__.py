"""What an aligned frame shows beside the robot."""
