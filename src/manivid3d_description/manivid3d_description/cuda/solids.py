"""A batch of `Solids` on the card."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from manivid3d_core.cuda import check_tensor, upload
from manivid3d_description.solids import Solids


@dataclass(frozen=True)
class CudaSolids:
    """The same S shapes in each of B worlds. The fields are those of `Solids`."""

    kinds: Tensor
    """(S,) int32."""
    world_from_solid: Tensor
    """(B, S, 4, 4) float32."""
    half_sizes: Tensor
    """(B, S, 3) float32, metres."""
    triangles: tuple[Tensor, Tensor] | None = None
    """The blocks and starts of `Triangles`, if there are meshes."""

    def __post_init__(self) -> None:
        check_tensor("the kinds", self.kinds, (None,), torch.int32)
        check_tensor("the solids' poses", self.world_from_solid, (None, len(self.kinds), 4, 4))
        check_tensor("the half sizes", self.half_sizes, (self.worlds, len(self.kinds), 3))

    @property
    def worlds(self) -> int:
        return len(self.world_from_solid)

    @classmethod
    def upload(cls, solids: Solids, device: torch.device) -> "CudaSolids":
        blocks, starts = solids.triangles
        return cls(
            upload(solids.kinds, device, np.int32),
            upload(solids.world_from_solid, device),
            upload(solids.half_sizes, device),
            (upload(blocks, device), upload(starts, device, np.int64)) if len(blocks) else None,
        )
