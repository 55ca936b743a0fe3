"""A bundle: a folder of JSON and safetensors that holds all that deployment needs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from manivid3d_core import registry
from manivid3d_core.bundles import Manifest, locate
from manivid3d_core.errors import InputError
from manivid3d_core.storage import Format
from manivid3d_core.weights import load_weights, weights_of
from manivid3d_description.model import Robot
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_policy.encoder import Actor
from manivid3d_policy.settings import AgentSettings

WEIGHTS = Format("actor", 1)
_AGENT, _ACTOR = "point-cloud", "actor.safetensors"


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
            agent=_AGENT,
            task=self.task,
            robot=self.robot.name,
            joints=self.robot.joint_names,
            settings=self.settings.model_dump(),
            provenance=self.provenance,
        )
        manifest.write(folder)

    @classmethod
    def load(cls, folder: Path) -> "Bundle":
        manifest = Manifest.read(folder)
        if manifest.agent != _AGENT:
            raise InputError(f"{folder} holds a {manifest.agent} agent, not a {_AGENT} one")
        viewnet = PoseEstimator.load(folder)
        if (manifest.robot, manifest.joints) != (viewnet.robot.name, viewnet.robot.joint_names):
            raise InputError(
                f"{folder} is for {manifest.robot} with joints {manifest.joints}, but its ViewNet "
                f"is for {viewnet.robot.name} with {viewnet.robot.joint_names}"
            )
        settings = AgentSettings.parse(manifest.settings, str(folder))
        actor = Actor(settings.network, len(viewnet.robot.arms), settings.align.slots)
        load_weights(actor, WEIGHTS.read_tensors(folder / _ACTOR)[0], folder / _ACTOR)
        return cls(manifest.task, settings, viewnet, actor, manifest.provenance)
