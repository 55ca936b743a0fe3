"""RL3D's geometry against algebra, its data, and its two stages of training."""

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

from manivid3d_baselines.rl3d import novel_views, sequences
from manivid3d_baselines.rl3d.geometry import rotations, umeyama, warped
from manivid3d_baselines.rl3d.novel_views import examine, pose_errors, psnr
from manivid3d_baselines.rl3d.pretrain import Pretrainer, pretrain
from manivid3d_baselines.rl3d.scene import SceneModel
from manivid3d_baselines.rl3d.settings import PretrainSettings, SceneSettings
from manivid3d_core.errors import InputError, ManividError
from manivid3d_sim.training.policy import train
from manivid3d_sim.training.recipe import train_settings

SCENE = {"image.size": 16, "encoder.width": 4, "encoder.stages": 2, "voxels.pose": 1}
SCENE |= {"voxels.channels": 2, "voxels.refined": 2, "voxels.decoder": 8, "threads": 1}
RL = {"steps": 16, "worlds": 2, "warmup_steps": 8, "steps_per_update": 2, "batch_size": 4}


def pretraining(**changes):
    own = {"steps": 4, "batch_size": 2, "sequences": 3, "frames": 3, "tasks": "reach"}
    return PretrainSettings().updated({**PretrainSettings.small, **SCENE, **own, **changes})


def changed_parts(before, after):
    old, new = (SceneModel.load(folder).state_dict() for folder in (before, after))
    return {name.split(".")[0] for name in old if not torch.equal(old[name], new[name])}


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    pretrain(folder := tmp_path_factory.mktemp("scene"), pretraining())
    return folder


def test_whole_voxel_shifts_and_quarter_turns_are_exact():
    voxels = torch.rand(1, 2, 8, 8, 8)

    def moved(*pose):
        return warped(voxels, torch.tensor([pose]))

    torch.testing.assert_close(moved(0.0, 0, 0, 0, 0, 0), voxels)
    shifted = moved(0, 0, 0, 0.5, 0, -0.25)
    torch.testing.assert_close(shifted[:, :, :7, :, 2:], voxels[:, :, 1:, :, :6])
    assert shifted[..., :2].abs().max() < 1e-6
    # Each turn takes the first of these dimensions to the second: y to z, z to x, x to y.
    for axis, dimensions in enumerate([(3, 2), (2, 4), (4, 3)]):
        turned = moved(*(np.pi / 2 * np.eye(6)[axis]).tolist())
        torch.testing.assert_close(turned, voxels.rot90(1, dimensions))


@pytest.mark.parametrize("seed", range(8))
def test_a_blob_goes_to_rp_plus_t(seed):
    rng, sides = np.random.default_rng(seed), (20, 24, 28)
    pose, start = np.r_[rng.uniform(-3, 3, 3), rng.uniform(-0.2, 0.2, 3)], rng.uniform(-0.2, 0.2, 3)
    centres = [(2 * np.arange(side) + 1) / side - 1 for side in sides]
    places = np.stack(np.meshgrid(*centres, indexing="ij")[::-1], -1)
    blob = np.exp(-np.square(places - start).sum(-1) / 0.03)
    moved = warped(torch.tensor(blob)[None, None], torch.tensor(pose)[None])[0, 0].numpy()
    rotation = Rotation.from_euler("xyz", pose[:3]).as_matrix()
    np.testing.assert_allclose(rotations(torch.tensor(pose)[None])[0], rotation, atol=1e-12)
    middle = np.average(places.reshape(-1, 3), 0, moved.ravel())
    np.testing.assert_allclose(middle, rotation @ start + pose[3:], atol=0.003)


@pytest.mark.parametrize("seed", range(8))
def test_umeyama_recovers_a_similarity_of_flat_points_too_and_never_reflects(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(12, 3)) * (1, 1, seed % 2)
    scale, turn, shift = rng.uniform(0.1, 9), Rotation.random(None, rng), rng.normal(size=3)
    found = umeyama(points, scale * turn.apply(points) + shift)
    for ours, wanted in zip(found, (scale, turn.as_matrix(), shift), strict=True):
        np.testing.assert_allclose(ours, wanted, atol=1e-9)
    mirrored = points * (-1, 1, 1)
    best = Rotation.align_vectors(mirrored - mirrored.mean(0), points - points.mean(0))[0]
    np.testing.assert_allclose(umeyama(points, mirrored)[1], best.as_matrix(), atol=1e-6)


def test_the_measures_on_known_cases():
    path = np.array([[-2.0, 0, 0], [1, 0, 0], [1, 0, 0]])
    assert pose_errors(np.zeros((3, 3)), path) == pytest.approx((2**0.5, 2))
    assert pose_errors(5 * path[:, ::-1] + 1, path) == pytest.approx((0, 0), abs=1e-9)
    assert psnr(torch.full((3, 4, 4), 0.5), torch.full((3, 4, 4), 0.6)) == pytest.approx(20)


def test_the_default_model_has_the_published_shapes():
    with torch.device("meta"):
        model = SceneModel(SceneSettings())
        assert model.encoder.shape(84) == (512, 6, 6)
        assert (voxels := model.voxels(torch.zeros(2, 3, 84, 84))).shape == (2, 32, 32, 24, 24)
        assert model.decoder[0].weight.shape[:2] == (512, 2048)
        assert model.decoder(model.refine(voxels).flatten(1, 2)).shape[1] == 3


@pytest.fixture
def co3d(tmp_path):
    """Each frame's red is its number, and its green its sequence's."""
    for index, (category, frames) in enumerate([("apple", 25), ("apple", 1), ("bowl", 4)]):
        folder = tmp_path / "co3d" / category / f"{index}_1_2"
        for part in ("images", "masks"):
            (folder / part).mkdir(parents=True)
        for frame in range(frames):
            picture = Image.new("RGB", (60, 20 + 30 * index), (10 * frame, 100 * index, 0))
            picture.save(folder / "images" / f"frame{frame + 1:06}.jpg", quality=100)
        (folder / "images" / "._frame000001.jpg").write_bytes(b"from macOS")
        (folder.parent / "frame_annotations.jgz").touch()
    return tmp_path / "co3d"


def test_co3d_pairs_share_a_sequence_and_are_one_to_nine_frames_apart(co3d):
    videos = sequences.co3d(pretraining(co3d=str(co3d)))
    assert list(map(len, videos)) == [25, 4]
    assert len(sequences.co3d(pretraining(co3d=str(co3d), categories=1))) == 1
    source, target = sequences.pairs(videos, 300, 9, np.random.default_rng(0)).mean((3, 4))
    assert np.abs(source[:, 1] - target[:, 1]).max() < 5
    assert set(np.rint((target - source)[:, 0] / 10)) == set(range(-9, 10)) - {0}


def test_pretraining_on_co3d_learns_and_names_bad_data(co3d, tmp_path):
    losses, settings = [], pretraining(co3d=str(co3d), steps=60, learning_rate=0.02, batch_size=4)
    pretrain(tmp_path / "a", settings, on_progress=lambda p: losses.append(p.metrics["loss/views"]))
    assert losses[-1] < losses[0] / 2
    with pytest.raises(InputError, match="holds no CATEGORY/SEQUENCE/images"):
        pretrain(tmp_path / "b", pretraining(co3d=str(co3d / "apple")))
    assert not (tmp_path / "b").exists()
    for file in co3d.glob("bowl/*/images/frame*"):
        file.write_bytes(file.read_bytes()[:200])
    with pytest.raises(InputError, match=r"cannot read .*bowl.*jpg"):
        pretrain(tmp_path / "c", settings)


def test_a_step_moves_each_weight_against_its_own_gradient_in_any_memory_order():
    learner = Pretrainer(pretraining())
    weights, images = list(learner.scene.parameters()), torch.rand(2, 2, 3, 16, 16)
    before = [weight.detach().clone() for weight in weights]
    slopes = torch.autograd.grad(loss := learner.scene.loss(*images), weights, retain_graph=True)
    learner.descend("scene", loss)
    for old, new, slope in zip(before, weights, slopes, strict=True):
        assert ((new - old) * slope <= 0).all()


def test_weights_that_have_diverged_are_never_checkpointed():
    learner = Pretrainer(pretraining())
    learner.scene.pose_net.pose.weight.data[0] = np.nan
    with pytest.raises(ManividError, match="diverged"):
        learner.state()


def test_a_stopped_pretraining_resumes_to_the_same_weights(pretrained, tmp_path):
    asked = iter([False] * 3 + [True])  # once while it renders, then before each step
    assert pretrain(tmp_path, pretraining(), cancelled=lambda: next(asked)).step == 2
    with pytest.raises(InputError, match=r"holds no scene\.safetensors"):
        SceneModel.load(tmp_path)
    assert pretrain(tmp_path, pretraining(), resume=True).finished
    assert changed_parts(pretrained, tmp_path) == set()


@pytest.mark.parametrize(
    ("changes", "trained"),
    [
        ({"finetune_rate": 1}, {"encoder", "pose_net", "lift", "refine", "decoder"}),
        ({"finetune_rate": 0}, {"encoder"}),
        ({"frozen": True}, set()),
    ],
)
def test_each_mode_trains_only_its_parts(pretrained, tmp_path, changes, trained):
    options = {"algo": "rl3d", "pretrained": str(pretrained), **SCENE, **RL, **changes}
    train("reach", tmp_path, train_settings(options, task="reach"))
    assert changed_parts(pretrained, tmp_path) == trained


def test_a_scene_model_of_other_sizes_is_refused_before_a_folder_is_made(pretrained, tmp_path):
    settings = train_settings({"algo": "rl3d", "pretrained": str(pretrained), "threads": 1})
    with pytest.raises(InputError, match=r"pretrained with image\.size=16, not 64"):
        train("reach", tmp_path / "run", settings)
    assert not (tmp_path / "run").exists()


def test_the_true_turns_about_any_axis_of_the_grid_have_no_pose_error(pretrained, monkeypatch):
    model, film, turns = SceneModel.load(pretrained), novel_views._render_episode, []

    def watched(*arguments):
        places = (filmed := film(*arguments))[2] - (0.3, 0, 0)
        turns.extend(np.arctan2(places[..., 1], places[..., 0]))
        return filmed

    def told(source, _):
        yaws = turns.pop(0) if len(source) > 1 else np.zeros(1)
        return torch.tensor(np.outer(yaws, (0, 1, 0, 0, 0, 0)), dtype=torch.float32)

    monkeypatch.setattr(novel_views, "_render_episode", watched)
    monkeypatch.setattr(model.pose_net, "forward", told)
    assert max(row["max_m"] for row in novel_views.measure(model, "reach", 1)) < 1e-3


def test_the_tools_measure_against_their_controls_and_animate(pretrained, tmp_path):
    Image.new("RGB", (40, 30), (0, 0, 255)).save(photo := tmp_path / "photo.png")
    rows = examine(pretrained, "reach", 1, 0, tmp_path / "views.gif", photo, lambda: None)
    assert [row["degrees"] for row in rows] == [15, 30, 45, 60]
    for row in rows:
        arc = 0.9 * np.cos(np.pi / 6) * np.exp(1j * np.radians(np.linspace(0, row["degrees"], 20)))
        assert row["constant_rmse_m"] == pytest.approx(arc.std(), abs=1e-3)
    assert rows[0]["copied_psnr"] > rows[-1]["copied_psnr"]
    with Image.open(tmp_path / "views.gif") as gif:
        assert gif.n_frames == 24
        assert gif.convert("RGB").getpixel((100, 100)) == pytest.approx((0, 0, 255), abs=8)
