"""A bundle: a folder of JSON and safetensors that holds all that deployment needs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from manivid3d_core import registry
from manivid3d_core.errors import InputError
from manivid3d_core.settings import Settings
from manivid3d_core.storage import Format
from manivid3d_core.weights import load_weights, weights_of
from manivid3d_description.model import Robot
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_policy.encoder import Actor
from manivid3d_policy.settings import AgentSettings

BUNDLE = Format("bundle", 1)
WEIGHTS = Format("actor", 1)
_MANIFEST, _ACTOR = "bundle.json", "actor.safetensors"
_SHIPPED = Path(__file__).parent / "bundles"


class Manifest(Settings):
    """The content of `bundle.json`."""

    agent: str
    """The entry point that runs this bundle."""
    task: str
    robot: str
    joints: list[str]
    settings: dict[str, Any]
    """The agent's own."""
    provenance: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        return cls.parse(BUNDLE.read_json(folder / _MANIFEST), str(folder / _MANIFEST))


def shipped_tasks() -> list[str]:
    return sorted(path.parent.name for path in _SHIPPED.glob(f"*/{_MANIFEST}"))


def locate(policy: str | Path) -> Path:
    """The folder of a task's shipped bundle, or of the bundle at that path."""
    if isinstance(policy, str) and policy in shipped_tasks():
        return _SHIPPED / policy
    folder = Path(policy).expanduser()
    if not (folder / _MANIFEST).is_file():
        raise InputError(
            f"{policy} is neither a folder with a {_MANIFEST}, which a finished training run "
            f"writes, nor a task with a shipped policy ({', '.join(shipped_tasks())})"
        )
    return folder


def locate_for(task: str, policy: str | Path | None = None) -> Path:
    """The folder `policy`, or else the task's shipped bundle, checked to be for that task."""
    folder = locate(Path(policy) if policy else task)
    if (trained := Manifest.read(folder).task) != task:
        raise InputError(f"the policy in {folder} was trained for {trained}, not {task}")
    return folder


def load_agent(policy: str | Path) -> Any:
    """The agent that a bundle describes."""
    folder = locate(policy)
    return registry.find("agent", Manifest.read(folder).agent).load(folder)


@dataclass(frozen=True)
class Bundle:
    """A point-cloud policy in memory."""

    task: str
    settings: AgentSettings
    viewnet: PoseEstimator
    actor: Actor
    provenance: dict[str, Any]

    @property
    def robot(self) -> Robot:
        return self.viewnet.robot

    def save(self, folder: Path) -> None:
        """The manifest is written last, so that a folder with one is complete."""
        self.viewnet.save(folder)
        WEIGHTS.write_tensors(folder / _ACTOR, weights_of(self.actor))
        manifest = Manifest(
            agent="point-cloud",
            task=self.task,
            robot=self.robot.name,
            joints=self.robot.joint_names,
            settings=self.settings.model_dump(),
            provenance=self.provenance,
        )
        BUNDLE.write_json(folder / _MANIFEST, manifest.model_dump())

    @classmethod
    def load(cls, folder: Path) -> "Bundle":
        manifest, viewnet = Manifest.read(folder), PoseEstimator.load(folder)
        if (manifest.robot, manifest.joints) != (viewnet.robot.name, viewnet.robot.joint_names):
            raise InputError(
                f"{folder} is for {manifest.robot} with joints {manifest.joints}, but its ViewNet "
                f"is for {viewnet.robot.name} with {viewnet.robot.joint_names}"
            )
        settings = AgentSettings.parse(manifest.settings, str(folder / _MANIFEST))
        actor = Actor(settings.network)
        load_weights(actor, WEIGHTS.read_tensors(folder / _ACTOR)[0], folder / _ACTOR)
        return cls(manifest.task, settings, viewnet, actor, manifest.provenance)
