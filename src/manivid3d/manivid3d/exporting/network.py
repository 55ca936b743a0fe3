"""A network to export, with what its inputs and outputs mean."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import nn

from manivid3d_core.arrays import Array


@dataclass(frozen=True)
class Port:
    """One float32 input or output."""

    name: str
    shape: tuple[int | str, ...]
    """A name stands for a first axis of any length."""
    meaning: str
    columns: Sequence[str] = ()
    """The name of each number along the last axis, if they have names."""
    spread: tuple[float, float] = (-1, 1)
    """The range in which an input's numbers usually lie."""

    def example(self, rng: np.random.Generator, rows: int) -> Array:
        shape = [rows if isinstance(side, str) else side for side in self.shape]
        return rng.uniform(*self.spread, shape).astype(np.float32)

    def described(self) -> dict[str, Any]:
        named = {"columns": list(self.columns)} if self.columns else {}
        return {"shape": list(self.shape), "dtype": "float32", "meaning": self.meaning} | named


@dataclass(frozen=True)
class Network:
    name: str
    graph: nn.Module
    """What is traced. It uses only operations that ONNX has."""
    original: Callable[..., Sequence[Any]]
    """The outputs for input tensors, as the agent computes them. The file is held to this."""
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    facts: dict[str, Any]
    """The constants that the meanings name."""
