"""The SO-101's plug-in, through the real Feetech SDK, on a pseudo-terminal."""

import errno
import json
import os
import re
import sys
import termios
import time
from pathlib import Path

import numpy as np
import pytest
import serial

sys.path.append(str(Path(__file__).parent / "stand_ins"))

from feetech_bus import (
    BYTES,
    CURRENT,
    ENCODER,
    FIRST_RAM,
    HEAT,
    OVERLOAD,
    VOLTAGE,
    WORDS,
    FeetechBus,
    Servo,
    packet,
)

from manivid3d_core.errors import InputError, MissingDependencyError
from manivid3d_description.model import Arm, Drive, Grip, Inertial, Joint, Link, Robot
from manivid3d_driver.arm import ArmError
from manivid3d_driver.arms import probe
from manivid3d_driver.so101.arm import So101
from manivid3d_driver.so101.settings import So101Settings

# For each joint: the robot's range in degrees, then the homing offset and the range in steps.
JOINTS = {
    "shoulder_pan": (-110, 110, -1500, 700, 3300),
    "shoulder_lift": (-100, 100, 1010, 900, 3300),
    "elbow_flex": (-97, 97, -40, 800, 3000),
    "wrist_flex": (-95, 95, 2047, 850, 3150),
    "wrist_roll": (-157, 163, -2047, 0, 4095),
    "gripper": (-10, 100, 0, 2000, 3480),
}
KEYS = ("homing_offset", "range_min", "range_max")
ENTRIES = {
    name: {"id": number, "drive_mode": 0, **dict(zip(KEYS, values[2:], strict=True))}
    for number, (name, values) in enumerate(JOINTS.items(), 1)
}
POSE = np.radians([45, -90, 22.5, 0, 90.04, 35])
STEPS = [2000 + 512, 2100 - 1024, 1900 + 256, 2000, 2048 + 1024, 2000 + 512]


def make_robot(inertial=None):
    """The shoulder_lift is level, and carries `inertial`. The other links weigh nothing."""
    links = [Link("base")]
    for name, (lower, upper, *_) in JOINTS.items():
        drive = Drive(*np.radians([lower, upper]), 4.0, 2.0, 10.0, 0.5, 0.03)
        lifts = name == "shoulder_lift"
        axis = (0, 1, 0) if lifts else (0, 0, 1)
        joint = Joint(name, "revolute", links[-1].name, axis=axis, drive=drive)
        links.append(Link(name, joint, inertial if lifts else None))
    grip = Grip("gripper", *np.radians([-10, 60]))
    arm = Arm("wrist_roll", (grip,), ("gripper",), ((0, 0, 0), (1, 1, 1)))
    return Robot("so101", tuple(links), (arm,))


ROBOT = make_robot()


def changed(joint, **changes):
    return ENTRIES | {joint: ENTRIES[joint] | changes}


@pytest.fixture
def bus(tmp_path):
    servos = {entry["id"]: Servo(entry, name == "gripper") for name, entry in ENTRIES.items()}
    for servo, steps in zip(servos.values(), STEPS, strict=True):
        servo.set(position=steps)
    bus = FeetechBus(servos, tmp_path / "ttyACM0")
    yield bus
    bus.close()
    assert all(address >= FIRST_RAM for _, address in bus.writes), "it wrote to EEPROM"


@pytest.fixture
def make_arm(bus, tmp_path):
    made = []

    def make(entries=ENTRIES, robot=ROBOT, **changes):
        (file := tmp_path / "arm.json").write_text(json.dumps(entries))
        given = {"port": str(bus.port), "calibration": str(file), "reply_timeout": 0.1}
        made.append(So101(robot, So101Settings(**given | changes)))
        return made[-1]

    yield make
    for arm in made:
        arm.disconnect()


@pytest.fixture
def arm(make_arm):
    arm = make_arm()
    arm.connect()
    return arm


def reading(arm):
    """A busy machine may make any one reply late."""
    while (positions := arm.read()) is None:
        pass
    return positions


def command(arm, positions):
    arm.send(positions)
    while arm.read() is None:
        arm.send(positions)


def registers(bus, name):
    bus.catch_up()
    return [servo[name] for servo in bus.servos.values()]


def test_zero_is_the_middle_of_each_range_and_the_gripper_is_shut_at_its_start(bus, arm):
    np.testing.assert_allclose(reading(arm), POSE, atol=1e-3)
    assert bus.writes == []
    for servo in bus.servos.values():
        servo.set(position=servo["min"])
    expected = np.radians([-114.26, -105.47, -96.68, -101.07, -179.96, -10])
    np.testing.assert_allclose(reading(arm), expected, atol=1e-3)
    bus.servos[5].set(position=-100)
    bus.servos[6].set(position=3480)
    np.testing.assert_allclose(reading(arm)[4:], np.radians([-188.75, 100]), atol=1e-3)


def test_commands_become_steps_within_the_calibrated_ranges(bus, arm):
    arm.acquire()
    command(arm, np.radians([-45, 90, 100, -22.5, -89.96, -10]))
    assert registers(bus, "goal") == [1488, 3124, 3000, 1744, 1024, 2000]
    assert registers(bus, "speed") == [round(4 * 0.35 * 1.25 * 651.9) - 1] * 5 + [3259]


@pytest.mark.parametrize(
    ("joint", "slot", "degrees"), [("shoulder_pan", 0, -45), ("gripper", 5, 75.08)]
)
def test_a_drive_mode_reverses_its_joint(make_arm, joint, slot, degrees):
    arm = make_arm(changed(joint, drive_mode=1))
    arm.connect()
    assert np.degrees(reading(arm)[slot]) == pytest.approx(degrees, abs=0.01)


@pytest.mark.parametrize(
    ("mass", "stored", "sag"),
    [
        (0.5, {"volts": 120}, 0.5 * 9.81 * 0.1 / 14.4),
        (0.5, {"volts": 50}, 0.5 * 9.81 * 0.1 / 6.0),
        (0.5, {"volts": 74, "p": 32}, 0.5 * 9.81 * 0.1 / 17.8),  # the gain in the maker's MJCF
        (0.5, {"i": 1}, 0),
        (500, {}, 0.12),
    ],
)
def test_a_loaded_servo_aims_higher_by_its_sag(bus, make_arm, mass, stored, sag):
    bus.servos[2].set(**stored)
    arm = make_arm(robot=make_robot(Inertial(mass, (0.2, 0, 0), (0,) * 6)))
    arm.connect()
    arm.acquire()
    command(arm, np.radians([45, -60, 22.5, 0, 90.04, 35]))  # The lever is 0.2 m × cos 60°.
    expected = [STEPS[0], 2100 - (np.pi / 3 + sag) * 4096 / (2 * np.pi), *STEPS[2:]]
    np.testing.assert_allclose(registers(bus, "goal"), expected, atol=0.6)


def test_a_probe_reads_the_joints_and_writes_nothing(bus, tmp_path):
    (file := tmp_path / "arm.json").write_text(json.dumps(ENTRIES), encoding="utf-8-sig")
    settings = So101Settings(arm="so101", port=str(bus.port), calibration=str(file))
    np.testing.assert_allclose(probe(ROBOT, settings), POSE, atol=1e-3)
    assert bus.writes == []


@pytest.mark.parametrize("folder", ["so_follower", "so101_follower"])
def test_the_only_followers_calibration_is_found(make_arm, tmp_path, monkeypatch, folder):
    for name in ("XDG_CACHE_HOME", "HF_HOME", "HF_LEROBOT_HOME", "HF_LEROBOT_CALIBRATION"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))

    def keep(name, entries):
        file = tmp_path / ".cache/huggingface/lerobot/calibration" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(entries))

    keep("teleoperators/so_leader/leader.json", {})
    with pytest.raises(InputError, match="no calibration of an SO-101 follower"):
        make_arm(calibration="")
    keep(f"robots/{folder}/left.json", ENTRIES)
    make_arm(calibration="").connect()
    keep("robots/so_follower/right.json", ENTRIES)
    with pytest.raises(InputError, match=r"arm_calibration:=FILE.*left\.json.*right\.json"):
        make_arm(calibration="")


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ([], "not a calibration"),
        ({"homing_offset": [0] * 6, "motor_names": list(JOINTS)}, "not a calibration"),
        ({"gripper": ENTRIES["gripper"]}, "but the robot's joints are shoulder_pan"),
        (changed("gripper", id=1), "the same id"),
        (changed("gripper", range_min=None), "gripper: range_min"),
        (changed("gripper", range_min=3480), "range_min must be less"),
        (changed("gripper", range_max=2100), "gripper ends 61° short"),
        (changed("wrist_flex", range_max=2400), "wrist_flex ends 27° short"),
    ],
)
def test_a_bad_calibration_is_refused(make_arm, entries, words):
    with pytest.raises(InputError, match=words):
        make_arm(entries)


@pytest.mark.parametrize(
    ("stored", "words"),
    [
        ({"offset": 40}, "stores homing_offset 40, but .*arm.json says -40"),
        ({"min": 0}, "stores range_min 0"),
        ({"max": 4095}, "stores range_max 4095"),
        ({"model": 2825}, "is model 2825"),
        ({"mode": 1}, "is not in position mode"),
        (None, "does not answer"),
    ],
)
def test_a_servo_that_is_not_the_calibrated_one_is_refused(bus, make_arm, stored, words):
    if stored:
        bus.servos[3].set(**stored)
    else:
        del bus.servos[3]
    with pytest.raises(ConnectionError, match=rf"elbow_flex \(servo 3\) {words}"):
        make_arm().connect()
    assert bus.writes == []


def test_no_port_is_assumed_and_a_missing_sdk_names_its_extra(make_arm, monkeypatch):
    with pytest.raises(InputError, match="arm_port:="):
        make_arm(port="")
    monkeypatch.delitem(sys.modules, "manivid3d_driver.so101.bus")
    monkeypatch.setitem(sys.modules, "scservo_sdk", None)
    with pytest.raises(MissingDependencyError, match=re.escape("manivid3d[so101]")):
        make_arm()


def test_a_port_that_is_busy_missing_or_forbidden_is_refused(bus, make_arm, monkeypatch):
    other = serial.Serial(str(bus.port))  # as LeRobot opens it, with no lock
    with other, pytest.raises(ConnectionError, match=rf"in use by .*process {os.getpid()}"):
        make_arm().connect()
    bus.unplug()
    with pytest.raises(ConnectionError, match="no such port"):
        make_arm().connect()

    def forbid(*_):  # No file mode stops root, as whom the tests may run.
        raise PermissionError(errno.EACCES, "Permission denied")

    with monkeypatch.context() as patch, pytest.raises(ConnectionError, match="dialout"):
        arm = make_arm()
        patch.setattr(os, "open", forbid)
        arm.connect()


@pytest.mark.parametrize("lost", [[], [WORDS["goal"]] * 2, [BYTES["torque"], WORDS["speed"]]])
def test_the_torque_comes_on_where_the_arm_is_and_stays_on(bus, arm, lost):
    bus.lose_writes = list(lost)
    arm.acquire()
    reading(arm)
    arm.halt(True)
    arm.release()
    arm.disconnect()
    assert [set(servo.aims) for servo in bus.servos.values()] == [{steps} for steps in STEPS]
    assert registers(bus, "torque") == [1] * 6


def test_servos_that_hold_keep_their_goals(bus, arm):
    goals = [steps - 40 for steps in STEPS]
    for servo, goal in zip(bus.servos.values(), goals, strict=True):
        servo.set(torque=1, goal=goal)
    arm.acquire()
    assert registers(bus, "goal") == goals


def test_a_joint_beyond_its_calibrated_range_gets_no_torque(bus, arm):
    bus.servos[2].set(position=700)
    with pytest.raises(ArmError, match=r"shoulder_lift .* beyond its calibrated 900 to 3300"):
        arm.acquire()
    assert bus.writes == []


@pytest.mark.parametrize("end", [So101.release, lambda arm: arm.halt(True)])
def test_freedrive_is_limp_and_ends_in_a_hold_where_the_arm_was_put(bus, arm, end):
    arm.acquire()
    arm.freedrive()
    bus.servos[1].set(position=1000)
    assert reading(arm)[0] < -1.5 and registers(bus, "torque") == [0] * 6
    end(arm)
    assert registers(bus, "torque") == [1] * 6
    assert set(bus.servos[1].aims) == {STEPS[0], 1000} and bus.servos[1].aim == 1000


@pytest.mark.parametrize(
    ("threshold", "asked", "held"), [(25, 0.2, 200), (25, 0.33, 200), (80, 0.33, 330)]
)
def test_the_gripper_travels_fast_and_holds_below_its_overload(
    bus, make_arm, threshold, asked, held
):
    gripper, limits = bus.servos[6], []
    gripper.set(overload=threshold)
    arm = make_arm(grip_torque=asked)
    arm.connect()
    arm.acquire()
    assert gripper["torque_limit"] == held
    for tick in range(30):
        command(arm, np.append(POSE[:5], np.radians(-10)))
        limits.append(registers(bus, "torque_limit")[5])
        # An object stops the jaw after 15 ticks, and then its reading flickers.
        gripper.set(position=STEPS[5] - 10 * min(tick, 15) + tick % 2)
    assert set(limits[3:15]) == {500} and set(limits[22:]) == {held}
    assert gripper.aim == 2000


def test_a_gripper_that_is_released_as_it_travels_is_left_at_its_holding_torque(bus, arm):
    arm.acquire()
    for position in (2500, 2400):
        bus.servos[6].set(position=position)
        command(arm, np.append(POSE[:5], 0))
    assert registers(bus, "torque_limit")[5] == 500
    arm.release()
    assert registers(bus, "torque_limit")[5] == 200


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        (OVERLOAD, "an overload"),
        (CURRENT, "an overcurrent"),
        (HEAT, "overheating, at 71 °C"),
        (VOLTAGE, "a voltage beyond its limits, 3.9 V"),
        (ENCODER, "a fault of its encoder"),
    ],
)
def test_a_flag_is_reported_before_any_goal_can_clear_it(bus, arm, flag, words):
    arm.acquire()
    bus.servos[2].set(status=flag, celsius=71, volts=39, position=1200)
    bus.writes.clear()
    with pytest.raises(ArmError, match=rf"shoulder_lift \(servo 2\) reports {words}"):
        command(arm, POSE + 0.1)
    assert registers(bus, "torque") == [1] * 6 and bus.writes == []
    arm.release()
    if flag in (OVERLOAD, CURRENT):
        reading(arm)
        arm.acquire()
        assert (bus.servos[2]["status"], bus.servos[2].aim) == (0, 1200)
    else:
        with pytest.raises(ArmError, match=words):
            arm.acquire()


def test_a_goal_is_repeated_only_if_it_was_lost(bus, arm):
    arm.acquire()
    bus.writes.clear()
    bus.lose_writes = [WORDS["goal"]]
    for _ in range(4):
        command(arm, POSE + 0.1 * np.eye(6)[0])
    assert bus.writes == [(1, WORDS["goal"])]


SPOILS = {
    "a wrong bit": lambda answer: answer[:51] + bytes([answer[51] ^ 4]) + answer[52:],
    "cut short": lambda answer: answer[:100],
    "none": lambda answer: b"",
    "a wrong length": lambda answer: answer[:3] + b"\x00" + answer[4:],
    "another register's": lambda _: b"".join(packet(i, 0, bytes(34)) for i in range(1, 7)),
}


@pytest.mark.parametrize("spoil", SPOILS.values(), ids=SPOILS)
def test_a_bad_answer_gives_no_reading_and_no_motion(bus, arm, spoil):
    arm.acquire()
    bus.writes.clear()
    bus.spoil_replies = [spoil]
    arm.send(POSE + 0.1)
    assert arm.read() is None and bus.writes == []
    np.testing.assert_allclose(reading(arm), POSE, atol=1e-3)


def test_noise_and_late_replies_are_passed_over(bus, arm):
    late = [packet(i, OVERLOAD, bytes(24)) for i in range(1, 7)]
    arm.acquire()
    bus.emit(b"".join(late))
    np.testing.assert_allclose(reading(arm), POSE, atol=1e-3)
    bus.spoil_replies = [lambda answer: b"\x00\xff\x17" + b"".join(late[3:]) + answer]
    np.testing.assert_allclose(reading(arm), POSE, atol=1e-3)


def test_a_device_that_only_chatters_is_given_up(make_arm, monkeypatch):
    monkeypatch.setattr(serial.Serial, "read", lambda _, size: b"x" * size)
    with pytest.raises(ConnectionError, match="does not answer"):
        make_arm(reply_timeout=0.005).connect()


def test_a_pause_of_the_process_while_it_writes_does_not_lose_the_arm(arm, monkeypatch):
    write, port = os.write, arm._servos._bus._port.ser.fileno()

    def write_and_pause(file, data):
        written = write(file, data)
        time.sleep(0.12 * (file == port))  # longer than the reply timeout
        return written

    monkeypatch.setattr(os, "write", write_and_pause)
    np.testing.assert_allclose(reading(arm), POSE, atol=1e-3)


def test_a_port_that_takes_no_more_bytes_is_given_up(arm):
    termios.tcflow(arm._servos._bus._port.ser.fileno(), termios.TCOOFF)
    with pytest.raises(OSError, match="unavailable"):
        arm.read()
