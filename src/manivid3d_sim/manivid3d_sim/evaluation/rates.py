"""A count of successes as every evaluation reports it."""

from typing import Any

from scipy.stats import binomtest


def success_rate(successes: int, episodes: int) -> dict[str, Any]:
    """With the 95% Wilson interval."""
    interval = binomtest(successes, episodes).proportion_ci(method="wilson")
    return {
        "successes": successes,
        "success_rate": successes / episodes,
        "ci95": [round(float(bound), 4) for bound in interval],
    }
