"""Merging and interpolating joint states, and telling a second publisher from a moving arm."""

from types import SimpleNamespace as Fields

import numpy as np
import pytest

from manivid3d_core.errors import InputError
from manivid3d_core.messages.joint_states import JointHistory
from manivid3d_core.messages.wire import joint_positions


def history(*stamps):
    """Of one joint, whose position is its stamp."""
    readings = JointHistory(["a"])
    for stamp in stamps:
        readings.add(stamp, {"a": stamp})
    return readings


@pytest.mark.parametrize(
    ("stamp", "position"), [(1.0, 1.0), (1.005, 1.005), (1.03, 1.03), (0.99, 1.0), (1.05, 1.04)]
)
def test_it_interpolates_and_never_extrapolates(stamp, position):
    assert history(1.0, 1.02, 1.04).at(stamp) == pytest.approx([position])


@pytest.mark.parametrize("stamp", [0.97, 1.5, 2.03])
def test_it_refuses_a_frame_far_from_every_reading(stamp):
    with pytest.raises(InputError, match="max_skew"):
        history(1.0, 2.0).at(stamp)


def test_it_refuses_before_the_first_reading():
    with pytest.raises(InputError, match="no joint state"):
        history().at(0.0)


def test_a_stamp_from_the_future_does_not_block_later_readings():
    readings = history(1.0)
    readings.add(1e9, {"a": 1.005})
    readings.add(1.02, {"a": 1.02})
    assert readings.at(1.01) == pytest.approx([1.01])
    assert not readings.reaches(1.03)


def test_an_arm_at_10_hz_and_a_gripper_at_5_hz_give_every_frame_its_joints():
    readings = JointHistory(["arm", "grip"])
    for stamp in np.arange(21) / 10:
        readings.add(stamp, {"arm": np.sin(stamp)})
    with pytest.raises(InputError, match=r"^no position for grip$"):
        readings.at(1.0)
    for stamp in np.arange(9) / 5 - 0.013:
        readings.add(stamp, {"grip": stamp / 100})
    for stamp in np.arange(47) / 30:
        assert readings.at(stamp) == pytest.approx([np.sin(stamp), stamp / 100], abs=0.0013)
    assert readings.interval == pytest.approx(0.2)
    assert not readings.reaches(1.7)
    with pytest.raises(InputError, match=r"nearest reading of grip is 0\.113 s"):
        readings.at(1.7)
    with pytest.raises(InputError, match=r"last reading of grip is 0\.413 s older"):
        readings.latest()
    readings.add(1.9, {"grip": 0.03})
    assert readings.latest()[0] == 2.0
    assert readings.latest()[1].tolist() == [np.sin(2.0), 0.03]


def test_a_message_gives_the_known_joints_that_it_has_positions_for():
    message = Fields(name=["wheel", "b", "wheel", "a"], position=[np.nan, 2.0, 1.0, np.nan])
    assert joint_positions(message, ["a", "b", "c"]) == {"b": 2.0}
    assert joint_positions(Fields(name=["a"], position=[]), ["a"]) == {}
    for names, cause in [("aa", "named twice"), ("abc", "3 joint names for 2")]:
        with pytest.raises(InputError, match=cause):
            joint_positions(Fields(name=list(names), position=[0.0, 1.0]), ["a"])


def disputed(messages, **options):
    """When each message that left the readings disputed arrived. Each is (arrival, stamp, a)."""
    readings, times = JointHistory(["a"], **options), []
    for arrival, stamp, position in sorted(messages, key=lambda message: message[0]):
        readings.add(stamp, {"a": position})
        times += [arrival] * bool(readings.contradiction(arrival))
    return np.array(times)


@pytest.mark.parametrize("clock", [0.0, 0.03, -500.0])
@pytest.mark.parametrize(("rate", "rival"), [(500, 10), (50, 50), (10, 10), (10, 100), (50, 1)])
def test_a_second_publisher_is_refused_for_as_long_as_it_runs(rate, rival, clock):
    arm = [(t, t, 0.9 + 0.2 * np.sin(t)) for t in np.arange(0, 10, 1 / rate)]
    zeros = [(t, t + clock, 0.0) for t in np.arange(2.003, 6, 1 / rival)]
    times = disputed(arm + zeros)
    assert {t for t, _, _ in arm if 2.35 < t < 6} <= set(times)
    assert 2 < times.min() < times.max() < 7.7


@pytest.mark.parametrize(("truth", "other", "travel"), [(1.0, 1.04, 6.0), (0.015, 0.0, 0.036)])
def test_so_is_one_that_is_a_little_off_or_only_gives_the_gripper(truth, other, travel):
    arm = [(t, t, truth) for t in np.arange(0, 5, 0.02)]
    rival = [(t, t, other) for t in np.arange(2.003, 5, 0.1)]
    assert disputed(arm + rival, ranges={"a": travel}).min() < 2.3


def test_so_is_one_whose_messages_arrive_in_bursts():
    messages = [(t, t, 0.7 * (i // 3 % 2)) for i, t in enumerate(np.arange(0, 1, 0.005))]
    assert disputed(messages).min() < 0.05


@pytest.mark.parametrize("rate", [5, 10, 50, 1000])
def test_noise_quick_motion_and_resets_are_no_contradiction(rate):
    stamps, rng = np.arange(0, 10, 1 / rate), np.random.default_rng(0)
    for positions in [
        *(rng.normal(1, sigma, len(stamps)) for sigma in (0.001, 0.005, 0.01)),
        np.radians(rng.random(len(stamps)) < 0.05),  # an encoder that counts whole degrees
        0.5 * np.sin(2 * np.pi * stamps),
        2 * np.abs(stamps % 1 - 0.5),  # it turns round at once
        stamps % 0.8 * 2,  # short episodes, each with a reset
        1.5 * (stamps // 1 % 2),  # resets to alternate postures
    ]:
        assert not len(disputed(zip(stamps, stamps, positions, strict=True), ranges={"a": 6.0}))


def test_nothing_is_interpolated_across_a_reset():
    readings = JointHistory(["a"])
    for stamp, position in [(0.0, 1.5), (0.02, 1.5), (0.04, 0.0), (0.06, 0.0)]:
        readings.add(stamp, {"a": position})
    assert [readings.at(stamp)[0] for stamp in (0.02, 0.04, 0.05)] == [1.5, 0, 0]
    with pytest.raises(InputError, match="a jumped as the frame was taken"):
        readings.at(0.03)
