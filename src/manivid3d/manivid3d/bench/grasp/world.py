"""The VGN benchmark's world in PyBullet, with the settings of Huang et al. (ICRA 2023).

The table's top is at z = 0, and the workspace is the square from the origin to `SIZE`.
"""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from manivid3d.bench.harness import peer
from manivid3d_core.arrays import Array
from manivid3d_core.transforms import compose, invert, quaternion_xyzw
from manivid3d_sim.sensors.views import View

SIZE = 0.3
LENS = np.array([[540.0, 0, 320], [0, 540, 240], [0, 0, 1]])
OPENING = 0.08

_OBJECTS, _ATTEMPTS = 5, 12
_TIMESTEP, _ITERATIONS = 1 / 80, 100
_MASS = 0.5  # kilograms of every object
_TIPS = 0.0722  # metres from the hand's centre of mass, by which PyBullet places it, to the tips
_BACK, _RETREAT = 0.05, 0.1  # metres
_STEP = 0.002  # metres that the hand's goal moves in a time step
_SIDEWAYS = 0.5  # the cosine of the tilt beyond which the hand retreats upwards, and not backwards
_NEAR, _FAR = 0.1, 2.0  # metres between which the camera sees
_NOISE = 0.0008  # metres
_AIM = SIZE / 2, SIZE / 2, 0.2


class World:
    """`folder` is the benchmark's unpacked archive."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._bullet = folder, peer("pybullet", "pybullet")
        self._p = peer("pybullet_utils.bullet_client", "pybullet").BulletClient(self._bullet.DIRECT)
        self.objects: list[int] = []

    def reset(self, scene: str, rng: np.random.Generator) -> None:
        """`scene` is `packed` or `pile`."""
        self._p.resetSimulation()
        self._p.setPhysicsEngineParameter(fixedTimeStep=_TIMESTEP, numSolverIterations=_ITERATIONS)
        self._p.setGravity(0, 0, -9.81)
        self._load("setup/plane.urdf", (SIZE / 2, SIZE / 2, 0), scale=0.6)
        self.objects, files = [], sorted((self._folder / scene / "test").glob("*.urdf"))
        (self._pack if scene == "packed" else self._pile)(files, rng)

    def look(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """A (480, 640) depth image from a random place, and its `base_from_camera`."""
        turn = View(rng.uniform(0, np.pi), np.radians(rng.uniform(30, 45))).rotation
        pose = compose(turn, _AIM - rng.uniform(0.6, 0.75) * turn[:, 2])
        view = np.diag([1.0, -1, -1, 1]) @ invert(pose)
        fov = np.degrees(2 * np.arctan(LENS[1, 2] / LENS[1, 1]))
        lens = self._p.computeProjectionMatrixFOV(fov, LENS[0, 2] / LENS[1, 2], _NEAR, _FAR)
        flags = self._bullet.ER_NO_SEGMENTATION_MASK
        image = self._p.getCameraImage(640, 480, view.T.ravel().tolist(), lens, flags=flags)[3]
        buffer = np.reshape(image, (480, 640)).astype(np.float64)
        depth = _FAR * _NEAR / (_FAR - (_FAR - _NEAR) * buffer) + rng.normal(
            0, _NOISE, buffer.shape
        )
        # PyBullet's renderer puts the optical axis one row above the middle.
        return np.roll(depth * (buffer < 1), 1, axis=0).astype(np.float32), pose

    def grasp(self, pose: Array, opening: float) -> str:
        """Try a (4, 4) grasp, and take away what it lifts. Why it failed; empty if it did not."""
        p, ahead, turn = self._p, pose[:3, 2], quaternion_xyzw(pose)
        at = pose[:3, 3] - _TIPS * ahead
        hand = self._load("panda/hand.urdf", (0, 0, 1))
        p.resetBasePositionAndOrientation(hand, at - _BACK * ahead, turn)
        fixed, zero = self._bullet.JOINT_FIXED, (0, 0, 0)
        held = p.createConstraint(
            hand, -1, -1, -1, fixed, zero, zero, at - _BACK * ahead, (0, 0, 0, 1), turn
        )
        gear = p.createConstraint(hand, 0, hand, 1, self._bullet.JOINT_GEAR, (1, 0, 0), zero, zero)
        p.changeConstraint(gear, gearRatio=-1, erp=0.1, maxForce=30)
        for finger in (0, 1):
            p.changeDynamics(hand, finger, lateralFriction=0.75, spinningFriction=0.05)
            p.resetJointState(hand, finger, opening / 2)
        self._open(hand, opening)
        # Contacts are only known after a step, so the bodies are asked for their distances.
        bodies = (p.getBodyUniqueId(index) for index in range(p.getNumBodies()))
        fault = "it touched something before it set off"
        if not any(p.getClosestPoints(hand, body, 0) for body in bodies if body != hand):
            self._move(hand, held, at, turn)
            self._open(hand, 0.0)
            self._step(round(0.5 / _TIMESTEP))
            away = -ahead if ahead[2] < -_SIDEWAYS else np.array([0, 0, 1])
            self._move(hand, held, at + _RETREAT * away, turn)
            touched = [point[2] for point in p.getContactPoints(hand) if point[2] in self.objects]
            width = sum(p.getJointState(hand, finger)[0] for finger in (0, 1))
            fault = "" if touched and width > 0.1 * OPENING else "it held nothing"
            if not fault:
                self._remove(touched[0])
        p.removeBody(hand)
        self._tidy()
        return fault

    def _pile(self, files: list[Path], rng: np.random.Generator) -> None:
        box = self._load("setup/box.urdf", (0.02, 0.02, 0), scale=1.3)
        for _ in range(_OBJECTS):
            turn, at = (
                Rotation.from_quat(rng.normal(size=4)),
                rng.uniform(SIZE / 3, 2 * SIZE / 3, 2),
            )
            self._add(files[rng.integers(len(files))], (*at, 0.2), turn, rng.uniform(0.8, 1.0))
            self._rest(1.0)
        self._p.removeBody(box)
        self._tidy()

    def _pack(self, files: list[Path], rng: np.random.Generator) -> None:
        for _ in range(_ATTEMPTS):
            if len(self.objects) == _OBJECTS:
                return
            turn, at = (
                Rotation.from_euler("z", rng.uniform(0, 2 * np.pi)),
                rng.uniform(0.08, 0.22, 2),
            )
            body = self._add(files[rng.integers(len(files))], (*at, 1), turn, rng.uniform(0.7, 0.8))
            low, high = self._p.getAABB(body)
            middle = *at, (high[2] - low[2]) / 2 + 0.002
            self._p.resetBasePositionAndOrientation(body, middle, turn.as_quat())
            state = self._p.saveState()
            self._step(1)
            if self._p.getContactPoints(body):
                self._p.restoreState(state)
                self._remove(body)
            else:
                self._tidy()
            self._p.removeState(state)

    def _load(self, name: str | Path, at: Any, turn: Any = (0, 0, 0, 1), scale: float = 1.0) -> int:
        return int(self._p.loadURDF(str(self._folder / name), at, turn, globalScaling=scale))

    def _add(self, file: Path, at: Any, turn: Rotation, scale: float) -> int:
        self.objects.append(body := self._load(file, at, turn.as_quat(), scale))
        self._p.changeDynamics(body, -1, mass=_MASS, lateralFriction=1.0)
        return body

    def _remove(self, body: int) -> None:
        self.objects.remove(body)
        self._p.removeBody(body)

    def _open(self, hand: int, width: float) -> None:
        for finger in (0, 1):
            mode = self._bullet.POSITION_CONTROL
            self._p.setJointMotorControl2(hand, finger, mode, width / 2, force=20)

    def _move(self, hand: int, held: int, to: Array, turn: Array) -> None:
        start = np.array(self._p.getBasePositionAndOrientation(hand)[0])
        for at in np.linspace(start, to, int(np.linalg.norm(to - start) / _STEP) + 1)[1:]:
            self._p.changeConstraint(held, at, turn, maxForce=300)
            self._step(1)

    def _step(self, steps: int) -> None:
        for _ in range(steps):
            self._p.stepSimulation()

    def _rest(self, seconds: float) -> None:
        for _ in range(int(np.ceil(seconds / _TIMESTEP / 60))):
            self._step(60)
            if all(np.linalg.norm(self._p.getBaseVelocity(body)) < 0.01 for body in self.objects):
                return

    def _tidy(self) -> None:
        """Wait for rest. What leaves the workspace is taken away, and is not cleared."""
        while True:
            self._rest(2.0)
            places = {body: self._p.getBasePositionAndOrientation(body)[0] for body in self.objects}
            gone = [
                body
                for body, (x, y, z) in places.items()
                if min(x, y, z + 0.05) < 0 or max(x, y) > SIZE
            ]
            if not gone:
                return
            for body in gone:
                self._remove(body)
