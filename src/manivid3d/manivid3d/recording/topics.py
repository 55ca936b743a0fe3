"""Which of a bag's topics is which."""

from collections.abc import Collection
from pathlib import PurePosixPath
from typing import NamedTuple

from manivid3d.recording.bag import ALIGNED, CLOUD, IMAGE, INFO, JOINTS, Bag
from manivid3d_core.errors import InputError
from manivid3d_perception.intake import OUR_CLOUDS

_NOT_READINGS = ("arm/joint_states", "commanded/joint_states")


class Topics(NamedTuple):
    """Full names. An empty one is not in the bag or, as a request, is to be found."""

    frames: str = ""
    info: str = ""
    joints: str = ""
    aligned: str = ""
    commands: str = ""


def find_topics(bag: Bag, given: Topics) -> Topics:
    """Each is the one given, or the one that our recorder noted, or the only likely one."""
    noted = bag.notes.get("topics", {})

    def of_kind(*kinds: str) -> list[str]:
        return sorted(name for name, kind in bag.topics.items() if kind in kinds)

    def choose(role: str, what: str, kinds: Collection[str], likely: list[str]) -> str:
        possible = of_kind(*kinds)
        if name := getattr(given, role) or noted.get(role):
            likely = [topic for topic in possible if topic.lstrip("/") == name.lstrip("/")]
        elif not likely:
            likely = possible
        if len(likely) != 1:
            advice = f"name one of {', '.join(possible)} with --{role}-topic"
            wanted = f"{what} on {name}" if name else what
            raise InputError(
                f"{bag.path} has {'several topics of' if likely else 'no'} {wanted}"
                + (f"; {advice}" if possible else "")
                + ("; it was cut short" if bag.cut_short else "")
            )
        return likely[0]

    depth = [name for name in of_kind(IMAGE) if "depth" in name]
    clouds = [name for name in of_kind(CLOUD) if not name.endswith(OUR_CLOUDS)]
    frames = choose("frames", "depth images or clouds", [IMAGE, CLOUD], depth or clouds)
    info = ""
    if bag.topics[frames] == IMAGE:
        sibling = str(PurePosixPath(frames).with_name("camera_info"))
        info = choose("info", "camera info", [INFO], [sibling] if sibling in bag.topics else [])
    states = [name for name in of_kind(JOINTS) if name.endswith("joint_states")]
    checked = [name for name in states if not name.endswith(_NOT_READINGS)]
    joints = choose("joints", "joint states", [JOINTS], checked or states)
    scope = PurePosixPath(joints).parent
    aligned = noted.get("aligned") or str(scope / "aligned")
    commands = noted.get("commands") or str(scope / "joint_command")
    if given.commands:
        commands = choose("commands", "joint commands", [JOINTS], [])
    return Topics(
        frames,
        info,
        joints,
        aligned if bag.topics.get(aligned) == ALIGNED else "",
        commands if bag.topics.get(commands) == JOINTS else "",
    )
