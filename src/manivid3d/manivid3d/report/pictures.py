"""Pictures that need the simulator: t-SNE and alignment (Fig. 7), and replays of failures."""

import io
import math
from collections.abc import Mapping

import numpy as np
from PIL import Image
from sklearn.manifold import TSNE

from manivid3d import drawing
from manivid3d.demo.panels import Painter, solid_colours
from manivid3d.report import charts
from manivid3d.report.failures import Case
from manivid3d.report.page import Picture
from manivid3d_core.errors import InputError
from manivid3d_core.transforms import angle_between, apply, invert
from manivid3d_description.render import pinhole
from manivid3d_perception.camera import Frame
from manivid3d_perception.pipeline import Percept
from manivid3d_policy.agent import agent_for
from manivid3d_policy.bundle import Bundle
from manivid3d_sim.batch import BatchSim, Camera, Purpose, episode_rng
from manivid3d_sim.evaluation.embeddings import HEADS, embed_episodes
from manivid3d_sim.evaluation.protocol import EvalSettings, run_episodes
from manivid3d_sim.sensors.views import View
from manivid3d_sim.task import find_task

YAWS = (-60, -30, 0, 30, 60)
SCENES = {
    "clean": "In the clear",
    "occlude-robot": "A post before the robot",
    "occlude-object": "A post before the object",
}
_SIZE = 520  # pixels; pictures are drawn at this size, then halved
_GHOST = (96, 104, 120)  # RGB
_FRAMES = 16


def embedding_map(bundle: Bundle, title: str) -> Picture:
    """The first evaluation episode from `YAWS`, in a t-SNE of each head."""
    seen = embed_episodes(bundle, 0, [0], lambda _: [View(math.radians(yaw)) for yaw in YAWS])
    if (count := len(seen.yaw)) < 10:
        raise InputError("it saw its object in too few frames")
    maps, shares = {}, []
    for head in HEADS:
        # Unit length, as the losses see them.
        unit = seen.heads[head] / np.linalg.norm(seen.heads[head], axis=1, keepdims=True).clip(1e-9)
        if not np.ptp(unit, axis=0).max() > 1e-6:
            raise InputError(f"its {head} head is constant")
        tsne = TSNE(perplexity=min(30, count / 4), random_state=0, method="exact", max_iter=500)
        maps[f"View-{head} head"] = tsne.fit_transform(unit)
        means = np.array([unit[seen.yaw == yaw].mean(0) for yaw in seen.yaw])
        shares.append(means.var(0).sum() / unit.var(0).sum())
    caption = (
        f"The camera accounts for {shares[0]:.0%} of the invariant head's variance here, and for "
        f"{shares[1]:.0%} of the dependent head's."
    )
    svg = charts.trajectories(title, maps, seen.yaw, seen.step)
    return Picture(caption, f"t-SNE of both heads for {title}. {caption}", svg)


def alignment_strip(bundle: Bundle, scene: str, index: int) -> Picture:
    """An `orbit` episode's first frame: its depth, then its cloud before and after alignment."""
    sim = BatchSim(
        find_task(bundle.task, bundle.settings.layout, bundle.robot), 1, "orbit", scene=scene
    )
    sim.reset([0], [episode_rng(Purpose.EVALUATION, 0, index)])
    depth, (truth, reference) = sim.capture(0), sim.base_from_camera[0]
    frame = Frame.from_depth(depth, sim.intrinsics(0), image=sim.image(0))
    found = agent_for(bundle).perceive(frame, sim.state.joints[0]).alignment
    cloud, reach = frame.points, sim.robot.camera_distance
    cloud = cloud[(cloud[:, 2] > 0) & (cloud[:, 2] < 2 * reach)]
    heights = apply(truth, cloud)[:, 2] - sim.task.layout.table.height
    cloud, colours = cloud[heights > 0.012], drawing.ramp(heights[heights > 0.012], 0, 0.45 * reach)
    camera = View(-0.9, 0.45, 0, 1.9, (-0.12 * reach, 0, 0.1 * reach)).base_from_camera(sim.robot)
    lens = pinhole(_SIZE, _SIZE, np.radians(30))
    ground = drawing.table(camera, lens, _SIZE, reach / 0.9)
    drawing.shade(ground, sim.seen(0), solid_colours(sim, _GHOST), camera, lens)
    grey = np.interp(depth, [0.4 * reach, 2 * reach], [255, 40]) * (depth > 0)
    panels = [
        np.array(Image.fromarray(grey.astype(np.uint8)).resize((_SIZE, _SIZE)).convert("RGB"))
    ]
    for pose in (reference, found.base_from_camera):
        panels.append(ground.copy())
        drawing.splat(panels[-1], drawing.project(apply(pose, cloud), camera, lens), colours, 2)
    tool = sim.state.gripper.position[:1]
    shift = 1e3 * np.linalg.norm(apply(found.base_from_camera @ invert(truth), tool) - tool)
    turn = np.degrees(angle_between(found.base_from_camera, truth))
    error = f"{shift:,.1f} mm at the tool, {turn:.2f}°"
    verdict = (
        f"off by {error}" if found.aligned else f"refused, as {found.reason.partition(';')[0]}"
    )
    caption = f"{SCENES[scene]}, from {np.degrees(sim.views[0].yaw):z.0f}°: {verdict}."
    strip = Image.fromarray(np.concatenate(panels, axis=1)).reduce(2)
    alt = "A depth image, then its points over the true robot before and after alignment"
    return Picture(caption, alt, _webp([strip]), "webp")


def animate_failure(bundle: Bundle, case: Case) -> Picture:
    """A failed episode again, at up to `_FRAMES` moments, in real time."""
    if case.outcome.still_clutter:
        raise InputError("its clutter had no physics, and this release has no such scene")
    stored, failure = case.outcome.model_dump(), case.failure
    settings = EvalSettings.parse({k: stored[k] for k in EvalSettings.model_fields if k in stored})
    stride, rng = math.ceil(case.frames / _FRAMES), np.random.default_rng(0)
    painters: list[Painter] = []
    frames: list[Image.Image] = []

    def paint(sim: BatchSim, percepts: Mapping[int, Percept]) -> None:
        if round(sim.seconds[0] * bundle.settings.control.rate) % stride:
            return
        painters.extend([] if painters else [Painter(sim)])
        # A frame from the episode's own camera would use up its noise, and so change the episode.
        stage, pose = sim.stages[0], sim.base_from_camera[0, Camera.RANDOM]
        depth = sim.sensor.capture(stage.around(sim.seen(0)), pose, rng, None, stage.floor)
        frame = painters[0].paint(depth, percepts[0], f"{sim.seconds[0]:.1f} s")
        # The titles describe the demo's moving camera.
        titles = (frame.height - frame.width // 3) // 2
        frames.append(frame.crop((0, titles, *frame.size)))

    if run_episodes(bundle, settings, [failure.index], paint)[0].success:
        raise InputError("it succeeds with this release, on this machine")
    error = (
        "" if failure.pose_error is None else f", poses off by {1e3 * failure.pose_error:.1f} mm"
    )
    caption = (
        f"{case.cause}: {case.row}; {case.outcome.condition}, episode {failure.index}. "
        f"{failure.refused_frames} of {case.frames} frames refused{error}."
    )
    alt = "Animation of the scene, the raw cloud and the aligned cloud in a failed episode"
    moving = _webp(frames, round(1e3 * stride / bundle.settings.control.rate))
    return Picture(caption, alt, moving, "webp", still=_webp(frames[-1:]))


def _webp(frames: list[Image.Image], milliseconds: int = 0) -> bytes:
    first, *rest = (frame.convert("RGB") for frame in frames)
    out = io.BytesIO()
    first.save(
        out, "WEBP", save_all=True, append_images=rest, duration=milliseconds, quality=65, method=2
    )
    return out.getvalue()
