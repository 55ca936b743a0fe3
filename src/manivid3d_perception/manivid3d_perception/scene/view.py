"""An aligned frame as a small range image, which says for each pixel what it shows.

Depths are averaged over the last frames where they stand still, so that low objects rise out of a
noisy camera's table. The noise is measured in each frame, and every tolerance follows it.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from manivid3d_core.arrays import Array, Scalar
from manivid3d_core.compute import finite_kernel, kernel
from manivid3d_core.kernels.allocation import empty, zeros
from manivid3d_core.kernels.lanes import inlined
from manivid3d_core.kernels.signatures import (
    Bytes,
    Floats,
    Floats2D,
    Integers32,
    Matrix,
    OutBytes,
    OutImage,
    Points,
    Vector,
)
from manivid3d_description.render import render_depth
from manivid3d_description.solids import Solids
from manivid3d_perception.frames import columns
from manivid3d_perception.pose.correction import Correction
from manivid3d_perception.pose.registration import Fit
from manivid3d_perception.preprocess import Segmented
from manivid3d_perception.scene.sampling import sample
from manivid3d_perception.scene.support import refitted

# What a pixel shows.
BLANK = 0  # no depth, or a flying pixel
ROBOT = 1  # the robot, or a place so near its outline that it cannot be trusted
BACKGROUND = 2  # the support, or something out of reach
THING = 3
FIRM = 4  # a thing that stands so high that noise cannot explain it
# The rows of `View.layers`.
DEPTH = 0
HEIGHT = 1
NOISE = 2
# What a view says of a place. From `BEHIND_ROBOT` on, it says nothing.
SEEN = 0
EMPTY = 1
BEHIND_ROBOT = 2
BEHIND_THING = 3
NO_DEPTH = 4
OUT_OF_VIEW = 5
VERDICTS = 6

_PIXEL = 0.005  # metres that a pixel covers in the middle of the workspace
_JUMP = 0.03  # metres by which a camera or its aim must move for the averages to start again
_STILL = 0.01  # metres; a camera that moves less in a frame sees the same sides of things
_LEVEL = math.cos(math.radians(5))  # of the tilt up to which a plane may be the robot's table
_OFF_TABLE = 0.03  # metres from the stated height, beyond which a plane is not that table
_WIDEST_OUTLINE = 4  # pixels by which the robot's outline may be widened
_MIN_NOISE = 0.0007  # metres; rounding and sampling leave so much
_MIN_GUESSED = 0.015  # `Acuity.lowest` over a table that is only stated, and not seen as a plane
_POSE_ERROR = 0.006  # metres by which one surface may move between two frames' poses
_BLEND = 1.5  # the factor by which a new depth outweighs the others, once its average is full
_NOISE_STEP = 0.0002  # metres to which the noise is measured
_NOISE_STEPS = 300  # a larger error is another surface
_NOISE_SAMPLES = 20  # pixels that a measure of the noise needs
_ROUGHER = 2.0  # times the noise on the robot, which is the most that things are taken to have
_LIKELY = np.float32(3)  # deviations of the noise at which a pixel may show something
_SURE = np.float32(5)  # and at which it surely does
_SAME = np.float32(3.5)  # deviations within which a new depth joins its pixel's average
_FAR = np.float32(1e3)  # metres; stands for no robot


class Reach(NamedTuple):
    """The ball that a robot stays in, in metres. Its centre is over the base."""

    height: float
    radius: float


class Acuity(NamedTuple):
    """With more frames, a view shows lower things, but is slower to show a small motion."""

    frames: int
    """Two or more, after which an average gets no better."""
    lowest: float
    """Metres over the support at which a thing begins, without noise."""


QUICK = Acuity(6, 0.006)


class _Levels(NamedTuple):
    single: float
    """Metres: the deviation of one frame's depths, at `distance`."""
    lasting: float
    """And of their averages. A real camera's errors do not all average out."""
    rougher: float
    """The factor by which the support's depths deviate more."""
    distance: float
    tolerance: float
    least: float
    """Metres over the support at which a thing begins, without noise."""
    averaged: float


@dataclass(frozen=True, eq=False)
class View:
    """Images are flat, row by row. Depths are metres along the camera's axis."""

    width: int
    lens: Array
    """(3, 3)."""
    base_from_camera: Array
    """(4, 4)."""
    layers: Array
    """(3, pixels) float32: the depth, the height over the support, and the depth's noise."""
    shows: Array
    """(pixels,) uint8: `BLANK`, `ROBOT`, `BACKGROUND`, `THING` or `FIRM`."""
    things: Array
    """(N,) int32: the pixels that show a thing, in order."""
    points: Array
    """(6, N) float32: their x, y and z in the base frame, and their RGB, which is 0 for none."""
    support: Array
    """(4,) `[a, b, c, d]` in the base frame, with its unit normal upwards."""
    noise: float
    """Metres: the deviation of the support's averaged depths, at `distance`."""
    distance: float
    """Metres from the camera to the middle of the workspace."""
    is_still: bool
    """Whether the camera is where it was in the view before."""
    is_new: bool
    """Whether the camera has jumped, or this is the first view."""
    frames: int
    """That its averages hold."""

    @property
    def focal(self) -> float:
        return float(self.lens[0, 0])

    @cached_property
    def pixel_from_base(self) -> Array:
        """(3, 4): it gives a place's column and row, each times its depth, and that depth."""
        turn = self.lens @ self.base_from_camera[:3, :3].T
        return np.column_stack([turn, -turn @ self.base_from_camera[:3, 3]])

    def noise_at(self, distance: float) -> float:
        return self.noise * max(distance / self.distance, (distance / self.distance) ** 2)

    def noise_near(self, place: Array) -> float:
        """`noise_at` the distance of a (3,) place in the base frame."""
        return self.noise_at(float(np.linalg.norm(self.base_from_camera[:3, 3] - place)))

    def support_at(self, place: Array) -> float:
        """The height of the support under a (2 or 3,) place."""
        return float(-(self.support[:2] @ place[:2] + self.support[3]) / self.support[2])

    def judge(self, xyz: Array) -> tuple[Array, Array]:
        """For (3, N) float32 places in the base frame: the (N,) verdicts, and the (N,) pixels."""
        return _judge(xyz, self.pixel_from_base, self.layers, self.shows, self.width)


class Viewer:
    """Follows one camera. It takes for things what stands over the table within `reach`.

    `middle` is where the robot works, and `tolerance` how far it may be from its model, in metres.
    """

    def __init__(
        self, middle: Array, reach: Reach, table: float, tolerance: float, acuity: Acuity = QUICK
    ) -> None:
        self.acuity = acuity
        self._middle, self._reach, self._table, self._tolerance = middle, reach, table, tolerance
        self._eye = self._aim = np.full(3, np.inf)
        self._distance, self._lens, self._frames = 1.0, np.zeros((3, 3)), 0.0
        self._averages = np.zeros((2, 0), np.float32)  # each pixel's depth, and its frames
        self._plane = np.zeros(4)

    def look(
        self,
        frame: Segmented,
        colour: Array | None,
        fit: Fit,
        correction: Correction,
        robot: Solids,
    ) -> View:
        """`frame` is uncorrected, and `colour` has a row of uint8 RGB for each of its points."""
        pose = fit.base_from_camera
        eye, aim = pose[:3, 3], pose[:3, 3] + pose[:3, 2]
        shift = math.dist(eye, self._eye)
        is_new = max(shift, math.dist(aim, self._aim)) > _JUMP
        self._eye, self._aim = eye, aim
        if is_new:
            self._distance = max(math.dist(eye, self._middle), 0.1)
        lens, sources = sample(frame, correction, self._distance / _PIXEL)
        if is_new or sources.size != self._averages.shape[1] or (lens != self._lens).any():
            self._averages, self._frames = np.zeros((2, sources.size), np.float32), 0.0
        self._lens, self._frames = lens, min(self._frames + 1, self.acuity.frames)
        width, focal = sources.shape[1], float(lens[0, 0])
        scale = fit.depth_scale * correction.depth_factor
        depth = _gather(columns(frame.frame)[2], sources.ravel(), scale)
        drawn = render_depth(robot, pose, lens, np.empty(sources.shape, np.float32))

        measured = self._support(correction.frame(frame).planes, fit, depth, width, lens)
        support = np.array([0, 0, 1.0, -self._table]) if measured is None else measured
        rays = np.column_stack([pose[:3, :3] @ np.linalg.inv(lens), eye])
        slopes = support[:3] @ rays
        slopes[3] += support[3]
        levels = self._levels(
            depth, drawn, slopes, _MIN_GUESSED if measured is None else self.acuity.lowest
        )
        margin = max(self._tolerance, fit.uncertainty) * focal / self._distance
        outline = _widened(drawn, min(math.ceil(margin), _WIDEST_OUTLINE))
        layers, shows = _average(depth, outline, self._averages, slopes, levels)
        things, points = _pick_things(layers, shows, width, rays, *self._reach, focal)
        if colour is not None:
            points[3:] = colour.take(sources.take(things), axis=0).T
        noise = max(levels.single / math.sqrt(self._frames), levels.lasting)
        camera = self._distance, shift < _STILL, is_new, int(self._frames)
        return View(width, lens, pose, layers, shows, things, points, support, noise, *camera)

    def _levels(self, depth: Array, robot: Array, slopes: Array, least: float) -> _Levels:
        """A table may be warped or seen at a grazing angle, so the robot's noise bounds its own."""
        table, arm = _noise(depth, robot, slopes, self._distance)
        lasting = _noise(self._averages[0], robot, slopes, self._distance)[0]
        single = max(min(table or arm, _ROUGHER * arm or table), _MIN_NOISE)
        rougher = max(table / single, 1.0)
        lasting = min(max(lasting / rougher, _MIN_NOISE), single)
        fixed = self._distance, self._tolerance, least, float(self.acuity.frames)
        return _Levels(single, lasting, rougher, *fixed)

    def _support(
        self, planes: Array, fit: Fit, depth: Array, width: int, lens: Array
    ) -> Array | None:
        """That of a frame's (K, 4) planes which is the table. It is free of the pose's error."""
        pose = fit.base_from_camera

        def in_base(plane: Array) -> Array:
            normal = pose[:3, :3] @ plane[:3]
            return np.append(normal, plane[3] - normal @ pose[:3, 3])

        def is_table(plane: Array) -> bool:
            found, middle = in_base(plane), (*self._middle[:2], self._table, 1)
            return bool(found[2] > _LEVEL and abs(found @ middle) < _OFF_TABLE)

        for first in filter(is_table, planes * (1, 1, 1, fit.depth_scale)):
            slopes = refitted(depth, width, np.append(first[:3] @ np.linalg.inv(lens), first[3]))
            plane = np.append(slopes[:3] @ lens, slopes[3])
            plane /= np.linalg.norm(plane[:3])
            plane = plane if is_table(plane) else first
            # A noisy frame's plane tilts a little, so it is averaged like the depths.
            known = np.abs(plane - self._plane).max() < _JUMP
            self._plane = self._plane + (plane - self._plane) / (self._frames if known else 1)
            return in_base(self._plane)
        return None


@kernel
def _gather(depths: Floats, sources: Integers32, scale: float) -> Array:
    image = empty(len(sources), np.float32)
    for i in range(len(sources)):
        z = depths[np.uint32(max(sources[i], 0))]
        image[i] = z * np.float32(scale) if (sources[i] >= 0) & (z > 0) & (z < _FAR) else 0
    return image


@inlined
def _growth(ratio: Scalar) -> Scalar:
    """Noise grows with the range or with its square. The larger of the two suits either camera."""
    return max(ratio, ratio * ratio)


@finite_kernel
def _noise(depth: Floats, robot: Floats2D, slopes: Vector, distance: float) -> Array:
    """The deviation of the support's depths, then the robot's, as they would be at `distance`.

    Either is 0 if too little shows. Things stand before the support, so only depths past it count.
    """
    counts, totals = zeros((2, _NOISE_STEPS), np.int32), zeros(2, np.int32)
    height, width = robot.shape
    for v in range(0, height, 4):
        for u in range(v % 5, width, 5):
            own = int(robot[v, u] > 0)
            level = -slopes[3] / min(slopes[0] * u + slopes[1] * v + slopes[2], -1e-3)
            true = robot[v, u] if own else level
            if 0.6 * distance < true < 1.4 * distance:
                error = (depth[v * width + u] - true) * (distance / true) ** 2 / _NOISE_STEP
                error = abs(error) if own else error
                if 0 <= error < _NOISE_STEPS:
                    counts[own, int(error)] += 1
                    totals[own] += 1
    deviations = zeros(2, np.float64)
    for own in range(2):
        step, below = 0, counts[own, 0]
        while 2 * below < totals[own]:
            step += 1
            below += counts[own, step]
        # A normal error's median size is 0.6745 deviations.
        deviations[own] = (step + 0.5) * _NOISE_STEP / 0.6745 * (totals[own] >= _NOISE_SAMPLES)
    return deviations


@finite_kernel
def _widened(depth: Floats2D, radius: int) -> Array:
    """The least depth within `radius` pixels of each, or `_FAR` where nothing is drawn."""
    height, width = depth.shape
    least = empty((height, width), np.float32)
    for v in range(height):
        for u in range(width):
            least[v, u] = _FAR
    for v in range(height):
        first, last = np.int32(width), np.int32(-1)
        for u in range(width):
            first = min(first, np.int32(u if depth[v, u] > 0 else width))
            last = max(last, np.int32(u if depth[v, u] > 0 else -1))
        if first <= last:
            start, stop = max(int(first) - radius, 0), min(int(last) + radius + 1, width)
            across = empty(stop - start, np.float32)
            for u in range(start, stop):
                nearest = _FAR
                for other in range(max(u - radius, start), min(u + radius + 1, stop)):
                    z = depth[v, np.uint32(other)]
                    nearest = min(nearest, z if z > 0 else _FAR)
                across[np.uint32(u - start)] = nearest
            for row in range(max(v - radius, 0), min(v + radius + 1, height)):
                out = least[row, start:]
                for u in range(len(across)):
                    out[u] = min(out[u], across[u])
    return least


@finite_kernel
def _average(
    depth: Floats,
    robot: Floats2D,
    averages: OutImage,
    slopes: Vector,
    levels: _Levels,
) -> tuple[Array, Array]:
    """Updates `averages`, and gives a view's `layers` and `shows`, with flying pixels still in."""
    layers, shows = empty((3, len(depth)), np.float32), empty(len(depth), np.uint8)
    single, lasting = np.float32(levels.single), np.float32(levels.lasting)
    per_metre, tolerance = np.float32(1 / levels.distance), np.float32(levels.tolerance)
    across, eye, rougher = np.float32(slopes[0]), np.float32(slopes[3]), np.float32(levels.rougher)
    zero, one, least = np.float32(0), np.float32(1), np.float32(levels.least)
    averaged, blend = np.float32(levels.averaged), np.float32(_BLEND / levels.averaged)
    height, width = robot.shape
    for v in range(height):
        level, start = np.float32(slopes[1] * v + slopes[2]), np.uint64(v * width)
        for u in range(np.uint64(width)):
            i = start + u
            z, mean, frames, arm = depth[i], averages[0, i], averages[1, i], robot[v, u]
            growth = _growth(z * per_metre)
            ahead, error = arm - tolerance - z, single * growth
            hidden = (arm < _FAR) & ((z == 0) | (ahead < _LIKELY * error))
            same = abs(z - mean) < _SAME * rougher * error
            count = min(frames + one, averaged) if same else one
            z = mean + (z - mean) * max(one / count, blend) if z > 0 else zero
            averages[0, i] = z if z > 0 else mean
            averages[1, i] = zero if hidden else count if z > 0 else max(frames - one, zero)
            noise = max(single / np.sqrt(count), lasting) * growth
            slope = across * np.float32(np.int32(u)) + level
            rise, doubt = slope * z + eye, abs(slope) * rougher * noise
            layers[DEPTH, i] = min(z, arm) if hidden else z
            layers[HEIGHT, i], layers[NOISE, i] = rise, noise
            stands = rise > max(least, _LIKELY * doubt)
            firm = (rise > max(least, _SURE * doubt)) & (ahead > _SURE * error)
            shown = np.uint8(BACKGROUND + np.uint8(stands) + np.uint8(firm))
            shows[i] = ROBOT if hidden else shown if z > 0 else BLANK
    return layers, shows


@inlined
def linked(layers: Array, a: Scalar, b: Scalar, per_depth: Scalar) -> Scalar:
    """Whether two neighbouring pixels show one surface. `per_depth` is 1 / the focal length."""
    step, size = abs(layers[DEPTH, a] - layers[DEPTH, b]), layers[DEPTH, a] * per_depth
    noise = np.float32(2) * max(layers[NOISE, a], layers[NOISE, b])
    # A low camera sees the top of a box in long steps, which all have one height.
    level = abs(layers[HEIGHT, a] - layers[HEIGHT, b]) < np.float32(0.3) * (size + noise)
    return step < (np.float32(6) if level else np.float32(2)) * size + noise


@finite_kernel
def _pick_things(
    layers: Floats2D,
    shows: OutBytes,
    width: int,
    rays: Matrix,
    hub: float,
    reach: float,
    focal: float,
) -> tuple[Array, Array]:
    """Takes flying pixels and what is out of reach from `shows`, and lists the things left."""
    pixels, places = empty(len(shows), np.int32), empty((len(shows), 3), np.float32)
    count, height, per_depth = 0, len(shows) // width, np.float32(1 / focal)
    for v in range(height):
        for u in range(width):
            i = np.uint64(v * width + u)
            if shows[i] < THING:
                continue
            z, square = layers[DEPTH, i], 0.0
            for axis in range(3):
                along = (rays[axis, 0] * u + rays[axis, 1] * v + rays[axis, 2]) * z + rays[axis, 3]
                places[count, axis], square = along, square + (along - hub * (axis == 2)) ** 2
            if square > reach * reach:
                shows[i] = BACKGROUND
                continue
            flying = not (0 < u < width - 1 and 0 < v < height - 1)
            for axis in range(0 if flying else 2):
                step = np.uint64(width if axis else 1)
                before, after = layers[DEPTH, i - step], layers[DEPTH, i + step]
                # A wire is nearer than both its neighbours. A flying pixel lies behind an edge.
                if (0 < before < z) != (0 < after < z):
                    near = i - step if 0 < before < z else i + step
                    far = i + step if 0 < before < z else i - step
                    flying |= not (
                        linked(layers, i, near, per_depth) or linked(layers, i, far, per_depth)
                    )
            if flying:
                shows[i] = BLANK
            else:
                pixels[count], count = i, count + 1
    things, points = empty(count, np.int32), zeros((6, count), np.float32)
    for k in range(count):
        things[k] = pixels[k]
        points[0, k], points[1, k], points[2, k] = places[k, 0], places[k, 1], places[k, 2]
    return things, points


@finite_kernel
def _judge(
    xyz: Points, projection: Matrix, layers: Floats2D, shows: Bytes, width: int
) -> tuple[Array, Array]:
    """The pixel is -1 out of view, and for a place that is `SEEN` only beside its own pixel."""
    verdicts, pixels = empty(xyz.shape[1], np.uint8), empty(xyz.shape[1], np.int32)
    p, height = projection, len(shows) // width
    for k in range(xyz.shape[1]):
        x, y, z = xyz[0, k], xyz[1, k], xyz[2, k]
        depth = p[2, 0] * x + p[2, 1] * y + p[2, 2] * z + p[2, 3]
        u = (p[0, 0] * x + p[0, 1] * y + p[0, 2] * z + p[0, 3]) / max(depth, 1e-6) + 0.5
        v = (p[1, 0] * x + p[1, 1] * y + p[1, 2] * z + p[1, 3]) / max(depth, 1e-6) + 0.5
        if not (depth > 0 and 1 <= u < width - 1 and 1 <= v < height - 1):
            verdicts[k], pixels[k] = OUT_OF_VIEW, -1
            continue
        pixels[k] = i = int(v) * width + int(u)
        slack = _POSE_ERROR + _LIKELY * layers[NOISE, i]
        if shows[i] != BLANK and layers[DEPTH, i] > depth + slack:
            # A small error of the pose moves an edge by a pixel, which is no sign of absence.
            verdicts[k] = EMPTY
            for step in range(9):
                if 0 < layers[DEPTH, i + (step // 3 - 1) * width + step % 3 - 1] < depth + slack:
                    verdicts[k], pixels[k] = SEEN, -1
        elif shows[i] <= ROBOT:
            verdicts[k] = BEHIND_ROBOT if shows[i] == ROBOT else NO_DEPTH
        else:
            verdicts[k] = BEHIND_THING if layers[DEPTH, i] < depth - slack else SEEN
    return verdicts, pixels
