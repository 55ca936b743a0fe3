"""Off-policy actor-critic on images: what SAC and DrQ-v2 share, and the loop that runs them."""

import copy
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from manivid3d_baselines.images.actor import ImageActor, neck
from manivid3d_baselines.images.agent import ImageBundle
from manivid3d_baselines.images.augment import augmented
from manivid3d_baselines.images.collector import ImageCollector, ImageReplay, Sight
from manivid3d_baselines.images.encoders import Encoder
from manivid3d_baselines.images.settings import ImageAgentSettings, ImageTrainSettings
from manivid3d_core.arrays import Array
from manivid3d_core.bundles import is_bundle
from manivid3d_core.compute import cores
from manivid3d_policy.bundle import save_policy
from manivid3d_policy.learning.base import BaseLearner
from manivid3d_policy.learning.replay_buffer import Transitions
from manivid3d_policy.networks.critic import TwinCritic
from manivid3d_sim.task import Task
from manivid3d_sim.training.recipe import fitted_to
from manivid3d_sim.training.run import Cancelled, OnProgress, Progress, Run, stored_step

_LOG_EVERY = 8


class Critics(nn.Module):
    """On the actor's features and body or, if `privileged`, on the simulator's state."""

    def __init__(self, settings: ImageTrainSettings, actor: ImageActor, state_size: int) -> None:
        super().__init__()
        self.neck = None if settings.privileged else neck(actor.features, settings.neck)
        self._felt = actor.body_size
        read = state_size if settings.privileged else settings.neck + actor.body_size
        self.values = TwinCritic(read + actor.actions, settings.hidden)

    def forward(self, features: Tensor, body: Tensor, state: Tensor, action: Tensor) -> Tensor:
        """(2, B)."""
        seen = [state, body] if self.neck is None else [self.neck(features), body[:, : self._felt]]
        values: Tensor = self.values(torch.cat(seen, -1), action)
        return values


class ImageLearner(BaseLearner):
    """The critics' loss trains the encoder; if they are privileged, the actor's does.

    As in DrQ-v2, the encoder has no slow copy. Batch norms learn only from the passes that train.
    """

    Settings: ClassVar[type[ImageTrainSettings]]

    def __init__(self, settings: Any, arms: int, state_size: int) -> None:
        super().__init__(settings)
        self.actor = ImageActor(settings, arms)
        self.critic = Critics(settings, self.actor, state_size)
        self.target = copy.deepcopy(self.critic).requires_grad_(False)
        self.strength = 1.0
        """Of the colours' augmentation."""
        self._replay = ImageReplay(settings.replay_size, settings.image.frames, np.uint8)
        self.stores["replay"] = self._replay

    @classmethod
    def run(
        cls,
        task: Task,
        out: Path,
        settings: ImageTrainSettings,
        resume: bool,
        on_progress: OnProgress,
        cancelled: Cancelled,
    ) -> Progress:
        """As `train`, which calls it."""
        sized, robot = fitted_to(task, settings), task.robot_model
        torch.set_num_threads(settings.threads or cores())
        example = ImageCollector(task, sized.updated({"worlds": 1}))
        example.start(1.0)
        size = example.moment.state.shape[1] + example.moment.body.shape[1]
        learner = cls(sized, len(robot.arms), size)
        learner.prepare()
        fresh = not (resume and stored_step(out))
        if fresh:  # before the folder is made, since it may refuse
            learner.initialise()
        with Run(out, task.name, settings, resume, on_progress, cancelled) as run:
            if not fresh:
                learner.restore(run.arrays, run.path)
            collector = ImageCollector(task, sized, run.episodes)
            collector.start(learner.curriculum(collector.episodes))
            run.metrics |= collector.metrics()
            for step in run.steps(learner.state, settings.worlds, _LOG_EVERY):
                learner.strength = learner.curriculum(collector.episodes)
                collector.widen(learner.strength)
                collector.step(learner.act(collector.moment, step))
                run.episodes = collector.episodes
                run.metrics |= collector.metrics() | learner.learn(step)
            if run.must_export(is_bundle(out)):
                learner.export(out, made := run.provenance())
                deployed = sized.for_agent(ImageAgentSettings)
                save_policy(ImageBundle(task.name, deployed, robot, learner.actor, made), out)
            return run.log()

    @abstractmethod
    def choose(
        self, mean: Tensor, log_std: Tensor, step: int, exploring: bool
    ) -> tuple[Tensor, Any]:
        """An action, and what is added to its value."""

    def prepare(self) -> None:
        """Move to the device and make the optimisers, once a subclass has added its networks."""
        self.to(self.device)
        settings, actor = self.settings, self.actor
        encoder = {"params": list(actor.encoder.parameters()), "share": settings.encoder_share}
        groups: dict[str, list[dict[str, Any]]] = {
            "critic": [{"params": list(self.critic.parameters())}],
            "actor": [{"params": [*actor.neck.parameters(), *actor.trunk.parameters()]}],
        }
        seeing = groups["actor" if settings.privileged else "critic"]
        seeing += [{"params": self.reading()}] + [encoder] * (not settings.frozen)
        self.optimisers |= {name: torch.optim.Adam(groups[name], fused=True) for name in groups}

    def reading(self) -> list[nn.Parameter]:
        """What learns together with the encoder."""
        return list(self.actor.readout.parameters())

    def initialise(self) -> None:
        """Give a new run its pretrained weights."""
        if self.settings.weights:
            self.encoder.start_from(Path(self.settings.weights))

    def export(self, folder: Path, provenance: Mapping[str, Any]) -> None:
        """Write what the bundle holds beside its actor."""

    def curriculum(self, episodes: int) -> float:
        """The share of the scenes' variety, and of the colours' augmentation."""
        return 1.0

    def both_views(self, step: int) -> bool:
        """Whether updates take the second camera's images too."""
        return False

    def view_loss(self, maps: list[Tensor], features: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """With `both_views`: the weighted loss between the rows' two halves, and its terms."""
        raise NotImplementedError

    @property
    def encoder(self) -> Encoder:
        return self.actor.encoder

    def act(self, sight: Sight, step: int) -> Array:
        settings = self.settings
        self.begin_step(step, settings.learning_rate, settings.anneal)
        if step < settings.warmup_steps:
            action = self.rng.uniform(-1, 1, (len(sight.body), self.actor.actions))
        else:
            with torch.no_grad():
                features = self._read(self.pixels(sight.images[:, 0]))[1]
                policy = self.actor.distribution(features, self.tensor(sight.body))
                action = self.choose(*policy, step, exploring=True)[0].cpu().numpy()
        self._replay.add(sight, action)
        return action

    def learn(self, step: int) -> dict[str, float]:
        settings, losses = self.settings, {}
        if step >= settings.warmup_steps and self._replay.ready:
            for _ in range(self.due(step, settings.steps_per_update)):
                losses = self.update(self.sample(settings.batch_size), step)
        return {name: loss.item() for name, loss in losses.items()}

    def sample(self, count: int) -> Transitions[Sight]:
        worlds = self.rng.integers(self.settings.worlds, size=count)
        return self._replay.sample(worlds, self.settings.n_step, self.settings.discount, self.rng)

    def update(self, batch: Transitions[Sight], step: int) -> dict[str, Tensor]:
        """One gradient step of the critics, and one of the actor."""
        settings, start, count = self.settings, batch.start, len(batch.action)
        shares = (
            [1 - settings.random_share, settings.random_share] if self.both_views(step) else [1]
        )
        rows = np.tile(np.arange(count), len(shares))
        weights = self.tensor(np.repeat(shares, count) / count)
        wanted = self._wanted(batch, step)[rows]
        images = np.concatenate([start.images[:, camera] for camera in range(len(shares))])
        maps, features = self._read(self._shown(images), trains=not settings.frozen)
        extra, terms = self.view_loss(maps, features) if len(shares) > 1 else (0.0, {})
        known = self.tensor(start.body[rows]), self.tensor(start.state[rows])

        values = self.critic(features, *known, self.tensor(batch.action[rows]))
        error = (values - wanted).square().mean(0) @ weights
        self.descend("critic", error if settings.privileged else error + extra)

        features = features if settings.privileged else features.detach()
        policy = self.actor.distribution(features, known[0])
        action, bonus = self.choose(*policy, step, exploring=False)
        value = (self.critic(features, *known, action).amin(0) + bonus) @ weights
        self.descend("actor", extra - value if settings.privileged else -value)
        self.soft_update(self.target, self.critic)
        return {"loss/critic": error, "value": value, **terms}

    def pixels(self, images: Array) -> Tensor:
        return torch.from_numpy(images).to(self.device) / 255

    def precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, self.settings.bfloat16)

    @torch.no_grad()
    def _wanted(self, batch: Transitions[Sight], step: int) -> Tensor:
        """(B,) n-step returns."""
        end, body = batch.end, self.tensor(batch.end.body)
        features = self._read(self._shown(end.images[:, 0]))[1]
        action, bonus = self.choose(*self.actor.distribution(features, body), step, exploring=False)
        value: Tensor = self.target(features, body, self.tensor(end.state), action).amin(0) + bonus
        return self.tensor(batch.reward) + self.tensor(batch.discount) * value

    def _shown(self, images: Array) -> Tensor:
        return augmented(self.pixels(images), self.settings.augment, self.rng, self.strength)

    def _read(self, images: Tensor, trains: bool = False) -> tuple[list[Tensor], Tensor]:
        with self.precision(), torch.set_grad_enabled(trains):
            maps = self.encoder.train(trains)(images)
        return maps, self.actor.readout(maps[-1].float())
