"""A bundle: a folder of JSON and safetensors that holds all that deployment needs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self, TypeAlias

from torch import nn

from manivid3d_core import registry
from manivid3d_core.bundles import Manifest, locate
from manivid3d_core.storage import Format
from manivid3d_core.weights import load_weights, weights_of
from manivid3d_description.model import Robot
from manivid3d_description.stored import ROBOT_FILE, store_robot
from manivid3d_perception.viewnet.estimator import PoseEstimator
from manivid3d_policy.networks.encoder import Actor, Senses
from manivid3d_policy.networks.paper_networks import PublishedActor
from manivid3d_policy.observation import CloudObserver, Observer
from manivid3d_policy.settings import AgentSettings

WEIGHTS = Format("actor")
ACTOR_FILE = "actor.safetensors"


def load_agent(policy: str | Path) -> Any:
    """The agent that a bundle describes."""
    folder = locate(policy)
    return registry.find("agent", Manifest.read(folder).agent).load(folder)


def senses_of(settings: AgentSettings) -> Senses:
    align = settings.align
    placed = "tool" if align.show == "objects" else "middle"
    return Senses(settings.proprioception, "unknown" if align.pose == "camera" else placed)


@dataclass(frozen=True)
class Bundle:
    """A point-cloud policy in memory. Another kind of agent brings a subclass."""

    agent: ClassVar[str] = "point-cloud"
    """Its entry point."""
    Settings: ClassVar[type[AgentSettings]] = AgentSettings

    task: str
    settings: AgentSettings
    viewnet: PoseEstimator
    actor: Actor
    provenance: dict[str, Any]

    @property
    def robot(self) -> Robot:
        return self.viewnet.robot

    @classmethod
    def new_actor(cls, settings: Any, arms: int) -> Any:
        kind = PublishedActor if settings.network.published else Actor
        actions = settings.control.action_size(arms)
        return kind(settings.network, arms, settings.align.slots, senses_of(settings), actions)

    @classmethod
    def new_observer(cls, settings: Any, robot: Robot, cameras: int = 1) -> Observer:
        if settings.align.show == "objects":
            return Observer(robot, settings.align, cameras, settings.trained_in)
        return CloudObserver(robot, settings.align, cameras, settings.frames)

    def save(self, folder: Path) -> None:
        self.viewnet.save(folder)
        save_policy(self, folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest = Manifest.read(folder, cls.agent)
        viewnet = PoseEstimator.load(folder)
        settings = cls.Settings.parse(manifest.settings, str(folder))
        settings.check()
        actor = cls.new_actor(settings, len(viewnet.robot.arms))
        load_weights(actor, WEIGHTS.read_tensors(folder / ACTOR_FILE)[0], folder / ACTOR_FILE)
        return cls(manifest.task, settings, viewnet, actor, manifest.provenance)


@dataclass(frozen=True)
class ColourBundle(ABC):
    """A policy for colour images, in memory. The baselines supply its networks and its agent."""

    agent: ClassVar[str]

    task: str
    settings: Any
    """`ActingSettings` with an `image`, by which a manifest is known to be of this kind."""
    robot: Robot
    actor: nn.Module
    provenance: dict[str, Any]

    @property
    def views(self) -> str:
        """The family that it was trained on, outside which it is not expected to work."""
        return str(self.provenance.get("settings", {}).get("views", "reference"))

    @abstractmethod
    def new_agent(self) -> Any:
        """A fresh `manivid3d.Agent`, which also has `perceive` and `decide`."""


AnyBundle: TypeAlias = Bundle | ColourBundle


def save_policy(bundle: AnyBundle, folder: Path) -> None:
    """Write the robot and the actor. The manifest comes last, so a folder with one is complete."""
    store_robot(bundle.robot, folder / ROBOT_FILE)
    WEIGHTS.write_tensors(folder / ACTOR_FILE, weights_of(bundle.actor))
    manifest = Manifest(
        agent=bundle.agent,
        task=bundle.task,
        robot=bundle.robot.name,
        joints=bundle.robot.joint_names,
        settings=bundle.settings.model_dump(),
        provenance=bundle.provenance,
    )
    manifest.write(folder)
