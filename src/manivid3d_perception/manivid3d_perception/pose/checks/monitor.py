"""When a stream's frames are audited, and how long a finding stands."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_perception.pose.checks.audit import Audit, Finder, audit
from manivid3d_perception.pose.checks.chain import Chain
from manivid3d_perception.pose.verdict import Verdict, VerdictSettings, choose
from manivid3d_perception.preprocess import Segmented

_SURE = 3  # findings in a row; it takes as many clean audits to undo them
_NEW_POSTURE = 0.03  # metres of the tool's travel
_PATIENCE = 10  # refused frames before the cause is sought, for a camera that has worked
_PERIOD = 30  # frames between two audits of a refusal that lasts, since one costs many frames' time


class Monitor:
    """Audits each new pose of one camera. A finding outlasts one lucky frame that hides it."""

    def __init__(self, chain: Chain, settings: VerdictSettings) -> None:
        self._chain, self._settings = chain, settings
        self.passed: Audit | None = None
        """The latest audit that accepted a pose."""
        self._finding: Audit | None = None
        self._posture = np.zeros(len(chain.names))  # in which that was found
        self._doubt = self._refused = 0

    @property
    def doubts(self) -> bool:
        """Whether a finding stands, so that no pose may be merely followed."""
        return self._doubt > 0

    @property
    def due(self) -> bool:
        """Whether this frame, if it is refused, is worth a long look for the cause."""
        # A camera that has worked is more likely moving or blocked than wrongly set up.
        since = self._refused - (_PATIENCE if self.passed else 0)
        return since >= 0 and since % _PERIOD == 0

    @property
    def sees_twin(self) -> bool:
        return self._doubt == _SURE and bool(self._finding and self._finding.cause == "twin")

    def standing(self, joints: Array) -> Verdict | None:
        """The refusal to give for the next frame unseen, if there is one. It counts that frame."""
        # From another view only the twin may show, so only a new posture can clear that doubt.
        unchanged = self.sees_twin and self._chain.tool_shift(self._posture, joints) < _NEW_POSTURE
        if self._finding is None or self._doubt < _SURE or (self.due and not unchanged):
            return None
        self._refused += 1
        return self._finding.verdict

    def review(
        self, joints: Array, segmented: Segmented, candidates: Sequence[Verdict], find: Finder
    ) -> Audit:
        """What stands of the poses that a search found in a frame."""
        found = Audit(choose(self._chain.body.at(joints), candidates))
        if not found.verdict.reason or self.due or self._doubt:
            found = audit(self._chain, joints, segmented, candidates, self._settings, find)
        if found.verdict.reason and found.cause:
            self._finding, self._doubt = found, min(self._doubt + 1, _SURE)
            self._posture = joints.copy()
        elif self._finding and self._doubt:
            self._doubt -= 1
            if self._doubt:
                found = replace(found, verdict=self._finding.verdict)
        if found.verdict.reason:
            self._refused += 1
        else:
            self.passed, self._refused = found, 0
        return found
