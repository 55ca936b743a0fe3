"""MuJoCo's own log, which by default goes to a file in the current folder."""

import mujoco


def disable_log_file() -> None:
    """For the whole process. Warnings still reach standard error."""
    config = mujoco.MjLogConfig.get()
    config.logto_file = False
    config.set()
