"""A stand-in for `airbot_py` 5.1."""
