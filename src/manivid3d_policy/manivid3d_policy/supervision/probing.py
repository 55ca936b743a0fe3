"""The small motion with which an arm starts, so that alignment can test the joint readings.

The tool goes sideways and back while the wrist turns and returns. The actions do not steer by the
readings, since a reading with the wrong sign would then drive the tool away.
"""

from collections.abc import Callable, Iterator

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_motion.actions import ToolAction, ToolControl, ToolState, resting_action

UNCONFIRMED = (
    "the arm's first small motion did not show whether the image follows the joint readings; keep "
    "the camera still for a second, and check that the arm can move"
)

_STEP = 0.013  # metres that each action asks for, so that there and back is under 3 cm
_TURN = 0.15  # radians that each action asks the wrist to turn
_PHASE = 0.1  # seconds of going, or of pausing so that late frames catch up
_FAR_ENOUGH = 0.004  # metres that a tool has gone by the time that it must stop
_LONGEST_PHASES = 4  # of going one way, for a slow arm
_ROUNDS = 4  # of going and returning, before the probe gives up


class Probe:
    """Tool states and tool actions are (5 × arms,).

    It goes to the side, and turns the way, that `allows` has room for.
    """

    def __init__(self, control: ToolControl, allows: Callable[[Array], bool]) -> None:
        self._control, self._allows = control, allows
        self._ticks = max(round(_PHASE * control.settings.rate), 1)
        self._places = np.empty((0, 3))
        self.restart()

    def restart(self) -> None:
        """Let the next action begin the motion anew, from wherever the tool then is."""
        self._steps = self._script()

    def action(self, tool: Array, previous: Array) -> Array | None:
        """The next tool action, with the grip of the `previous` one; None once it has given up."""
        self._places = ToolState(tool).position
        self._resting = resting_action(previous)
        return None if (step := next(self._steps, None)) is None else self._action(*step)

    def _action(self, way: Array, turn: float) -> Array:
        settings, action = self._control.settings, ToolAction(self._resting.copy())
        action.step[:, :2] = way * min(_STEP / settings.step, 1)
        action.turn = turn * min(_TURN / max(settings.turn, 1e-9), 1)
        return action.array

    def _script(self) -> Iterator[tuple[Array, float]]:
        """Each step's (arms, 2) direction across the table, and its direction of turning."""
        x, y = self._places[:, :2].T
        across = np.column_stack([-y, x]) / np.maximum(np.hypot(x, y), 1e-6)[:, None]
        inwards = self._control.boxes.mean(1)[:, :2] - self._places[:, :2]
        across *= np.where((across * inwards).sum(1, keepdims=True) < 0, -1, 1)
        for round_ in range(_ROUNDS):
            turn, start, phases = (-1.0) ** round_, self._places.copy(), 0
            ways = [(side * across, sense * turn) for sense in (1, -1) for side in (1, -1)]
            across, turn = next((way for way in ways if self._allows(self._action(*way))), ways[0])
            while phases < _LONGEST_PHASES and not self._has_left(start):
                # The readings lag the actions, so pause before judging how far the tool has gone.
                yield from [(across, turn * (phases == 0))] * self._ticks
                yield from [(0 * across, turn * (phases == 0))] * self._ticks
                phases += 1
            for phase in range(phases):
                yield from [(-across, -turn * (phase == 0))] * self._ticks
                yield from [(0 * across, -turn * (phase == 0))] * self._ticks

    def _has_left(self, start: Array) -> bool:
        return bool(np.linalg.norm(self._places - start, axis=1).max() > _FAR_ENOUGH)
