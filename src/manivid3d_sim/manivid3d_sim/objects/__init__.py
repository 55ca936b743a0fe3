"""The things in a scene: a task's own, and the room's."""
