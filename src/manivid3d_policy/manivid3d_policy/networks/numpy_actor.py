"""The actor for one observation, in NumPy: PyTorch's dispatch takes longer than its arithmetic."""

import numpy as np
from scipy.special import expit

from manivid3d_core.arrays import Array
from manivid3d_motion.actions import ARM_ACTIONS
from manivid3d_policy.bundle import Bundle
from manivid3d_policy.networks.encoder import FAR, NEAR, YAW, Actor
from manivid3d_policy.observation import LENGTH


class SingleActor:
    """It shares the weights of an actor on the CPU, and is tested against it."""

    def __init__(self, actor: Actor) -> None:
        self._weights = {name: value.numpy() for name, value in actor.state_dict().items()}
        self._arms, self._slots = actor.encoder.arms, actor.encoder.slots

    @staticmethod
    def serves(bundle: Bundle) -> bool:
        """Whether its actor is the `fast` preset's kind."""
        settings = bundle.settings
        usual = settings.align.show == "objects" and not settings.control.joints
        return usual and type(bundle.actor) is Actor

    def __call__(self, points: Array, body: Array) -> Array:
        """The (5 × arms,) likeliest action for an `Observer`'s (N, 3) points and its body."""
        inputs = [points / FAR]
        for arm in range(self._arms):
            tool = body[ARM_ACTIONS * arm :]
            around = points - LENGTH * (tool[:3] - body[:3]) if arm else points
            cos, sin = np.cos(tool[YAW]), np.sin(tool[YAW])
            in_tool = around @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]], np.float32)
            inputs.append(np.tanh(in_tool / NEAR))
        x = np.concatenate(inputs, axis=1)
        for layer in ("encoder.shared.0", "encoder.shared.2"):
            x = np.maximum(self._linear(layer, x), 0)
        x = x @ self._weights["encoder.invariant.point.weight"].T
        x = x.reshape(self._slots, -1, x.shape[1]).max(1).ravel()
        x = self._linear("encoder.invariant.project.0", x)
        x -= x.sum() / len(x)
        x *= self._weights["encoder.invariant.project.1.weight"] / np.sqrt(x @ x / len(x) + 1e-5)
        x = np.concatenate([x + self._weights["encoder.invariant.project.1.bias"], body])
        for layer in ("trunk.0", "trunk.2"):
            x = self._linear(layer, x)
            x *= expit(x)
        return np.asarray(np.tanh(self._linear("trunk.4", x)[: ARM_ACTIONS * self._arms]))

    def _linear(self, name: str, x: Array) -> Array:
        return np.asarray(x @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"])
