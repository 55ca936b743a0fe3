"""The actor for one observation, in NumPy: PyTorch's dispatch takes longer than its arithmetic."""

import numpy as np
from scipy.special import expit

from manivid3d_core.arrays import Array
from manivid3d_description.control import ACTION_SIZE
from manivid3d_policy.encoder import FAR, NEAR, YAW, Actor


class SingleActor:
    """It shares the weights of an actor on the CPU, and is tested against it."""

    def __init__(self, actor: Actor) -> None:
        self._weights = {name: value.numpy() for name, value in actor.state_dict().items()}

    def __call__(self, points: Array, body: Array) -> Array:
        """The (5,) likeliest action for an `Observer`'s (N, 3) points and its body."""
        cos, sin = np.cos(body[YAW]), np.sin(body[YAW])
        in_tool = points @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]], np.float32)
        x = np.concatenate([points / FAR, np.tanh(in_tool / NEAR)], axis=1)
        for layer in ("encoder.shared.0", "encoder.shared.2"):
            x = np.maximum(self._linear(layer, x), 0)
        x = (x @ self._weights["encoder.invariant.point.weight"].T).max(0)
        x = self._linear("encoder.invariant.project.0", x)
        x -= x.sum() / len(x)
        x *= self._weights["encoder.invariant.project.1.weight"] / np.sqrt(x @ x / len(x) + 1e-5)
        x = np.concatenate([x + self._weights["encoder.invariant.project.1.bias"], body])
        for layer in ("trunk.0", "trunk.2"):
            x = self._linear(layer, x)
            x *= expit(x)
        return np.asarray(np.tanh(self._linear("trunk.4", x)[:ACTION_SIZE]))

    def _linear(self, name: str, x: Array) -> Array:
        return np.asarray(x @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"])
