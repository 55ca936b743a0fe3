"""The faults, and one trial of each on a `Rig`: for test_faults.py and benchmarks/faults.py."""

import signal
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from fault_rig import CUBE, STAND_INS
from stand_in import REFUSAL, SILENCE

DEADLINE = 0.3
STILL = 0.003
"""Radians, about a millimetre at the tool, within which the arm counts as at rest."""
_WATCHED = 0.46
_SILENCE = "no valid command"
_NO_SCENE = "no fresh scene"


@dataclass(frozen=True)
class Fault:
    name: str
    strike: Callable
    mend: Callable
    reason: str
    """Part of what the driver must say."""
    others: dict = field(default_factory=dict)
    """Part of what other nodes must say, by their names."""
    arm: str = "topic"
    latched: bool = False
    """Whether the arm must go on holding after the mending, until an operator acts."""
    in_flight: int = 0
    """Commands that may still land then, since a call that hangs cannot be taken back."""


def _setting(name, faulty, sound):
    return lambda rig: setattr(rig, name, faulty), lambda rig: setattr(rig, name, sound)


def _camera(how, said):
    return Fault(
        f"camera {how}", *_setting("camera", how, "working"), _NO_SCENE, {"preprocess": said}
    )


def _killed(name, others, reason=_NO_SCENE):
    strike, mend = lambda rig: rig.kill(name), lambda rig: rig.start(name)
    return Fault(f"{name} killed", strike, mend, reason, others)


def _jump(way, seconds):
    def strike(rig):
        rig.offset += seconds

    return Fault(f"clock jumps {way}", strike, lambda _: None, f"clock jumped {way}", latched=True)


def _of_arm(arm, name, kind, reason):
    def strike(rig):
        rig.stand_in.strike(name)
        rig.readings = kind == REFUSAL

    def mend(rig):
        rig.stand_in.mend(name)
        rig.readings = True

    latched, in_flight = kind != SILENCE, int(name == "hangs")
    return Fault(f"{arm} {name}", strike, mend, reason, {}, arm, latched, in_flight)


def _press(rig):
    rig.press(True)
    if not rig.paced:  # or the clock would run on while the message travels
        rig.link.until(lambda: rig.state == "stopped", 10)


def _interrupt(rig):
    rig.nodes["driver"].send_signal(signal.SIGINT)
    if not rig.paced:
        rig.link.until(lambda: rig.nodes["driver"].poll() is not None, 60)


def _restart(rig):
    assert rig.nodes["driver"].wait(60) == 0
    rig.start("driver")


_GENERAL = [
    _camera("stopped", "no frames"),
    _camera("frozen", "frozen"),
    _camera("garbage", "garbage"),
    _camera("covered", "is it covered?"),
    _killed("preprocess", {"align": "waiting for /rig/preprocessed"}),
    _killed("align", {"policy": "waiting for /rig/aligned"}),
    _killed("policy", {}, _SILENCE),
    Fault("joint states stop", *_setting("readings", False, True), "no fresh joint state"),
    _jump("forward", 500),
    _jump("back", -500),
    Fault("two nodes command", *_setting("rival", True, False), "more than one node"),
    Fault("emergency stop", _press, lambda rig: rig.press(False), "emergency stop", latched=True),
    Fault("Ctrl-C", _interrupt, _restart, "shutting down"),
]
_FULLY_TESTED = ("arm_sdk", "airbot_py")
_OF_THE_DRIVER = ("camera stopped", "clock jumps", "two nodes", "emergency stop", "Ctrl-C")


def faults_of(arm):
    """The arm's own faults, and then the general ones in which the driver has to stop it."""
    own = [_of_arm(arm, name, *expected) for name, expected in STAND_INS[arm].faults.items()]
    general = [fault for fault in _GENERAL if fault.name.startswith(_OF_THE_DRIVER)]
    return own + [replace(fault, name=f"{arm}: {fault.name}", arm=arm) for fault in general]


FAULTS = [*_GENERAL, *(fault for arm in STAND_INS for fault in faults_of(arm))]
TESTED = [
    *_GENERAL,
    *(
        fault
        for arm, stand_in in STAND_INS.items()
        for fault in faults_of(arm)[: len(stand_in.faults) if arm in _FULLY_TESTED else 1]
    ),
]
"""Those that the tests strike on real nodes. test_arm_contract.py strikes every arm's own."""


def trial(rig, fault, delay=0.0):
    """Strike in mid-motion, watch, mend, and go on. Seconds count from the strike itself."""
    rig.use(fault.arm)
    rig.rewind()
    for _ in range(20):
        rig.resume()
        rig.run(0.14 + delay, 5)
        if not rig.paced:  # just after a frame, when a watchdog has longest to run
            rig.until(lambda: rig.steps % rig.frame_every == 0, "a frame", 5)
        if rig.state == "following" and rig.speed > 0.2:
            break
    speed, struck = rig.speed, rig.elapsed
    rig.sent, rig.placed, rig.path = [rig.command], [], [(struck, rig.joints)]
    heard = {name: len(reports) for name, reports in rig.reports.items()}

    def said(name, words):
        return next(
            ((at, text) for at, text, _ in rig.reports[name][heard[name] :] if words in text), None
        )

    try:
        fault.strike(rig)
        rig.run(_WATCHED, 0.04)
        times, joints = map(np.array, zip(*rig.path, strict=True))
        moving = np.abs(joints - joints[-1])[:, :-1].max(1) > STILL
        at_rest = times[np.flatnonzero(moving)[-1] + 1] if moving.any() else struck
        reason = said("driver", fault.reason)
        instead = [text for _, text, _ in rig.reports["driver"][heard["driver"] :] if not reason]
        rig.until(lambda: all(said(*pair) for pair in fault.others.items()), fault.others, 0.04)
    finally:
        count = len(rig.sent)
        fault.mend(rig)
    waited = True
    if fault.latched:
        rig.run(0.2, 0.04)
        waited = np.diff(rig.sent[count - 1 :], axis=0).any(1).sum() <= fault.in_flight
        count = len(rig.sent)
    rig.resume()
    sent = np.array(rig.sent)
    steps = np.abs(np.diff(sent[:, :-1], axis=0)).max(1)
    # The rig may have put the arm back to go on. The driver's next step counts from there.
    steps[[index - 1 for index in rig.placed]] = 0
    return {
        "speed_rad_s": float(speed),
        "hold_s": float(at_rest - struck),
        "reason_s": reason and reason[0] - struck,
        "reason": reason and reason[1],
        "said_instead": instead,
        "kept_grip": bool(sent[:, -1].max() < CUBE - 0.003),
        "waited_for_operator": bool(waited),
        "put_back": bool(rig.placed),
        "largest_step_rad": float(steps.max()),
        "first_step_rad": float(next(step for step in steps[count - 1 :] if step > 0)),
    }


def failings(result):
    """Which promises a trial broke."""
    promises = {
        "the arm was moving": result["speed_rad_s"] > 0.2,
        "it held in time": result["hold_s"] <= DEADLINE,
        "the reason came in time": result["reason"] and result["reason_s"] <= DEADLINE,
        "it kept its grip": result["kept_grip"],
        "it waited for the operator": result["waited_for_operator"],
        "no step broke the speed limit": result["largest_step_rad"] <= 0.35 * np.pi * 0.05,
        "it set off gently from where it held": result["first_step_rad"] <= 0.012,
    }
    return [promise for promise, kept in promises.items() if not kept]
