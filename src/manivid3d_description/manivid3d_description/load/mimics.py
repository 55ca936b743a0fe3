"""Which joints of a file follow others: a URDF's mimics, and an MJCF file's joint equalities."""

from typing import Any
from xml.etree.ElementTree import Element

import mujoco
import numpy as np
from numpy.polynomial import Polynomial

from manivid3d_core.errors import InputError

_Ties = dict[int, tuple[int, Polynomial]]
"""For each follower, its leader and the polynomial that gives its position from the leader's."""


def read_mimics(model: Any, document: Element) -> dict[int, tuple[int, list[float]]]:
    """For each follower, the driven joint at the head of its chain, and two or more coefficients.

    Joints go by MuJoCo's indices. The coefficients run from the constant up.
    """
    ties = _urdf_ties(model, document) if document.tag == "robot" else _mjcf_ties(model)
    rest, found = model.qpos0[model.jnt_qposadr], {}
    for follower, (leader, position) in ties.items():
        while leader in ties:
            leader, inner = ties[leader]
            position = position(inner)
        # MuJoCo ties the joints' distances from where the file draws them.
        terms = (position(Polynomial([-rest[leader], 1])) + rest[follower]).trim().coef.tolist()
        found[follower] = leader, terms + [0.0] * (2 - len(terms))
    return found


def _urdf_ties(model: Any, document: Element) -> _Ties:
    ties: _Ties = {}
    for joint in document.findall("joint[mimic]"):
        name, mimic = joint.get("name"), joint.findall("mimic")[0]
        if joint.get("type") == "fixed":
            continue
        try:
            terms = np.array([mimic.get("offset", 0), mimic.get("multiplier", 1)], float)
            follower, leader = model.joint(name).id, model.joint(mimic.get("joint")).id
        except (KeyError, TypeError, ValueError):
            raise InputError(
                f"the mimic of joint {name!r} is not valid; it needs a joint that moves"
            ) from None
        if _head(ties, leader) == follower:
            raise InputError(f"joint {name!r} mimics itself, directly or through other joints")
        ties[follower] = leader, Polynomial(terms)
    return ties


def _mjcf_ties(model: Any) -> _Ties:
    ties: _Ties = {}
    active = np.flatnonzero((model.eq_type == mujoco.mjtEq.mjEQ_JOINT.value) & model.eq_active0)
    for tie in sorted(active, key=lambda tie: min(model.eq_obj1id[tie], model.eq_obj2id[tie])):
        follower, leader = int(model.eq_obj1id[tie]), int(model.eq_obj2id[tie])
        terms = model.eq_data[tie, :5]
        if leader < 0 or _head(ties, leader) == _head(ties, follower):
            continue
        # An equality has no direction, and drivers report the first of two fingers.
        reverse = leader not in ties and (follower < leader or follower in ties)
        if reverse and terms[1] and not terms[2:].any():
            follower, leader, terms = leader, follower, np.array([-terms[0], 1]) / terms[1]
        ties[follower] = leader, Polynomial(terms)
    return ties


def _head(ties: _Ties, joint: int) -> int:
    """The joint at the head of a chain of followers."""
    while joint in ties:
        joint = ties[joint][0]
    return joint
