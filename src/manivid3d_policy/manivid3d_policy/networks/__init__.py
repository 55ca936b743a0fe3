"""The networks that an agent runs."""
