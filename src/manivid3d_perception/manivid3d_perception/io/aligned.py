"""What an `AlignedCloud` gives a policy, live or from a bag.

A bag carries its own message definitions, and those of earlier releases lack the later fields.
"""

from collections.abc import Sequence
from dataclasses import replace

from manivid3d_core.arrays import checked
from manivid3d_core.messages import wire
from manivid3d_motion.surroundings import Surroundings
from manivid3d_perception.pipeline import Pipeline
from manivid3d_perception.scene import Scene


def scene_of(message: wire.Message, kinds: int) -> Scene | None:
    """None if the arm must hold: alignment is refused, or a named object is not there."""
    fault = getattr(message, "choice_fault", "")
    if fault or not message.aligned:
        return None
    scene = Scene.from_rows(wire.bounded("the cloud", wire.cloud_to_scene(message.points)), kinds)
    at = message.base_from_camera.translation
    scene = replace(scene, eye=checked("the camera's place", (at.x, at.y, at.z), (3,)))
    if not hasattr(message, "surroundings"):
        return scene
    seen = Surroundings(*wire.surroundings_to_points(message.surroundings))
    return replace(scene, surroundings=seen)


def choice_fault(pipeline: Pipeline) -> tuple[str, bool]:
    """Why a named object gives no cause to move, if there is a reason, and whether it is final."""
    faults = [(choice.fault, choice.is_refused) for choice in pipeline.choices if choice.fault]
    return max(faults, key=lambda fault: fault[1], default=("", False))


def named(pick: Sequence[float], place: Sequence[float]) -> tuple[list[float] | None, ...]:
    """As `Pipeline.choose` takes them. In a message or a parameter, an empty list names nothing."""
    return tuple([float(number) for number in at] or None for at in (pick, place))
