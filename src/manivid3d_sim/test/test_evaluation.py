import pytest

from manivid3d_sim.evaluation import protocol
from manivid3d_sim.evaluation.protocol import Episode, EvalSettings, evaluate, summary


def test_the_shipped_policy_lifts_the_cube():
    result = evaluate("cube-lift", None, EvalSettings(views="orbit", episodes=20, seed=3))
    assert result["successes"] >= 18


def test_it_fails_when_it_is_shown_another_episodes_cube(monkeypatch):
    monkeypatch.setattr(protocol, "_BATCH", 8)
    result = evaluate("cube-lift", None, EvalSettings(blind=True, episodes=8, seed=3))
    assert result["successes"] <= 2


def test_the_summary_counts_every_episode():
    episodes = [Episode(i, -170 + 34 * i, success=i < 8, object_seen=i > 0) for i in range(10)]
    result = summary(episodes)
    assert (result["success_rate"], result["never_visible"]) == (0.8, 0.1)
    assert result["ci95"] == pytest.approx([0.4902, 0.9433])  # Wilson's formula, for 8 of 10
    assert sum(sector["episodes"] for sector in result["by_yaw"]) == 10
    assert [failure["index"] for failure in result["failures"]] == [8, 9]
