"""Each success test accepts a state just inside the protocol's terms, and refuses near misses."""

import numpy as np
import pytest

from manivid3d_core.transforms import from_xyz_rpy
from manivid3d_description.model import find_robot
from manivid3d_sim.task import PropState, State, find_task

PLACE = np.array([0.4, 0.1, 0])


def achieved(name, tool, **props):
    """For one world. Each prop has the arguments of `placed`."""
    task = find_task(name)
    robot = find_robot(task.robot)

    def placed(prop, height=0.0, aside=0.0, tilt=0.0, moved=0.0, speed=0.0, touched=(), travel=0.0):
        position = np.add(PLACE, (aside, 0, height - prop.bounds[0, 2]))
        return PropState(
            prop,
            table=0.0,
            base_from_prop=from_xyz_rpy(position, (tilt, 0, 0))[None],
            velocity=np.array([[speed, 0, 0]]),
            scale=np.ones(1),
            touched=np.isin(range(len(robot.fingers)), touched)[None],
            travel=np.array([travel]),
            start=position[None] - (0, moved, 0),
        )

    states = {prop.name: placed(prop, **props[prop.name]) for prop in task.props}
    (verdict,) = task.achieved(State(np.array([robot.home]), np.array([tool]), states))
    return verdict


def tool_at(height, opening=1.0, aside=0.0):
    return [PLACE[0] + aside, PLACE[1], height, 0, opening]


def reach(above=0.0, aside=0.019, **cube):
    return achieved("reach", tool_at(0.03 + 0.03 + above, aside=aside), cube=cube)


def reach_dex(above=0.0, aside=0.019, **cube):
    height = 0.05 + find_task("reach-dex").above + above
    return achieved("reach-dex", tool_at(height, aside=aside), cube=cube)


def lift(height=0.081, touched=(0, 1), **cube):
    return achieved(
        "cube-lift", tool_at(0.1, 0), cube={"height": height, "touched": touched, **cube}
    )


def place(hand=0.15, opening=1.0, tipped=0.0, height=0.006, aside=0.02, **cube):
    cube |= {"height": height, "aside": aside}
    return achieved("pick-place", tool_at(hand, opening), cube=cube, bowl={"tilt": tipped})


def place_dex(hand=0.15, opening=1.0, height=0.006, aside=0.06, **cube):
    cube |= {"height": height, "aside": aside}
    return achieved("pick-place-dex", tool_at(hand, opening), cube=cube, tray={})


def press(travel=0.0245):
    return achieved("button-press", tool_at(0.1), button={"travel": travel})


def press_dex(travel=0.0245):
    return achieved("button-press-dex", tool_at(0.1), button={"travel": travel})


def close(degrees=4.5, moved=0.019):
    laptop = {"travel": np.radians(degrees), "moved": moved}
    return achieved("laptop-close", tool_at(0.05), laptop=laptop)


def pull(travel=0.101, moved=0.0):
    return achieved("drawer-open", tool_at(0.12), cabinet={"travel": travel, "moved": moved})


def hand_over(touched=(2, 5), giver=1.0, height=0.1, tilt=0.0):
    """Fingers 0 and 1 are the giver's, and 5 is the taker's thumb."""
    bar = {"touched": touched, "height": height, "tilt": tilt}
    return achieved("hand-over-dual", tool_at(0.2, giver) + tool_at(0.12, -0.5), bar=bar)


def push(gap=0.019, moved=0.009, **puck):
    post = {"aside": 0.06 + gap, "moved": moved}
    return achieved("push", tool_at(0.1), puck=puck, post=post)


def insert(height=0.01, aside=0.005, tilt=0.0, moved=0.019):
    peg = {"height": height, "aside": aside, "tilt": tilt}
    return achieved("peg-in-box", tool_at(0.1), peg=peg, box={"moved": moved})


MISSES = {
    "push: short": (push, {"gap": 0.021}),
    "push: the post was shoved": (push, {"moved": 0.011}),
    "push: still sliding": (push, {"speed": 0.05}),
    "push: tipped": (push, {"tilt": 0.3}),
    "insert: too shallow": (insert, {"height": 0.011}),
    "insert: beside the box": (insert, {"aside": 0.08, "height": 0}),
    "insert: wedged": (insert, {"tilt": 0.4}),
    "insert: the box was shoved": (insert, {"moved": 0.021}),
    "reach: beside the point": (reach, {"aside": 0.021}),
    "reach: too high": (reach, {"aside": 0, "above": 0.021}),
    "reach: too low": (reach, {"aside": 0, "above": -0.021}),
    "reach: the cube was pushed": (reach, {"aside": 0, "moved": 0.008}),
    "reach-dex: beside the point": (reach_dex, {"aside": 0.021}),
    "reach-dex: the cube was pushed": (reach_dex, {"aside": 0, "moved": 0.008}),
    "lift: too low": (lift, {"height": 0.079}),
    "lift: a corner hangs too low": (lift, {"tilt": 0.5}),
    "lift: on one finger": (lift, {"touched": (0,)}),
    "lift: thrown": (lift, {"touched": ()}),
    "place: beside the bowl": (place, {"aside": 0.1, "height": 0}),
    "place: on the rim": (place, {"aside": 0.05, "height": 0.07}),
    "place: over the bowl": (place, {"height": 0.04}),
    "place: still held": (place, {"touched": (0, 1)}),
    "place: a finger touches": (place, {"touched": (1,)}),
    "place: still moving": (place, {"speed": 0.05}),
    "place: the gripper is shut": (place, {"opening": -1}),
    "place: the gripper is in the bowl": (place, {"hand": 0.07}),
    "place: the bowl is tipped": (place, {"tipped": 0.4}),
    "place-dex: beside the tray": (place_dex, {"aside": 0.17, "height": 0}),
    "place-dex: over the tray": (place_dex, {"height": 0.03}),
    "place-dex: the thumb touches": (place_dex, {"touched": (3,)}),
    "place-dex: still moving": (place_dex, {"speed": 0.05}),
    "place-dex: the hand is around it": (place_dex, {"hand": 0.06}),
    "press: under 80%": (press, {"travel": 0.0235}),
    "press-dex: under 80%": (press_dex, {"travel": 0.0235}),
    "close: ajar": (close, {"degrees": 5.5}),
    "close: the base was shoved": (close, {"degrees": 0, "moved": 0.021}),
    "pull: under 10 cm": (pull, {"travel": 0.099}),
    "pull: the cabinet came along": (pull, {"travel": 0.02, "moved": 0.12}),
    "hand over: the giver still holds": (hand_over, {"touched": (0, 1, 2, 5), "giver": -0.5}),
    "hand over: it rests on the giver": (hand_over, {"touched": (0, 2, 5)}),
    "hand over: no thumb": (hand_over, {"touched": (2, 3, 4)}),
    "hand over: only the thumb": (hand_over, {"touched": (5,)}),
    "hand over: it lies on the table": (hand_over, {"height": 0}),
    "hand over: one end is on the table": (hand_over, {"tilt": 0.55}),
}


@pytest.mark.parametrize("case", MISSES)
def test_a_near_miss_is_refused(case):
    scene, change = MISSES[case]
    assert scene()
    assert not scene(**change)
