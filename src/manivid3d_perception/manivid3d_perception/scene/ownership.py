"""Whether a surface that has just come into view is another side of a known object."""

from collections.abc import Iterable

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_perception.scene.tracks import ALOFT, Track
from manivid3d_perception.scene.view import View

_CRUMB = 15  # points up to which a new surface within an object's box belongs to that object
_MARGIN = 0.012  # metres around that box
_PUSHED = 0.035, 0.06  # metres by which fingers may push a small and a large object unseen
_LIFTED = 0.04  # metres by which a load may be higher than it is thought to be
_LOW = 0.06  # metres; no lower surface is taken for a side of an object that is as new as itself


def owner_of(
    xyz: Array, objects: Iterable[Track], view: View, table: float, seconds: float
) -> Track | None:
    """The smallest object to which (3, N) new points of the view at that time may belong."""
    middle, is_crumb, is_high = xyz.mean(1), xyz.shape[1] <= _CRUMB, xyz[2].max() > table + _LOW

    def may_own(track: Track) -> bool:
        # A low thing of its own may stand within the box of one that is turned askew.
        is_new_side = view.is_new and (track.born < seconds or is_high)
        is_at_hand = track.arm is not None or track.was_handled
        return bool(is_at_hand or (track.is_compact and (is_crumb or is_new_side)))

    owners = [
        track
        for track in objects
        if (track.encloses(middle, _MARGIN) and may_own(track)) or _may_be_pushed(track, xyz, table)
    ]
    return min(owners, key=lambda track: track.size, default=None)


def _may_be_pushed(track: Track, xyz: Array, table: float) -> bool:
    """Whether points outside an object's box may show where a hand has pushed or lifted it."""
    if not track.was_handled or track.is_fixed:
        return False
    # Fingers that rise while they shut lift a thing before the map moves it with them.
    is_carried = track.arm is not None or (track.was_held and track.box[0, 2] > table + ALOFT)
    rise = _LIFTED if is_carried and xyz[2].min() > table + ALOFT else _MARGIN
    # A neighbour is told by its size.
    if xyz[2].max() > track.box[1, 2] + rise or np.ptp(xyz[:2], axis=1).max() > track.widest:
        return False
    margin = float(np.clip(track.size / 2, *_PUSHED))
    return track.encloses(xyz.min(1), margin) and track.encloses(xyz.max(1), margin)
