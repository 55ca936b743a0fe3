"""How well a scene model synthesises views and finds poses (Table 4), and Eq. 7's animation."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter
from torch import Tensor

from manivid3d_baselines.images.collector import FramingCamera
from manivid3d_baselines.rl3d.geometry import inverses, umeyama
from manivid3d_baselines.rl3d.scene import SceneModel
from manivid3d_baselines.rl3d.sequences import advance, read_picture
from manivid3d_core.arrays import Array
from manivid3d_core.storage import write_atomically
from manivid3d_sim.batch import BatchSim, Purpose, episode_rng
from manivid3d_sim.task import find_task

ANGLES = (15, 30, 45, 60)

_STEPS = 20  # of an episode, in which the dynamic camera stands at yaws from 0 to the angle
_EYE = (0.0, 0.0, -4.0, 1.0)  # the source camera in the grid's units: about 1 / tan(fov / 2)
_BLURS = (1, 2, 4, 8)  # pixels: the σ of the blurred copies that synthesis is compared with
_SHOWN = 4  # scenes side by side in the animation
_TILE = 192  # pixels along each side of one scene
_BAR = 22  # pixels of height for a row's title
_STOPS = 13  # frames from no turn to the whole turn


def examine(
    folder: Path,
    task: str,
    episodes: int,
    seed: int,
    out: Path | None,
    picture: Path | None,
    on_episode: Callable[[], object],
) -> list[dict[str, Any]]:
    """`measure` the scene model in `folder`; with `out`, `animate` it first."""
    torch.set_num_threads(1)
    model = SceneModel.load(folder)
    if out:
        animate(model, task, out, seed, picture)
    return measure(model, task, episodes, seed, on_episode)


@torch.no_grad()
def measure(
    model: SceneModel,
    task: str,
    episodes: int,
    seed: int = 0,
    on_episode: Callable[[], object] = lambda: None,
) -> list[dict[str, Any]]:
    """For each of `ANGLES` from the reference camera, means over evaluation episodes."""
    sim = BatchSim(find_task(task), 1, "reference")
    camera, scores = FramingCamera(sim, model.settings.image), []
    for episode in range(episodes):
        static, dynamic, places, still = _render_episode(sim, camera, seed, episode)
        source, one = _pixels(static), _pixels(static[still, None])
        unwarped, rows = model(one, torch.zeros(1, 6)), []
        blurred = [gaussian_filter(source[still].numpy(), (0, s, s)) for s in _BLURS]
        for frames, truth in zip(dynamic, places, strict=True):
            moving, target = _pixels(frames[:-1]), _pixels(frames[-1:])
            eyes = inverses(model.pose_net(source, moving)).numpy() @ _EYE
            made = model(one, model.pose_net(one, target))
            shown = made, source[still], unwarped, *map(torch.from_numpy, blurred)
            errors = pose_errors(eyes, truth), pose_errors(np.zeros_like(eyes), truth)
            rows.append([*errors[0], *errors[1], *(psnr(image, target) for image in shown)])
        scores.append(rows)
        on_episode()
    names = "rmse_m", "max_m", "constant_rmse_m", "constant_max_m", "psnr", "copied_psnr"
    means = np.mean(scores, axis=0).round(4).tolist()
    return [
        {"degrees": angle, **dict(zip(names, row, strict=False))}
        | {"unwarped_psnr": row[len(names)], "blurred_psnr": max(row[len(names) + 1 :])}
        for angle, row in zip(ANGLES, means, strict=True)
    ]


def psnr(image: Tensor, truth: Tensor) -> float:
    """Decibels, for pixels from 0 to 1."""
    return -10 * (image.clamp(0, 1) - truth).square().mean().clamp(min=1e-10).log10().item()


def pose_errors(estimated: Array, truth: Array) -> tuple[float, float]:
    """RMS and greatest gap of two (N, 3) paths after Umeyama's alignment, in `truth`'s units."""
    scale, rotation, shift = umeyama(estimated, truth)
    gaps = np.linalg.norm(scale * estimated @ rotation.T + shift - truth, axis=1)
    return float(np.sqrt(np.square(gaps).mean())), float(gaps.max())


@torch.no_grad()
def animate(
    model: SceneModel, task: str, out: Path, seed: int = 0, picture: Path | None = None
) -> None:
    """Write a GIF in which λ of Eq. 7 goes to 1 and back, for a turn of 30°.

    A `picture` takes the first scene's place, and is turned by that scene's pose.
    """
    sim = BatchSim(find_task(task), 1, "reference")
    camera, scenes = FramingCamera(sim, model.settings.image), []
    shares = np.linspace(0, 1, _STOPS)
    for episode in range(_SHOWN):
        sim.reset([0], [rng := episode_rng(Purpose.EVALUATION, seed, episode)])
        camera.reset([0], [rng])
        for _ in range(episode * _STEPS // _SHOWN):
            advance(sim, rng)
        scenes.append([camera.frame(0, camera.circled(0, 30 * share)) for share in shares])
    truth = _pixels(np.array(scenes))
    poses = model.pose_net(truth[:, 0], truth[:, -1])
    if picture:
        truth[0] = 0
        truth[0, 0] = _pixels(read_picture(picture, model.settings.image.size))
    frames = []
    for stop, share in enumerate(shares.tolist()):
        rows = {
            "Source": truth[:, 0],
            f"Synthesised, at {share:.2f} of the pose": model(truth[:, 0], share * poses),
            f"Rendered, at {30 * share:.0f} degrees": truth[:, stop],
        }
        frames.append(_sheet(rows))
    gif, later = io.BytesIO(), frames[1:] + frames[-2:0:-1]
    frames[0].save(gif, "GIF", save_all=True, append_images=later, duration=120, loop=0)
    write_atomically(out, gif.getvalue())


def _render_episode(
    sim: BatchSim, camera: FramingCamera, seed: int, episode: int
) -> tuple[Array, Array, Array, int]:
    """One episode's static frames; by angle, its dynamic frames and their cameras' positions.

    Each angle has one frame more, the last: from the whole angle, at the step that is returned.
    """
    sim.reset([0], [rng := episode_rng(Purpose.EVALUATION, seed, episode)])
    camera.reset([0], [rng])
    static, dynamic, places, targets, still = [], [], [], [], episode % _STEPS
    # The order is random, or else the arm's progress alone would tell the yaw.
    for step, share in enumerate(rng.permutation(np.linspace(0, 1, _STEPS))):
        poses = [camera.circled(0, angle * share) for angle in ANGLES]
        static.append(camera.frame(0, camera.circled(0, 0)))
        dynamic.append([camera.frame(0, pose) for pose in poses])
        places.append([pose[:3, 3] for pose in poses])
        if step == still:
            targets = [camera.frame(0, camera.circled(0, angle)) for angle in ANGLES]
        advance(sim, rng)
    return np.array(static), np.stack([*dynamic, targets], 1), np.stack(places, 1), still


def _pixels(images: Array) -> Tensor:
    return torch.from_numpy(images) / 255


def _sheet(rows: dict[str, Tensor]) -> Image.Image:
    sheet = Image.new("RGB", (_SHOWN * _TILE, len(rows) * (_TILE + _BAR)), (14, 17, 23))
    for index, (name, images) in enumerate(rows.items()):
        top, strip = index * (_TILE + _BAR), torch.cat(list(images.clamp(0, 1) * 255), 2)
        picture = Image.fromarray(strip.round().byte().permute(1, 2, 0).numpy())
        sheet.paste(picture.resize((sheet.width, _TILE), Image.Resampling.NEAREST), (0, top + _BAR))
        ImageDraw.Draw(sheet).text((6, top + 3), name, "white", ImageFont.load_default(14))
    return sheet
