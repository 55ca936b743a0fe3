"""DP3's networks, and the diffusion between them and actions."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from manivid3d_baselines.dp3.settings import DiffusionSettings
from manivid3d_baselines.dp3.unet import UNet
from manivid3d_core.errors import MissingDependencyError

_CONSTANT = 1e-4  # a number whose range is below this is centred, and not scaled


class MinMax(nn.Module):
    """Maps each number's range in the demonstrations to ±1."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.middle: Tensor
        self.radius: Tensor
        self.register_buffer("middle", torch.zeros(size))
        self.register_buffer("radius", torch.ones(size))

    def fit(self, values: Tensor) -> None:
        low, high = values.flatten(0, -2).aminmax(dim=0)
        self.middle.copy_((low + high) / 2)
        self.radius.copy_(torch.where(high - low < _CONSTANT, 1, (high - low) / 2))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.middle) / self.radius

    def undo(self, values: Tensor) -> Tensor:
        return values * self.radius + self.middle


class PointEncoder(nn.Module):
    """Per-point layers, the maximum over the cloud, and a projection."""

    def __init__(self, widths: Sequence[int], features: int) -> None:
        super().__init__()
        self.channels, self.layers = widths[-1], nn.Sequential()
        for inputs, outputs in itertools.pairwise([3, *widths]):
            self.layers += nn.Sequential(
                nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.ReLU(inplace=True)
            )
        self.project = nn.Sequential(nn.Linear(widths[-1], features), nn.LayerNorm(features))

    def forward(self, points: Tensor) -> Tensor:
        """(B, features), of (B, N, 3)."""
        if torch.is_grad_enabled() and points.shape[1] > 2 * self.channels:
            # Only a channel's winning point has any gradient, so the backward pass needs no other.
            with torch.no_grad():
                winners = self.layers(points).max(1).indices
            points = points.gather(1, winners[..., None].expand(-1, -1, 3))
            pooled = self.layers(points).diagonal(dim1=1, dim2=2)
        else:
            pooled = self.layers(points).amax(1)
        return self.project(pooled)  # type: ignore[no-any-return]


class Dp3Actor(nn.Module):
    """Observations are (B, observations, N, 3) points and (B, observations, body), oldest first."""

    def __init__(self, settings: DiffusionSettings, state: int, actions: int) -> None:
        """It reads the first `state` numbers of the body, which may be none."""
        super().__init__()
        self.settings, self.state, features = settings, state, settings.features
        self.scheduler = _scheduler(settings)
        self.points, self.tools, self.actions = MinMax(3), MinMax(state), MinMax(actions)
        self.sight = PointEncoder(settings.point_widths, features)
        self.proprioception = (
            nn.Sequential(nn.Linear(state, features), nn.ReLU(), nn.Linear(features, features))
            if state
            else nn.Identity()
        )
        condition = settings.observations * features * (1 + bool(state))
        self.unet = UNet(actions, condition, settings.widths, settings.kernel, settings.embedding)

    def fit(self, points: Tensor, body: Tensor, actions: Tensor) -> None:
        """Take the ranges of all the demonstrations' frames."""
        self.points.fit(points)
        self.tools.fit(body[:, : self.state])
        self.actions.fit(actions)

    def condition(self, points: Tensor, body: Tensor) -> Tensor:
        seen = self.sight(self.points(points.flatten(0, 1))).unflatten(0, points.shape[:2])
        state = self.proprioception(self.tools(body[..., : self.state]))
        return torch.cat([seen, state], -1).flatten(1)

    def loss(self, points: Tensor, body: Tensor, actions: Tensor, rng: torch.Generator) -> Tensor:
        """The loss of recovering (B, horizon, actions) from noise of a random level."""
        clean = self.actions(actions)
        noise = torch.randn(clean.shape, generator=rng).to(clean.device)
        level = torch.randint(self.settings.levels, (len(clean),), generator=rng).to(clean.device)
        noisy = self.scheduler.add_noise(clean, noise, level)
        return functional.mse_loss(self.unet(noisy, level, self.condition(points, body)), clean)

    def forward(self, points: Tensor, body: Tensor, rng: torch.Generator) -> Tensor:
        """A sample of (B, horizon, actions)."""
        condition = self.condition(points, body)
        shape = len(points), self.settings.horizon, len(self.actions.middle)
        sample = torch.randn(shape, generator=rng).to(points.device)
        for level in self.scheduler.timesteps:
            clean = self.unet(sample, level.to(points.device).expand(len(points)), condition)
            sample = self.scheduler.step(clean, level, sample).prev_sample
        return self.actions.undo(sample)


def _scheduler(settings: DiffusionSettings) -> Any:
    try:  # late, since it takes seconds
        from diffusers.schedulers.scheduling_ddim import DDIMScheduler
    except ImportError as error:
        raise MissingDependencyError(
            f"DP3 needs the baselines extra, manivid3d[baselines]: {error}"
        ) from None
    scheduler: Any = DDIMScheduler(
        settings.levels, beta_schedule="squaredcos_cap_v2", prediction_type="sample"
    )
    scheduler.set_timesteps(settings.passes)
    return scheduler
