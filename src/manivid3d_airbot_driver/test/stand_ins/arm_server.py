"""The state of a stand-in for the maker's server, in a file that a test and a driver both map.

Positions are the SDKs': six angles and the gripper's whole width. The ranges are the maker's.
"""

import os

import numpy as np

VARIABLE = "STAND_IN_ARM"
LOWER = np.array([-3.1416, -2.9671, -0.087266, -3.0107, -1.7628, -3.0107, 0.0])
UPPER = np.array([2.0944, 0.17453, 3.1416, 3.0107, 1.7628, 3.0107, 0.072])
KEPT = 4096
_FAULTS = ("refuses", "returns_nothing", "disconnected", "hangs", "no_gripper", "goes_stale")
_FLAGS = (*_FAULTS, "servo", "halted", "gravity_compensation")
_STATE = np.dtype(
    [
        ("position", "f8", 7),
        ("commands", "f8", (KEPT, 7)),  # a ring of those that were obeyed
        ("count", "i8"),
        ("lease", "i8"),
        ("motor_faults", "i8", 7),  # each motor's code, or 0
        ("grip_current", "f8"),  # of the latest command
        ("servo_scale", "f8"),  # airbot_py's share of full speed
        *((flag, "?") for flag in _FLAGS),
    ]
)


class Server:
    """Each field of the state is an attribute."""

    def __init__(self, path=None):
        """With a path, a new server; without, the one that the environment names."""
        mode, path = ("w+", path) if path else ("r+", os.environ[VARIABLE])
        vars(self)["state"] = np.asarray(np.memmap(path, _STATE, mode, shape=1))

    def __getattr__(self, name):
        return self.state[name][0]

    def __setattr__(self, name, value):
        self.state[name][0] = value

    @property
    def command(self):
        return self.commands[(self.count - 1) % KEPT] if self.count else self.position

    def obey(self, command):
        allowed = self.servo and not (self.refuses or self.halted or self.disconnected)
        if not (allowed and (command >= LOWER).all() and (command <= UPPER).all()):
            return False
        self.commands[self.count % KEPT] = command
        self.count += 1
        return True


def plain_floats(values, length):
    if type(values) is not list or [type(value) for value in values] != [float] * length:
        raise TypeError(f"expected a list of {length} floats, not {values!r}")
    return values
