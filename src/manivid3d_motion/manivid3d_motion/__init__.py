"""Actions, and the guard that every joint target passes."""
