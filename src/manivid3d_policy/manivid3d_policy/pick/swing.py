"""A long load swings between the fingertips, about the line on which they close.

Its low end then trails over the table, and it would stand on that end if it came straight down.
Angles are radians about the y of the load's `pivot`, from how it stood.
"""

import numpy as np
from scipy.spatial import KDTree

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply, from_xyz_rpy, invert
from manivid3d_perception.frames import columns
from manivid3d_perception.scene import view as views
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_policy.pick.load import Load

WIDEST = 1.4
"""Radians, at which a load hangs."""
SLIDES = 0.45
"""Radians up to which its low end slides away as it lands."""

_ANGLES = np.linspace(-WIDEST, WIDEST, 21)
_SLIGHT = 0.03  # metres; a load that cannot droop more is taken not to swing
_TELLING = 0.035  # metres from the axis beyond which a point shows the angle
_POINTS = 150  # of those, which are compared with the view
_SAME = 0.01  # metres within which the camera shows such a point
_CLEARLY = 0.12  # the share of them by which an angle must fit better than none
_SUNK = 0.02  # metres by which a load may seem to be under the table
_ARC = 5  # corners


def turn(load: Load, angle: float | Array) -> Array:
    """(..., 4, 4): the motion of its points in the tool's frame."""
    about = from_xyz_rpy(np.zeros(3), np.multiply.outer(angle, (0, 1, 0)))
    return np.asarray(load.pivot @ about @ invert(load.pivot))


def droop(load: Load, angle: float) -> float:
    """Metres by which it then reaches lower than it stood."""
    heights = (apply(load.base_from_tool @ turn(load, a), load.whole)[:, 2] for a in (0, angle))
    return max(float(next(heights).min() - next(heights).min()), 0.0)


def may_swing(load: Load) -> bool:
    return max(droop(load, angle) for angle in _ANGLES[::4]) > _SLIGHT


def swept(load: Load, first: float, last: float) -> Array:
    """(N, 3) points in the tool's frame: the load, and where it goes down between two angles."""
    moved = np.vstack([apply(each, load.whole) for each in turn(load, np.linspace(first, last, 7))])
    heights = apply(load.base_from_tool, moved)[:, 2].reshape(-1, len(load.whole))
    is_lower = heights < apply(load.base_from_tool, load.whole)[:, 2] - _SAME
    return np.vstack([load.whole, moved[is_lower.ravel()][::3]]).astype(np.float32)


def measure(scene: SceneMap, load: Load) -> float:
    """The angle that fits the latest view best, or 0 if none is clearly better."""
    local = apply(invert(load.pivot), load.seen)
    points = load.seen[np.hypot(local[:, 0], local[:, 2]) > _TELLING]
    if not (may_swing(load) and len(points)):
        return 0.0
    points, view = points[:: len(points) // _POINTS + 1], scene.view
    placed = np.array([apply(scene.base_from_tool[0] @ m, points) for m in turn(load, _ANGLES)])
    flat = placed.reshape(-1, 3)
    gaps = KDTree(view.points[:3].T).query(flat, distance_upper_bound=_SAME + view.noise)[0]
    votes = np.isfinite(gaps).astype(int) - (view.judge(columns(flat))[0] == views.EMPTY)
    fits = votes.reshape(len(_ANGLES), -1).mean(1)
    level = fits[len(_ANGLES) // 2]
    fits[placed[..., 2].min(1) < scene.table - _SUNK] = -1
    return float(_ANGLES[fits.argmax()]) if fits.max() > level + _CLEARLY else 0.0


def arc(load: Load, angle: float, base_from_tool: Array) -> Array:
    """(K, 3) shifts from where the tool will let go, on which the load's low end stays put."""
    angles = np.linspace(angle, 0, _ARC)
    placed = np.array([apply(base_from_tool @ m, load.whole) for m in turn(load, angles)])
    end = placed[:, placed[0, :, 2].argmin()]
    return np.column_stack([(end[-1] - end)[:, :2], [droop(load, each) for each in angles]])
