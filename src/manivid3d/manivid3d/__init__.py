"""Robot manipulation from one uncalibrated depth camera.

Importing this package registers `manivid3d/TASK-v0` with Gymnasium for every installed task.
"""
