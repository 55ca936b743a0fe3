"""One picture of all that became of a frame."""

import io
import textwrap

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from manivid3d.drawing import BACKGROUND, outline, ramp, splat
from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply, invert
from manivid3d_perception.frames import columns
from manivid3d_perception.pose.calibration import Sighting
from manivid3d_perception.preprocess import Stages

_SIZE = 440  # pixels along each side of a panel
_TITLE = 46  # pixels above a panel, for two lines of text
_COLUMNS = 4  # so that preprocessing fills one row, and alignment the next
_GREY = (85, 92, 106)
_GREEN = (90, 220, 130)
_RED = (245, 85, 85)
_ORANGE = (255, 170, 60)
_OTHER_PLANES = np.array([(235, 150, 70), (170, 120, 235), (80, 160, 240), (230, 110, 170)])
_MOST_POINTS = 150_000  # that are drawn of a cloud; a panel has few more pixels
Panel = tuple[str, Array]


def draw_stages(stages: Stages, sighting: Sighting | None = None) -> bytes:
    """A PNG file's content."""
    camera = _CameraView(stages.segmented.field_of_view)
    panels = _preprocessing(stages, camera)
    panels += _alignment(sighting, camera) if sighting else []
    rows, font = -(-len(panels) // _COLUMNS), ImageFont.load_default(15)
    size = _COLUMNS * _SIZE, rows * (_SIZE + _TITLE)
    sheet = Image.new("RGB", size, tuple(BACKGROUND.tolist()))
    for index, (title, picture) in enumerate(panels):
        left, top = index % _COLUMNS * _SIZE, index // _COLUMNS * (_SIZE + _TITLE)
        sheet.paste(Image.fromarray(picture), (left, top + _TITLE))
        lines = [part for line in title.split("\n") for part in textwrap.wrap(line, 56) or [""]]
        text = "\n".join(lines)
        ImageDraw.Draw(sheet).multiline_text((left + 10, top + 6), text, "white", font)
    file = io.BytesIO()
    sheet.save(file, "PNG", compress_level=3)
    return file.getvalue()


class _CameraView:
    def __init__(self, field_of_view: Array) -> None:
        low, high = field_of_view.reshape(2, 2).T
        focal = (_SIZE - 12) / max((high - low).max(), 1e-3)
        cx, cy = _SIZE / 2 - focal * (low + high) / 2
        self.lens = np.array([[focal, 0, cx], [0, focal, cy], [0, 0, 1]])

    def draw(self, *layers: tuple[Array, object, int]) -> Array:
        """Each layer, over the last: an (N, 3) cloud, one or N colours, and the size of a dot."""
        picture = _blank()
        for cloud, colours, dot in layers:
            pixels = cloud @ self.lens.T
            pixels[:, :2] /= pixels[:, 2:]
            splat(picture, pixels, np.asarray(colours), dot)
        return picture


def _blank() -> Array:
    return np.tile(BACKGROUND, (_SIZE, _SIZE, 1))


def _preprocessing(stages: Stages, camera: _CameraView) -> list[Panel]:
    seen, planes = stages.segmented, stages.segmented.planes
    cropped, filtered, raised = (
        cloud[:: len(cloud) // _MOST_POINTS + 1]
        for cloud in (stages.cropped, stages.filtered, stages.off_plane)
    )
    span = np.percentile(cropped[:, 2], (2, 98)) if len(cropped) else (0.0, 1.0)
    colours = np.tile(_GREY, (len(cropped), 1))
    for index, plane in reversed(list(enumerate(planes))):
        colour = _OTHER_PLANES[(index - 1) % len(_OTHER_PLANES)] if index else _GREEN
        colours[np.abs(cropped @ plane[:3] + plane[3]) < 0.02] = colour
    return [
        (
            f"1. {len(stages.cropped):,} of {stages.points_in:,} points in range\n"
            f"blue {span[0]:.2f} m to yellow {span[1]:.2f} m; grey is cropped",
            camera.draw((seen.survey, _GREY, 4), (cropped, ramp(cropped[:, 2], *span), 2)),
        ),
        (
            f"2. Planes: {len(planes)}\ngreen is the support, {1e3 * seen.roughness:.1f} mm rough",
            camera.draw((cropped, colours, 2)),
        ),
        (
            "3. Without the support, and planes with nothing behind\nred are outliers",
            camera.draw((raised, _RED, 2), (filtered, ramp(filtered[:, 2], *span), 2)),
        ),
        (
            f"4. The sample: {len(stages.summary.sample):,} points",
            camera.draw((filtered, _GREY, 2), (stages.summary.metric, _ORANGE, 3)),
        ),
    ]


def _alignment(sighting: Sighting, camera: _CameraView) -> list[Panel]:
    surface, said, audit = sighting.surface, sighting.verdict, sighting.audit
    dense = audit.correction.frame(sighting.segmented).dense
    fit, found = said.fit, said.evidence
    moved = apply(fit.base_from_cloud, dense)
    near = moved[
        (np.abs(moved - surface.bounds.mean(0)) < np.ptp(surface.bounds, axis=0).max()).all(1)
    ]
    on_robot = np.abs(surface.distances(columns(near))[0]) < max(2.5 * fit.noise, 0.008)
    colours = np.where(on_robot[:, None], _GREEN, (130, 150, 190))
    overlay = camera.draw(
        (dense, _GREY, 2), (apply(invert(fit.base_from_camera), near[on_robot]), _GREEN, 2)
    )
    outline(overlay, surface.solids, _ORANGE, fit.base_from_camera, camera.lens)
    verdict = f"Refused: {said.reason}" if said.reason else "Aligned"
    figures = (
        f"confidence: {said.confidence:.2f}\nrobot seen: {found.seen:.0%}\n"
        f"rays that agree: {found.consistent:.0%}\nworst link: {found.link}, {found.weakest:.0%}\n"
        f"noise: {1e3 * fit.noise:.1f} mm\n"
        f"uncertainty: {1e3 * max(audit.uncertainty, fit.uncertainty):.1f} mm\n"
        f"depth correction: {fit.depth_scale * audit.correction.depth_factor:.4f}"
    ) * bool(fit.uncertainty)  # The uncertainty is 0 if there was no candidate.
    skin, bounds = surface.skin.points, surface.bounds
    across = 1 if abs(fit.base_from_camera[0, 2]) > abs(fit.base_from_camera[1, 2]) else 0
    return [
        (
            "5. The best match, from the camera\norange is the model; green points lie on it",
            overlay,
        ),
        (
            f"6. In the base frame: {'xy'[across]} and z",
            _flat(near, colours, skin, bounds, (across, 2)),
        ),
        ("7. From above: x and y", _flat(near, colours, skin, bounds, (0, 1))),
        (f"8. {verdict}\n\n{figures}", _blank()),
    ]


def _flat(cloud: Array, colours: Array, skin: Array, bounds: Array, axes: tuple[int, int]) -> Array:
    """A parallel view along the third axis, with the model's points over the cloud's."""
    picture, scale = _blank(), _SIZE / (1.5 * np.ptp(bounds, axis=0).max())
    for points, paint, dot in ((cloud, colours, 2), (skin[::3], np.array(_ORANGE), 1)):
        u, v = ((points - bounds.mean(0)) * scale).T[list(axes)]
        behind = (paint == _GREEN).all(-1) * -1.0 + np.ones(len(points))
        splat(picture, np.column_stack([_SIZE / 2 + u, _SIZE / 2 - v, behind]), paint, dot)
    return picture
