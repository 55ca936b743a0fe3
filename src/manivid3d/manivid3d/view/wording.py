"""What a page is told: plain words for the cell's state, and which buttons apply.

The page shows every string as text, so names from users' files need no escaping here.
"""

import re
from typing import Any, NamedTuple

import numpy as np

from manivid3d.view.captures import ENOUGH
from manivid3d.view.cell import CANCELLED, STOPPED, Cell, Status
from manivid3d.view.desk import Desk
from manivid3d.view.guide import Step
from manivid3d_core.registry import PICK

_DOING = {
    "looking": "Looking at the table",
    "planning": "Planning",
    "probing": "Making a small test motion",
    "moving aside": "Moving aside, to see",
    "reaching": "Reaching for the thing",
    "grasping": "Closing the fingers",
    "lifting": "Lifting the thing",
    "carrying": "Carrying the thing",
    "placing": "Setting the thing down",
    "withdrawing": "Drawing back",
    "checking": "Checking that it is there",
}
# The nodes' advice is for a terminal, and the page has buttons for it.
_ADVICE = re.compile(
    r", so it waits for .*|\. The arm waits for a person.*|; it waits for a person: .*"
    r"|; give metres in the base frame"
)
_COMMAND = re.compile(r"`manivid3d arm (reset|release|enable|home)`")
_POINTER = re.compile(r"the (pick|place) (?:pixel|point) \([^)]*\)")
_LONGEST = 600  # characters


class Words(NamedTuple):
    tone: str
    """calm, good, moving, warning or stopped."""
    headline: str
    detail: str = ""


def state_of(desk: Desk) -> dict[str, Any]:
    cell, sight = desk.cell, desk.sight
    status, outfit = cell.status, cell.outfit
    steps = desk.guide.steps(outfit.robot, status, sight)
    view = cell.stand and cell.stand.wanted
    return {
        **_words(desk, status, steps)._asdict(),
        "notice": sentence(cell.notice),
        "subject": f"{outfit.task} · {outfit.robot.name} · {_kind(cell, status)}",
        "prompt": _prompt(desk, status),
        "buttons": _buttons(desk, status),
        "plan": status.goal,
        "is_live": sight.frame is not None,
        "confidence": None if sight.reason else round(sight.confidence, 2),
        "steps": [step._replace(detail=sentence(step.detail))._asdict() for step in steps],
        "captured": desk.captures.count,
        "captures_needed": ENOUGH,
        "command": desk.captures.command,
        "tasks": cell.tasks,
        "arms": cell.arms,
        "choice": cell.choice,
        "camera": view and np.degrees([view.yaw, view.elevation]).round().tolist(),
    }


def sentence(reason: str) -> str:
    text = _COMMAND.sub(lambda found: f"“{found[1].title()}”", _ADVICE.sub("", reason[:_LONGEST]))
    text = _POINTER.sub(lambda found: f"the click for the {found[1]}", text)
    text = text.replace("click for the pick", "click for the thing")
    # A name, such as a link's, keeps its own spelling.
    is_word = re.match(r"(the|an?|it|its|no|there|this|that|only|to|its) ", text)
    text = text[:1].upper() + text[1:] if is_word else text
    return text + "." * (text[-1:] not in ".?")


def _kind(cell: Cell, status: Status) -> str:
    if cell.is_replay:
        return "recording"
    if status.is_dry_run:
        return "dry run: nothing is sent to the arm"
    return "simulated" if status.is_simulated else "REAL ARM" if status.driver else "starting"


def _words(desk: Desk, status: Status, steps: list[Step]) -> Words:
    """The most pressing thing first."""
    fault = next((step for step in steps[:3] if step.status == "fail"), None)
    _, _, held_back = status.driver_says.partition(", but ")
    if status.driver == "stopped":
        cause = "" if status.driver_says == "emergency stop" else sentence(status.driver_says)
        return Words("stopped", "Stopped", f"{cause} To go on, press Reset, and then Enable.")
    if status.busy:
        return Words("calm", f"{status.busy}…")
    if status.driver == "homing":
        return Words(
            "moving", status.driver_says.partition(",")[0].capitalize(), sentence(held_back)
        )
    if status.phase == "running" and not desk.cell.is_replay:
        if status.holding:
            return Words("warning", "Holding", sentence(status.holding))
        doing = _DOING.get(status.doing, f"Running {desk.cell.outfit.task}")
        return Words("moving", doing, sentence(held_back and f"it is {held_back}"))
    if fault:
        return Words("warning", "Not ready: see Set-up", sentence(fault.detail))
    if desk.cell.is_replay:
        return Words("calm", "Playing a recording")
    if status.phase == "planning":
        return Words(
            "calm", _DOING.get(status.doing, "Planning"), "Nothing moves until you confirm."
        )
    if status.phase == "asking" and status.chance:
        chance = f"The grasp has about a {min(status.chance, 0.99):.0%} chance of holding."
        return Words("good", "The plan is ready", f"{chance} Nothing moves until you confirm.")
    if status.phase == "asking":
        return Words("good", "Ready to move", _unplanned(desk))
    if not status.driver:
        return Words("warning", "Waiting for the driver", "The terminal shows its log.")
    if status.driver == "freedrive":
        return Words("warning", "Freedrive", "Move the arm by hand. Enable or Disable ends this.")
    if status.driver == "disabled":
        cause = status.driver_says.removesuffix("the driver is disabled").rstrip("; ")
        return Words("calm", "The arm is disabled", f"{sentence(cause)} Enable moves nothing.")
    if not status.ending or desk.marks:
        return Words("calm", "Ready")
    if status.succeeded:
        return Words("good", "Done")
    if status.ending in (CANCELLED, STOPPED):
        return Words("calm", "Cancelled", "The arm holds where it is, and keeps its grip.")
    return Words("warning", "Not done", sentence(status.ending))


def _unplanned(desk: Desk) -> str:
    if desk.sight.is_laden:
        return "Once you confirm, it sets the thing down at the mark."
    return "It must first move aside to see. Once you confirm, it plans and goes on by itself."


def _prompt(desk: Desk, status: Status) -> str:
    outfit, marked = desk.cell.outfit, len(desk.marks)
    if status.phase == "asking":
        return "Check the plan, then confirm." + " Enable the arm first." * (
            status.driver != "holding"
        )
    if not desk.is_free:
        return "Cancel ends it, and so does closing the page that started it." * (
            status.phase == "running" and status.goal > status.ended
        )
    if outfit.task != PICK:
        choose = " To choose its object, click on that first." * bool(outfit.roles and not marked)
        return f"Run moves the arm at once.{choose}"
    if desk.sight.is_laden:
        return "The arm holds a thing. Click where it should go."
    if marked:
        return "Now click where it should go."
    return "Click a thing, in the camera's image or in the 3D view."


def _buttons(desk: Desk, status: Status) -> dict[str, bool]:
    """Those that are shown, and whether each can be pressed. Stop is always both."""
    cell, driver, is_free, marks = desk.cell, status.driver, desk.is_free, desk.marks
    buttons = {"capture": True}
    if cell.is_replay:
        return buttons
    is_ready = driver == "holding"
    buttons |= {"cancel": bool(marks) or not (is_free or status.busy)}
    buttons |= dict.fromkeys(("home", "release"), is_ready and is_free)
    if cell.outfit.task != PICK:
        buttons["run"] = is_ready and is_free
    elif is_free and marks:
        buttons |= {"lift": True, "clear": True}
    else:
        buttons["confirm"] = is_ready and status.phase == "asking"
    if driver == "stopped":
        buttons["reset"] = True
    if driver in ("", "stopped", "disabled", "freedrive"):
        buttons["enable"] = driver in ("disabled", "freedrive")
    if driver not in ("", "stopped", "disabled"):
        buttons["disable"] = True
    if not status.is_simulated:
        buttons["freedrive"] = is_free and driver in ("holding", "disabled")
    if cell.can_shuffle:
        buttons["shuffle"] = not status.busy
    return buttons
