"""The tasks, one to a file. None imports a physics engine."""
