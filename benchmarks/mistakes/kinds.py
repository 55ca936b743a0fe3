"""Users' mistakes, of random size, as changes to a depth image, its camera and the joints."""

from dataclasses import dataclass, field

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_perception.camera import Camera

KINDS = ("offset", "sign", "order", "depth scale", "focal length", "resolution", "mirror", "model")


@dataclass(frozen=True)
class Mistake:
    kind: str
    size: float = 0.0
    """Degrees for an offset; otherwise a factor, or a number that picks a variant."""
    joint: int = -1
    words: tuple[str, ...] = ()
    """A refusal names the cause if it holds any of these."""
    order: list[int] = field(default_factory=list)

    def joints(self, true: Array) -> Array:
        read = true[self.order] if self.order else true.copy()
        if self.kind == "offset":
            read[self.joint] += np.radians(self.size)
        if self.kind == "sign":
            read[self.joint] *= -1
        return read

    def depth(self, true: Array) -> Array:
        if self.kind == "mirror":
            return np.flip(true, int(self.size)).copy()
        return true * np.float32(self.size) if self.kind == "depth scale" else true

    def camera(self, true: Array, shape: tuple[int, ...]) -> Camera:
        height, width = shape
        matrix = true.copy()
        if self.kind in ("focal length", "model"):
            matrix[[0, 1], [0, 1]] *= self.size
        if self.kind == "resolution":
            matrix[:2] *= self.size
        if self.kind != "model":
            return Camera(width, height, matrix)
        # The image is rectified, and comes with the raw camera's K and D beside its own P.
        lens, projection = (
            (-2.5 * (self.size - 1), 0.5 * (self.size - 1), 0, 0, 0),
            true @ np.eye(3, 4),
        )
        return Camera.from_info(width, height, matrix, lens, "plumb_bob", projection)


def draw(kind: str, rng: np.random.Generator, names: list[str], arm: int) -> Mistake:
    """`names` are the robot's joints, of which the first `arm` are no fingers."""

    def between(low: float, high: float) -> float:
        return float(rng.choice((-1, 1)) * np.exp(rng.uniform(np.log(low), np.log(high))))

    joint = int(rng.integers(arm))
    if kind in ("offset", "sign"):
        return Mistake(kind, between(1, 45) * (kind == "offset"), joint, (names[joint],))
    if kind == "order":
        order = list(range(len(names)))
        if (
            rng.random() < 0.5
        ):  # The last joint, which is the gripper's if there is one, comes first.
            return Mistake(kind, words=("order",), order=order[-1:] + order[:-1])
        first = min(joint, arm - 2)
        order[first : first + 2] = first + 1, first
        return Mistake(kind, 1, first, ("order", *names[first : first + 2]), order)
    if kind in ("depth scale", "focal length"):
        return Mistake(kind, float(np.exp(between(0.01, 0.25))), words=(kind,))
    if kind == "resolution":
        return Mistake(
            kind, float(rng.choice((0.5, 2 / 3, 0.75, 4 / 3, 1.5))), words=("principal point",)
        )
    if kind == "mirror":
        return Mistake(kind, int(rng.integers(2)), words=("mirror",))
    if kind == "model":
        return Mistake(kind, rng.uniform(1.02, 1.1), words=("focal length",))
    return Mistake(kind, words=("two places", "another arm") * (kind == "twin"))
