"""Settings that mean the same to several learners, each of which gives its own default."""

from typing import Annotated

from pydantic import Field

WarmupSteps = Annotated[int, Field(ge=0, description="Random steps before learning starts.")]
UpdatePeriod = Annotated[float, Field(gt=0.01, description="Environment steps for each update.")]
BatchSize = Annotated[int, Field(ge=2, le=65_536, description="Transitions in an update.")]
LearningRate = Annotated[float, Field(gt=0, le=1, description="Adam's learning rate, at first.")]
Anneal = Annotated[bool, Field(description="Let that rate fall to a tenth over the second half.")]
Discount = Annotated[float, Field(gt=0, lt=1, description="The discount γ, for each step.")]
NStep = Annotated[int, Field(ge=1, le=20, description="Rewards in an n-step return.")]
TargetRate = Annotated[float, Field(gt=0, le=1, description="The target critics' Polyak rate.")]
ReplaySize = Annotated[int, Field(ge=2, le=5_000_000, description="Steps in the replay buffer.")]
Wander = Annotated[
    float,
    Field(
        ge=0,
        le=1,
        description="The chance that an action's number keeps a random value for six steps.",
    ),
]
