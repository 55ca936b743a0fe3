"""Live cameras and joint readings, and the checks that they pass on the way in."""
