"""Says why a finished run has not learned its task."""

from collections.abc import Mapping
from pathlib import Path

from manivid3d_policy.settings import LearnerSettings, TrainSettings
from manivid3d_sim.checking import check_task
from manivid3d_sim.training.recipe import fitted_to, task_of, train_settings

LEARNED = 0.3
"""The share of the last episodes that must succeed, exploration noise and all."""

_FEWEST = 20  # episodes that are needed to judge by
_TOO_SHORT = 0.5  # the share of the usual steps below which a run is not expected to learn
_MOSTLY = 0.5  # the share of the frames that a sound run aligns, and in which it knows its objects


def why_unlearned(
    name: str, out: Path, settings: LearnerSettings, metrics: Mapping[str, float]
) -> str | None:
    """Empty if the run's last `metrics` show that it has learned; None if they cannot tell."""
    success = metrics.get("success")
    # The successes may be those of sketches, which need no camera.
    sees = min(metrics.get("aligned", 1), metrics.get("seen", 1)) >= _MOSTLY
    if success is None or (success >= LEARNED and sees):
        return None if success is None else ""
    usual = train_settings({"algo": settings.algo}, task=name).steps
    # A run that was resumed at its end has no new episodes to judge by.
    is_untested = metrics["episodes"] >= _FEWEST > metrics["recent_episodes"]
    if is_untested and metrics.get("teacher_success", 1) >= LEARNED:
        return None
    if settings.steps < _TOO_SHORT * usual:
        return f"it had {settings.steps:,} steps, and {settings.algo} usually needs {usual:,}."
    return f"{success:.0%} of its last episodes succeeded. {_cause(name, out, settings, metrics)}"


def _cause(name: str, out: Path, settings: LearnerSettings, metrics: Mapping[str, float]) -> str:
    if isinstance(settings, TrainSettings):
        task = task_of(name, settings, out)
        checks = check_task(task, fitted_to(task, settings).updated({"scene": "clean"}))["checks"]
        if failed := [found for found in checks if not found["ok"]]:
            faults = "".join("\n  {subject}: {advice}".format(**found) for found in failed)
            return f"`manivid3d check` finds these faults:{faults}"
    if metrics.get("aligned", 1) < _MOSTLY:
        return (
            f"The camera was found in only {metrics['aligned']:.0%} of the frames; train a larger "
            "ViewNet with `train-viewnet`, and give it as --set viewnet=DIR."
        )
    if metrics.get("seen", 1) < _MOSTLY:
        return (
            f"Its objects were known in only {metrics['seen']:.0%} of the frames; see `check "
            f"{name} --scene {settings.scene}`."
        )
    if metrics.get("teacher_success", 0) >= LEARNED:
        return (
            f"Its teacher reached {metrics['teacher_success']:.0%} from the true state, so the "
            "actor needs more steps, or cannot see what the teacher uses."
        )
    return (
        "No fault shows in the scene, so the reward has not led to success: give more --steps, or "
        "--set demonstrated=0.5 if the task has an expert."
    )
