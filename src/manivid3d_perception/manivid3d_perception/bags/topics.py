"""Which of a bag's topics is which."""

import re
from pathlib import PurePosixPath
from typing import NamedTuple

from manivid3d_core.errors import InputError
from manivid3d_core.messages import CHECKED_STATES
from manivid3d_core.messages.compressed_depth import TRANSPORTS
from manivid3d_perception.bags.bag import ALIGNED, CLOUD, COMPRESSED, IMAGE, INFO, JOINTS, Bag
from manivid3d_perception.io.intake import OUR_CLOUDS

_UNCHECKED = "arm/joint_states"  # Our driver reads this topic, and republishes it as joint_states.
_TARGETS = re.compile("command|cmd|target|goal|desired|setpoint|action|leader|teleop")


class Topics(NamedTuple):
    """Full names. An empty one is not in the bag or, as a request, is to be found."""

    frames: str = ""
    info: str = ""
    joints: str = ""
    """One topic, or several with commas between them."""
    aligned: str = ""
    commands: str = ""
    image: str = ""
    """Colour images that are registered to the depth. They are never guessed."""

    @property
    def joint_topics(self) -> list[str]:
        return self.joints.replace(",", " ").split()


def find_topics(bag: Bag, given: Topics) -> Topics:
    """For each role, the given topic, or the recorded one, or the only likely one."""
    noted = bag.notes.get("topics", {})
    frames = _frames(bag, given.frames or noted.get("frames", ""))
    info = ""
    if bag.topics[frames] != CLOUD:
        image = PurePosixPath(frames)
        beside = (image.parent if frames.endswith(TRANSPORTS) else image).parent / "camera_info"
        likely = [str(beside)] if str(beside) in bag.topics else []
        info = _choose(bag, "info", "camera info", [INFO], given.info or noted.get("info"), likely)
    commands = given.commands and _choose(
        bag, "commands", "joint commands", [JOINTS], given.commands, []
    )
    named = given.joint_topics or [noted.get("joints")]
    joints = (
        [_choose(bag, "joints", "joint states", [JOINTS], name, []) for name in named]
        if any(named)
        else _readings(bag, commands)
    )
    scope = PurePosixPath(joints[0]).parent
    aligned = noted.get("aligned") or str(scope / "aligned")
    commands = commands or noted.get("commands") or str(scope / "joint_command")
    colour = given.image and _choose(bag, "image", "colour images", [IMAGE], given.image, [])
    colour = colour or noted.get("image", "")
    return Topics(
        frames,
        info,
        ",".join(joints),
        aligned if bag.topics.get(aligned) == ALIGNED else "",
        commands if bag.topics.get(commands) == JOINTS else "",
        colour if bag.topics.get(colour) == IMAGE else "",
    )


def _frames(bag: Bag, name: str) -> str:
    """Raw depth images if there are any, or else compressed ones, or else clouds."""
    packed = [topic for topic in _of_kind(bag, [COMPRESSED]) if "depth" in topic.lower()]
    likely = (
        [topic for topic in _of_kind(bag, [IMAGE]) if "depth" in topic]
        or [topic for topic in packed if topic.endswith(TRANSPORTS[0])]
        or packed
        or [topic for topic in _of_kind(bag, [CLOUD]) if not topic.endswith(OUR_CLOUDS)]
    )
    if name and not any(topic.lstrip("/") == name.lstrip("/") for topic in bag.topics):
        # A camera's preset names the raw images, and a bag may hold only their compressed form.
        forms = (f"/{name.lstrip('/')}{ending}" for ending in TRANSPORTS)
        name = next((form for form in forms if form in bag.topics), name)
    kinds = [IMAGE, COMPRESSED, CLOUD]
    return _choose(bag, "frames", "depth images or clouds", kinds, name, likely)


def _readings(bag: Bag, commands: str) -> list[str]:
    """The likeliest topic of readings, and those that add other joints, such as a gripper's."""
    possible = [topic for topic in _of_kind(bag, [JOINTS]) if topic != commands]
    readings = [topic for topic in possible if not _TARGETS.search(topic)]
    states = [topic for topic in readings if topic.endswith("joint_states")]
    checked = [topic for topic in states if not topic.endswith(_UNCHECKED)]
    ours = [topic for topic in states if topic.endswith(CHECKED_STATES)]
    taken: dict[str, set[str]] = {}
    for likely in (ours, checked, states, readings) if len(possible) > 1 else ():
        known: set[str] = set().union(*taken.values())
        offered = {topic: bag.joint_names(topic) for topic in likely}
        new = {topic: names for topic, names in offered.items() if names and not names & known}
        if sum(map(len, new.values())) == len(set().union(*new.values())):
            taken |= new
        elif not taken:
            break  # Two of them give the same joint, so the user has to choose.
    if not taken:
        return [_choose(bag, "joints", "joint states", [JOINTS], "", possible)]
    return sorted(taken, key=lambda topic: -len(taken[topic]))


def _of_kind(bag: Bag, kinds: list[str]) -> list[str]:
    return sorted(name for name, kind in bag.topics.items() if kind in kinds)


def _choose(
    bag: Bag, role: str, what: str, kinds: list[str], name: str | None, likely: list[str]
) -> str:
    """The topic called `name` or, without one, the only `likely` one, or the only one at all."""
    possible = _of_kind(bag, kinds)
    if name:
        likely = [topic for topic in possible if topic.lstrip("/") == name.lstrip("/")]
    elif not likely:
        likely = possible
    if len(likely) != 1:
        advice = f"name one of {', '.join(possible)} with --{role}-topic"
        wanted = f"{what} on {name}" if name else what
        raise InputError(
            f"{bag.path} has {'several topics of' if likely else 'no'} {wanted}"
            + (f"; {advice}" if possible else "")
            + (", or several with commas" if role == "joints" and len(possible) > 1 else "")
            + ("; it was cut short" if bag.cut_short else "")
        )
    return likely[0]
