"""What all image policies share: framing, augmentation, encoders, training and their agent."""

import os
import subprocess
import sys
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import safetensors.torch
import torch

import manivid3d
from manivid3d_baselines.images import augment, sac
from manivid3d_baselines.images.actor import ImageActor
from manivid3d_baselines.images.agent import ImageBundle
from manivid3d_baselines.images.collector import FramingCamera, ImageCollector, ImageReplay
from manivid3d_baselines.images.encoders import Block, Encoder, Perspective, projected
from manivid3d_baselines.images.framing import framed
from manivid3d_baselines.images.maniwhere import Maniwhere
from manivid3d_baselines.images.settings import (
    EncoderSettings,
    ImageAgentSettings,
    ImageSettings,
    JitterSettings,
)
from manivid3d_core.errors import InputError
from manivid3d_description.model import find_robot
from manivid3d_description.render import pinhole
from manivid3d_policy.bundle import save_policy
from manivid3d_sim.batch import BatchSim, Camera
from manivid3d_sim.evaluation.protocol import EvalSettings, evaluate
from manivid3d_sim.task import find_task
from manivid3d_sim.training.policy import train
from manivid3d_sim.training.recipe import train_settings
from manivid3d_sim.training.run import CHECKPOINT

TINY = {"steps": 24, "worlds": 2, "warmup_steps": 8, "steps_per_update": 4, "batch_size": 4}
TINY |= {"image.size": 32, "replay_size": 100, "hidden": 8, "threads": 1}


def tiny(algo, **changes):
    return train_settings({"algo": algo, **TINY, **changes}, task="reach")


def count(module):
    return sum(weight.numel() for weight in module.parameters())


@pytest.mark.parametrize(
    ("width", "height", "fov"), [(240, 240, 55), (640, 480, 42), (97, 161, 80)]
)
def test_any_camera_gives_the_same_picture_of_a_direction(width, height, fov):
    lens = pinhole(width, height, np.radians(fov))
    lens[:2, 2] += 3, -4
    v, u = np.indices((height, width))
    slopes = np.stack([(u - lens[0, 2]) / lens[0, 0], (v - lens[1, 2]) / lens[1, 1], 0 * u], -1)
    image = np.rint(128 + 300 * slopes).clip(0, 255).astype(np.uint8)
    seen = framed(image, lens, ImageSettings(size=16, fov=30))
    wanted = 128 + 300 * np.tan(np.radians(15)) * np.linspace(-15 / 16, 15 / 16, 16)
    assert np.abs(seen[0] - wanted).max() < 1.1
    assert np.abs(seen[1].T - wanted).max() < 1.1


def test_too_narrow_a_lens_is_refused():
    with pytest.raises(InputError, match=r"looks at 40° .* shows 30°"):
        framed(np.zeros((60, 80, 3), np.uint8), pinhole(80, 60, np.radians(30)), ImageSettings())


def test_training_sees_what_the_agent_makes_of_the_whole_image_in_colours_that_vary():
    sim, settings = BatchSim(find_task("cube-lift"), 2, "paper"), ImageSettings(size=32, fov=28)
    camera, rngs = FramingCamera(sim, settings), [np.random.default_rng(i) for i in range(2)]
    sim.reset([0, 1], rngs)
    camera.reset([0, 1], rngs)
    frames = [camera.frame(i, sim.base_from_camera[i, Camera.RANDOM]).astype(int) for i in range(2)]
    assert np.abs(frames[0] - framed(camera.capture(0), sim.intrinsics(0), settings)).mean() < 0.05
    assert np.abs(frames[0].mean((1, 2)) - frames[1].mean((1, 2))).max() > 3

    middle = np.mean(sim.robot.workspace, axis=0)
    static, dynamic = (camera.circled(0, degrees)[:3, 3] - middle for degrees in (0, 30))
    turn = complex(*dynamic[:2]) / complex(*static[:2])
    assert (turn, dynamic[2]) == pytest.approx((np.exp(1j * np.pi / 6), static[2]))


def test_the_replay_gives_back_the_stacks_that_the_actor_saw():
    settings = tiny("maniwhere", **{"image.frames": 3})
    collector, replay = ImageCollector(find_task("reach"), settings), ImageReplay(99, 3, np.uint8)
    collector.start(1.0)
    rng, seen = np.random.default_rng(0), {}
    for _ in range(6):
        replay.add(collector.moment, action := rng.uniform(-1, 1, (2, 5)).astype(np.float32))
        seen[action[0, 0]] = collector.moment.images[0]
        collector.step(action)
    batch = replay.sample(np.zeros(20, int), 1, 0.9, rng)
    assert batch.start.images.shape == (20, 2, 10, 32, 32)
    for action, images in zip(batch.action, batch.start.images, strict=True):
        np.testing.assert_array_equal(images, seen[action[0]])


def test_shift_and_jitter_do_what_their_names_say():
    images = torch.rand(2, 3, 8, 8, generator=torch.Generator().manual_seed(0)) / 4 + 0.25
    moved = augment.shifted(images, np.array([[2, -1], [0, 0]]))
    assert torch.equal(moved[0, :, :6, 1:], images[0, :, 2:, :7])
    assert torch.equal(moved[1], images[1])

    def jittered(*factors, turn=0.0):
        return augment.jittered(images, np.array([factors] * 2), np.full(2, turn))

    grey = torch.einsum("bchw,c->bhw", images, torch.tensor([0.299, 0.587, 0.114]))[:, None]
    torch.testing.assert_close(jittered(1.5, 1, 1), 1.5 * images)
    torch.testing.assert_close(jittered(1, 0.5, 1), (images + grey.mean((2, 3), True)) / 2)
    torch.testing.assert_close(jittered(1, 1, 0), grey.expand_as(images))
    torch.testing.assert_close(jittered(1, 1, 1, turn=1 / 3), images.roll(1, 1))


def test_the_spectrum_mask_removes_one_ring_and_no_colour_change_touches_depth():
    slow, quick = (0.2 * torch.sin(2 * np.pi * torch.arange(32) * k / 32) for k in (2, 8))
    images = (0.5 + slow + quick[:, None]).expand(1, 3, 32, 32)
    masked = augment.without_rings(images, np.array([[0.22, 0.27]]))
    torch.testing.assert_close(masked, (0.5 + slow).expand_as(images))
    stack, settings = torch.rand(4, 7, 16, 16), JitterSettings(shift=0, spectrum=1)
    changed = augment.augmented(stack, settings, np.random.default_rng(0)) != stack
    assert changed.any(0).flatten(1).any(1).tolist() == [True] * 3 + [False] + [True] * 3


def test_a_spatial_transformer_starts_as_the_identity_and_applies_a_homography():
    images = torch.rand(1, 3, 16, 16)
    torch.testing.assert_close(Perspective(3)(images), images)
    shift = torch.tensor([[[2.0, 0, 0.5], [0, 2, 0], [0, 0, 2]]])
    torch.testing.assert_close(projected(images, shift)[..., :14], images[..., 2:])


@pytest.mark.parametrize(("model", "weights"), [("resnet18", 11_176_512), ("resnet50", 23_508_032)])
def test_a_resnet_has_the_published_number_of_weights(model, weights):
    with torch.device("meta"):
        assert count(Encoder(EncoderSettings(model=model, width=64))) == weights


@pytest.mark.parametrize("size", [7, 8])
def test_a_shortcut_is_the_published_strided_convolution(size):
    block = Block(8, 16, 2, bottleneck=False).eval()
    torch.nn.init.zeros_(block.bn2.weight)
    features = torch.randn(2, 8, size, size, generator=torch.Generator().manual_seed(0))
    convolution, norm = block.downsample
    expected = norm(torch.conv2d(features, convolution.weight, stride=2)).relu()
    torch.testing.assert_close(block(features), expected)


@pytest.mark.slow
def test_a_narrow_resnet_trains_on_a_processor_without_avx_512():
    program = """
import torch
from manivid3d_baselines.images.encoders import Encoder, EncoderSettings
torch.set_num_threads(1)
encoder = Encoder(EncoderSettings(model="resnet18", width=4))
for _ in range(20):
    encoder(torch.rand(8, 3, 32, 32))[-1].sum().backward()
"""
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    assert subprocess.run([sys.executable, "-c", program], env=environment).returncode == 0


def test_a_gpu_gets_the_published_sizes_and_a_cpu_the_small_ones():
    small = train_settings({"algo": "maniwhere"}, task="reach")
    published = train_settings({"algo": "maniwhere", "device": "cuda"}, task="reach")
    assert (small.image.size, published.image.size, published.image.channels) == (64, 128, 10)
    assert Encoder(published.encoder, 10).shape(128).numel() == 32_768


def test_an_encoder_starts_from_mocos_query_encoder_or_says_why_not(tmp_path):
    settings = EncoderSettings(model="resnet18", width=4)
    query, key, own = Encoder(settings), Encoder(settings), Encoder(settings.updated({"stages": 2}))
    stored = torch.nn.ModuleDict({"encoder_k": key, "encoder_q": query}).state_dict()
    file = tmp_path / "moco.safetensors"
    safetensors.torch.save_file({f"module.{k}": v.contiguous() for k, v in stored.items()}, file)
    own.start_from(file)
    images = torch.rand(1, 3, 32, 32)
    torch.testing.assert_close(own.eval()(images)[-1], query.eval()(images)[2])
    with pytest.raises(InputError, match="does not match its settings"):
        Encoder(settings.updated({"width": 8})).start_from(file)
    deeper = Encoder(settings.updated({"model": "resnet34"})).state_dict()
    safetensors.torch.save_file({k: v.contiguous() for k, v in deeper.items()}, file)
    with pytest.raises(InputError, match="a deeper ResNet"):
        own.start_from(file)
    torch.save(stored, tmp_path / "moco.pth")
    with pytest.raises(InputError, match="as safetensors"):
        own.start_from(tmp_path / "moco.pth")


@pytest.mark.parametrize(
    "changes", [{"encoder.normalise": True}, {"scene": "hard", "image.fov": 55}]
)
def test_what_would_fail_later_is_refused_before_a_folder_is_made(tmp_path, changes):
    with pytest.raises(InputError, match=min(changes)):
        train("reach", tmp_path / "run", tiny("maniwhere", **changes))
    assert not (tmp_path / "run").exists()


def test_a_frozen_imagenet_encoder_keeps_its_weights(tmp_path, monkeypatch):
    settings = tiny("sac-imagenet", frozen=True, **{"encoder.normalise": True})
    stored = {k: v.contiguous() for k, v in Encoder(settings.encoder).state_dict().items()}
    safetensors.torch.save_file(stored, file := tmp_path / "model.safetensors")
    monkeypatch.setattr(sac, "imagenet_weights", lambda _: file)
    train("reach", tmp_path / "run", settings)
    torch.testing.assert_close(
        manivid3d.load(tmp_path / "run").bundle.actor.encoder.state_dict(), stored
    )


@pytest.mark.parametrize(
    ("algo", "changes"),
    [("sac-image", {"privileged": False, "keypoints": 0}), ("maniwhere", {"encoder.width": 4})],
)
def test_a_run_resumes_trains_its_encoder_and_gives_a_bundle_that_acts(tmp_path, algo, changes):
    def first_layer():
        arrays = CHECKPOINT.read_tensors(tmp_path / "checkpoint.safetensors")[0]
        return arrays["networks/actor.encoder.conv1.weight"]

    train("reach", tmp_path, tiny(algo, **changes, steps=8))
    untrained = first_layer()
    end = train("reach", tmp_path, train_settings({"steps": 24}, resume=tmp_path), resume=True)
    assert end.step == 24
    assert np.isfinite(list(end.metrics.values())).all()
    assert not np.array_equal(first_layer(), untrained)
    assert evaluate("reach", tmp_path, EvalSettings(episodes=1))["episodes"] == 1

    agent, env = manivid3d.load(tmp_path), gymnasium.make("manivid3d/reach-v0", policy=tmp_path)
    obs, _ = env.reset(seed=0)
    assert np.abs(agent.act(obs)[:3]).max() > 0
    assert not agent.holding
    assert not agent.act(obs | {"image": 0 * obs["image"]})[:4].any()
    assert "covered" in agent.holding
    with pytest.raises(InputError, match="uint8"):
        agent.act(obs | {"image": obs["image"] / 255})
    with pytest.raises(InputError, match="lacks image"):
        agent.act({name: obs[name] for name in ("depth", "intrinsics", "joints")})


def test_a_bundle_opens_with_the_robot_that_it_carries_though_that_is_not_installed(tmp_path):
    settings = tiny("sac-image").for_agent(ImageAgentSettings)
    robot = replace(find_robot("airbot-play"), name="not-installed")
    save_policy(ImageBundle("reach", settings, robot, ImageActor(settings, 1), {}), tmp_path)
    assert ImageBundle.load(tmp_path).robot.name == "not-installed"


def test_maniwheres_curriculum_widens_and_its_loss_prefers_matching_views():
    learner = Maniwhere(
        tiny("maniwhere", **{"curriculum.start": 300, "curriculum.rate": 0.995}), 1, 4
    )
    assert [learner.curriculum(n) for n in (0, 300, 400)] == pytest.approx([0, 0, 1 - 0.995**100])
    features, maps = torch.randn(4, learner.actor.features), [torch.zeros(8, 2, 2, 2)] * 2
    alike, unlike = (torch.cat([features, other]) for other in (features, features.roll(1, 0)))
    assert learner.view_loss(maps, alike)[0] < learner.view_loss(maps, unlike)[0]


def test_an_image_agent_holds_for_a_frozen_camera_and_for_noise():
    settings = tiny("sac-image").for_agent(ImageAgentSettings)
    robot = find_robot("airbot-play")
    agent = ImageBundle("reach", settings, robot, ImageActor(settings, 1).eval(), {}).new_agent()
    ramp = np.broadcast_to(np.arange(0, 256, 4, dtype=np.uint8)[:, None], (64, 64, 3))
    obs = {"image": ramp, "intrinsics": [[60, 0, 31], [0, 60, 32], [0, 0, 1]], "joints": robot.home}
    assert agent.act(obs)[:3].any() and not agent.holding
    assert not agent.act(obs | {"joints": np.add(robot.home, [0.05] + [0] * 6)})[:4].any()
    assert "the camera is frozen" in agent.holding
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    assert not agent.act(obs | {"image": noise})[:4].any()
    assert "garbage" in agent.holding
    agent.reset()
    named = {"joints": dict(zip(agent.joint_names, robot.home, strict=True))}
    assert 0 < np.abs(agent.targets(obs | named) - robot.home).max() < 0.25
    for _ in range(20):
        agent.targets(obs | named)
    assert agent.outcome == "failed" and "frozen" in agent.holding
