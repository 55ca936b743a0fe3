"""Whether a robot touches itself or anything around it. docs/reference/planning.md explains."""
