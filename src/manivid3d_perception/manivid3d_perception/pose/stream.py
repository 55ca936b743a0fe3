"""Alignment on a live stream, whose frames may stop and then show another scene."""

import math

from manivid3d_core.arrays import Array
from manivid3d_perception.pose.aligner import Aligner, Alignment
from manivid3d_perception.preprocess import Segmented, Summary

_GAP = 0.5  # seconds
# Seconds after which an aligner that has given up starts again. The arm has long been waiting for a
# person by then, so nothing moves until someone says so.
_RETRY = 10.0


class StreamAligner:
    """After a gap it forgets the objects, or their hidden sides would linger where they were."""

    def __init__(self, aligner: Aligner) -> None:
        self._aligner, self._seen = aligner, -math.inf
        self._trusted = -math.inf

    def align(
        self, stamp: float, segmented: Segmented, summary: Summary, joints: Array
    ) -> Alignment:
        """As `Aligner.align`, for the frame captured at `stamp`."""
        aligner = self._aligner
        if abs(stamp - self._seen) > _GAP and aligner.settings.kinds:
            aligner.forget_scene()
        if not aligner.has_given_up:
            self._trusted = stamp
        elif abs(stamp - self._trusted) > _RETRY:
            aligner.reset()
        self._seen = stamp
        return aligner.align(segmented, summary, joints, stamp=stamp)
