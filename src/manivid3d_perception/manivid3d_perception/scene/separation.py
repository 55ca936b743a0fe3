"""The separate things of one view, where there is no robot and so no map."""

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.solids import Solids
from manivid3d_perception.pose.correction import UNCORRECTED
from manivid3d_perception.pose.registration import Fit
from manivid3d_perception.preprocess import Segmented
from manivid3d_perception.scene.cuts import CUTS, cut
from manivid3d_perception.scene.segments import LABELS, segment
from manivid3d_perception.scene.view import QUICK, Reach, View, Viewer

_ACUITY = QUICK._replace(lowest=0.004)


def lone_view(frame: Segmented, fit: Fit, middle: Array, reach: float) -> View:
    """Of what stands on the plane z = 0 within `reach` metres of the origin, around a `middle`."""
    nothing = Solids(np.empty(0, np.int32), np.empty((0, 4, 4), "f4"), np.empty((0, 3), "f4"))
    return Viewer(middle, Reach(0.0, reach), 0.0, 0.008, _ACUITY).look(
        frame, None, fit, UNCORRECTED, nothing
    )


def things_in(view: View) -> list[Array]:
    """Each one's (N, 3) points, as a new map would tell them apart."""
    nothing = np.empty(0, np.int32)
    found = segment(view, nothing, nothing.astype(np.uint8), nothing)
    surfaces = (view.points.compress(found.labels == LABELS + k, 1) for k in range(found.new))
    return [piece[:3].T for surface in surfaces for piece in _pieces(surface, view, CUTS)]


def _pieces(points: Array, view: View, cuts: int) -> list[Array]:
    if not cuts or (piece := cut(points, view)) is None:
        return [points]
    halves = (points.compress(own, axis=1) for own in (piece, ~piece))
    return [each for half in halves for each in _pieces(half, view, cuts - 1)]
