"""LeRobot's own side of `lerobot_round_trip.py`. It runs in LeRobot's environment, not in ours.

    python lerobot_peer.py load DATASET DEMONSTRATIONS EDITED
    python lerobot_peer.py describe DATASET
    python lerobot_peer.py record DATASET OUT
    python lerobot_peer.py normalise CALIBRATION
    python lerobot_peer.py sample src/manivid3d/test/lerobot_sample

The last writes the small data set that our tests read. Each prints its result as a line of JSON.
"""

import json
import os
import sys
from pathlib import Path

os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}

import lerobot
import numpy as np
import torch
from lerobot.datasets.dataset_tools import delete_episodes
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.motors import Motor, MotorCalibration, MotorNormMode, SerialMotorsBus
from lerobot.utils.feature_utils import dataset_to_policy_features, hw_to_dataset_features
from safetensors.numpy import load_file

DEPTH = "observation.images.depth"
OPEN = 0.036  # metres: the AIRBOT's finger when its gripper is open
HOME = (0, -67.609, 67.609, 90, -90, -90)  # degrees: the AIRBOT's arm


def opened(root: Path, **options: object) -> LeRobotDataset:
    return LeRobotDataset("local/ours", root, video_backend="pyav", **options)


def created(root: Path, fps: int, joints: list[str], cameras: dict, more: dict) -> LeRobotDataset:
    """With the features and the encoders that `lerobot-record` would choose."""
    motors = dict.fromkeys(joints, float)
    features = hw_to_dataset_features(motors, "action")
    features |= hw_to_dataset_features(motors | cameras, "observation") | more
    return LeRobotDataset.create("local/theirs", fps, features, root, encoder_threads=1)


def load(root: Path, demonstrations: Path, edited: Path) -> dict:
    """Compares every frame that LeRobot gives with our own files, and edits a copy."""
    ours, gaps = opened(root), {"depth_mm": 0.0, "joints": 0.0, "intrinsics": 0.0}
    frames, states, depths = iter(ours), [], []
    for file in sorted(demonstrations.glob("episode-*.safetensors")):
        shown = load_file(file)
        for depth, joints in zip(shown["depth"][:, 0], shown["joints"], strict=True):
            frame, lens = next(frames), shown["intrinsics"].ravel()[[0, 4, 2, 5]]
            width, height = frame["camera.size"].int().tolist()
            pairs = {
                "depth_mm": (frame[DEPTH][0, :height, :width], depth),
                "joints": (frame["observation.state"], joints),
                "intrinsics": (frame["camera.intrinsics"], lens),
            }
            for name, (theirs, own) in pairs.items():
                gaps[name] = max(gaps[name], float(np.abs(theirs.numpy() - own).max()))
            states.append(joints)
            depths.append(float(frame[DEPTH].double().mean()))
    stats = ours.meta.stats
    gaps["mean_depth_mm"] = float(abs(stats[DEPTH]["mean"].item() - np.mean(depths)))
    gaps["joints_std"] = float(np.abs(stats["observation.state"]["std"] - np.std(states, 0)).max())
    chunks = opened(root, delta_timestamps={"action": [i / ours.fps for i in range(4)]})
    batch = next(iter(torch.utils.data.DataLoader(chunks, batch_size=8)))
    delete_episodes(ours, [0], edited, "local/edited")
    return {
        "episodes": ours.num_episodes,
        "frames": len(ours),
        "frames_compared": len(states),
        "task": ours[0]["task"],
        "largest_difference": gaps,
        "policy_features": list(dataset_to_policy_features(ours.features)),
        "batch": {key: list(batch[key].shape) for key in ("action", *ours.meta.camera_keys)},
    }


def describe(root: Path) -> dict:
    """Reads every frame, and gives the last one's mean of each camera."""
    ours = opened(root)
    *_, last = ours
    means = {key: last[key].mean((1, 2)).tolist() for key in ours.meta.camera_keys}
    return {"episodes": ours.num_episodes, "frames": len(ours), "last_means": means}


def record(root: Path, out: Path) -> dict:
    """Records the AIRBOT's frames anew, as a follower would: degrees, 0 to 100, depth video."""
    ours = opened(root)
    scale = np.float32([*[180 / np.pi] * 6, 100 / OPEN])
    joints, shape = ours.features["action"]["names"], ours.features[DEPTH]["shape"]
    theirs = created(out, ours.fps, joints, {"front_depth": tuple(shape)}, {})
    for frame in ours:
        if frame["frame_index"] == 0 and frame["index"] > 0:
            theirs.save_episode()
        moves = {key: frame[key].numpy() * scale for key in ("observation.state", "action")}
        depth = frame[DEPTH][0, ..., None].numpy().astype(np.uint16)
        theirs.add_frame(moves | {"observation.images.front_depth": depth, "task": "Lift it"})
    theirs.save_episode()
    theirs.finalize()
    return {
        "episodes": theirs.num_episodes,
        "depth": theirs.features["observation.images.front_depth"],
    }


def normalise(calibration: Path) -> dict:
    """What LeRobot makes of some servo steps within each range, in both of its units."""
    servos = {
        name: MotorCalibration(**one) for name, one in json.loads(calibration.read_text()).items()
    }
    ends = np.array([(servo.range_min, servo.range_max) for servo in servos.values()])
    steps = np.linspace(*ends.T, 9).astype(int).tolist()
    found = {"steps": steps}
    modes = {"degrees": MotorNormMode.DEGREES, "normalised": MotorNormMode.RANGE_M100_100}
    for units, mode in modes.items():
        motors = {
            name: Motor(one.id, "sts3215", MotorNormMode.RANGE_0_100 if name == "gripper" else mode)
            for name, one in servos.items()
        }
        bus, ids = SerialMotorsBus("", motors, servos), [one.id for one in servos.values()]
        found[units] = [
            [*bus._normalize(dict(zip(ids, row, strict=True))).values()] for row in steps
        ]
    return found


def sample(out: Path) -> dict:
    """An AIRBOT that turns its base as it shuts its gripper, before a wall that tells the time."""
    joints = [f"{name}.pos" for name in (*(f"joint{i}" for i in range(1, 7)), "gripper")]
    shape, marked = (32, 48, 1), {"names": ["height", "width", "channels"]}
    more = {
        "observation.images.side_depth": {"dtype": "image", "shape": shape, **marked}
        | {"info": {"is_depth_map": True}},
        "observation.depth": {"dtype": "uint16", "shape": shape[:2], "names": None},
    }
    theirs = created(out, 30, joints, {"front_depth": shape}, more)

    def posture(frame: int) -> np.ndarray:
        return np.float32([HOME[0] + 0.3 * frame, *HOME[1:], max(100 - 4 * frame, 0)])

    for episode in range(2):
        for frame in range(19):
            wall = np.tile(500 + 300 * episode + 10 * frame + np.arange(48), (32, 1))
            wall[:2, :2] = 0
            depths = {
                "observation.images.front_depth": wall[..., None].astype(np.uint16),
                "observation.images.side_depth": np.float32(wall[..., None] / 1000),
                "observation.depth": wall.astype(np.uint16),
            }
            moves = {"observation.state": posture(frame), "action": posture(frame + 3)}
            theirs.add_frame(depths | moves | {"task": "Turn"})
        theirs.save_episode()
    theirs.finalize()
    return {"episodes": theirs.num_episodes}


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (load, describe, record, normalise, sample)}
    result = jobs[sys.argv[1]](*map(Path, sys.argv[2:]))
    print(json.dumps({"lerobot": lerobot.__version__} | result))
