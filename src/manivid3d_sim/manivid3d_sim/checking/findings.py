"""What a check reports."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple


class Finding(NamedTuple):
    subject: str
    """An object's name, `robot` or `task`."""
    check: str
    ok: bool
    share: float
    """The share of the trials that passed, from 0 to 1."""
    detail: str
    advice: str
    """The commonest cause of a fault, and the setting that cures it; empty if it is `ok`."""


def judged(subject: str, check: str, causes: Sequence[str], least: float, detail: str) -> Finding:
    """`causes` says why each trial failed, or is empty there. A share `least` must pass."""
    faults = Counter(filter(None, causes))
    share = 1 - faults.total() / len(causes)
    advice = "" if share >= least else faults.most_common(1)[0][0]
    return Finding(subject, check, not advice, round(share, 3), f"{share:.0%} {detail}", advice)
