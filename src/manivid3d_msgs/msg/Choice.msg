# Which objects a run of the task is for. Each is named by a pixel [u, v] of the next frame, or by a
# point [x, y, z] in the base frame, in metres. Empty: the task's own description chooses.

string id        # Another one makes the align node choose again.
float64[] pick   # The task's first object.
float64[] place  # Its second.
