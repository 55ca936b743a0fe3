"""The migrations of settings, case by case. `test_released.py` runs them on real files."""

from pathlib import Path

import pytest

from manivid3d_core.errors import InputError
from manivid3d_core.migrations import align_from_1, training_from_1
from manivid3d_core.settings import CONFIG

UNSET = {"objects": 0, "object_low": 0.0, "object_high": 2.0, "object_width": 2.0}
SIZES = {"objects": 2, "object_low": 0.03, "object_high": 0.05, "object_width": 0.06}
KIND = {"low": 0.03, "high": 0.05, "width": 0.06, "span": 0.0, "carried": True, "count": 2}


@pytest.mark.parametrize(
    ("align", "expected"),
    [
        (SIZES, {"kinds": [KIND]}),
        (UNSET | {"kinds": []}, {"kinds": []}),
        (SIZES | {"objects": 0}, {}),
        (SIZES | {"kinds": ["another"]}, {"kinds": ["another"]}),
        (SIZES | {"show": "whole"}, {"show": "whole"}),
    ],
)
def test_sizes_become_a_kind_only_where_they_had_an_effect(align, expected):
    align_from_1(align := dict(align))
    assert align == expected


def test_training_takes_the_unstated_sizes_from_its_task():
    settings = {"align": UNSET | {"object_high": 0.09}}
    training_from_1(settings, SIZES)
    assert settings["align"]["kinds"] == [KIND | {"high": 0.09, "colour": None}]


@pytest.mark.parametrize(
    "config",
    [{"align": SIZES}, {f"align.{n}": v for n, v in SIZES.items()}, {"align": {"kinds": [KIND]}}],
)
def test_a_config_may_name_the_sizes_either_way_or_be_up_to_date(config):
    assert CONFIG.migrate(Path("a.yaml"), config, 1) == {"align": {"kinds": [KIND]}}


def test_a_config_with_only_some_sizes_is_told_what_to_write():
    with pytest.raises(InputError, match=r"a.yaml: .* have become align.kinds.*low: "):
        CONFIG.migrate(Path("a.yaml"), {"align.object_high": 0.06}, 1)
