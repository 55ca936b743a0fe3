import numpy as np
import pytest

from manivid3d_core.errors import InputError
from manivid3d_perception.joints import JointHistory


def history(*stamps):
    """Of one joint, whose position is its stamp."""
    readings = JointHistory(max_skew=0.02)
    for stamp in stamps:
        readings.add(stamp, np.array([stamp]))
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
    readings = history(1.0, 1e9, 1.02)
    assert readings.at(1.01) == pytest.approx([1.01])
    assert not readings.reaches(1.03)
