import numpy as np
import pytest

from manivid3d.bench.latency import Trace, describe, summarise
from manivid3d_core.errors import ManividError


def test_growing_lag_and_a_leak_are_measured():
    sent = np.arange(0, 120, 0.1)
    commands = list(zip(sent, 0.020 + 0.003 * sent / 60, strict=True))
    memory = [(at, {"align": 200 + 5 * at / 60, "policy": 100.0}) for at in range(0, 121, 2)]
    result = summarise(Trace(3600, 3600, 0, commands, memory), 120)
    assert result["lag_trend_ms_per_min"] == pytest.approx(3)
    assert result["memory_trend_mib_per_min"] == pytest.approx(5)
    assert (result["median_ms"], result["p99_ms"]) == pytest.approx((23, 25.94), abs=0.01)
    assert (result["camera_hz"], result["command_hz"]) == (30, 10)
    assert "memory: 300 MiB, then 310; +5.00 MiB a minute" in describe(result)


def test_a_pipeline_that_answers_nothing_has_no_latency():
    with pytest.raises(ManividError, match="0 commands came back for 60 frames"):
        summarise(Trace(frames=60), 2)
