"""Things as arrays of one size, so that each episode can have others without a new model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import from_xyz_rpy
from manivid3d_description.solids import BOX, CYLINDER, SPHERE
from manivid3d_sim.objects.generator import MAX_SHAPES, VOLUMES
from manivid3d_sim.objects.props import Prop

NO_SHAPE = -1
"""The kind that pads a thing's shapes."""

_KINDS = {"box": BOX, "cylinder": CYLINDER, "sphere": SPHERE}
_VOLUMES = np.array([*(VOLUMES[name] for name in _KINDS), 0.0])  # by kind; `NO_SHAPE` is the last
# By kind, the mean of x², y² and z² over a solid whose half sizes are 1.
_SPREADS = np.array([(1 / 3, 1 / 3, 1 / 3), (1 / 4, 1 / 4, 1 / 3), (1 / 5,) * 3, (0, 0, 0)])


class Things(NamedTuple):
    """N things of primitives, each padded to G = `MAX_SHAPES`. An absent one has only padding."""

    props: Sequence[Prop | None]
    kinds: Array
    """(N, G) int32, as in `Solids`."""
    thing_from_solid: Array
    """(N, G, 4, 4)."""
    half_sizes: Array
    """(N, G, 3)."""

    @classmethod
    def of(cls, props: Sequence[Prop | None]) -> "Things":
        counts = np.array([len(prop.shapes) if prop else 0 for prop in props], int)
        used = np.arange(MAX_SHAPES) < counts[:, None]
        shapes = [shape for prop in props if prop for shape in prop.shapes]
        kinds = np.full(used.shape, NO_SHAPE, np.int32)
        poses, halves = np.tile(np.eye(4), (*used.shape, 1, 1)), np.zeros((*used.shape, 3))
        if shapes:
            rows = np.array([(*s.half_size, *s.xyz, *s.rpy) for s in shapes])
            kinds[used] = [_KINDS[shape.kind] for shape in shapes]
            poses[used], halves[used] = from_xyz_rpy(rows[:, 3:6], rows[:, 6:]), rows[:, :3]
        return cls(props, kinds, poses, halves)

    def inertias(self) -> tuple[Array, Array, Array]:
        """(N,) masses, (N, 3) their centres, and (N, 3, 3) inertias about those, at even density.

        An absent thing has the values of a 1 kg body, since an engine cannot take zeros.
        """
        masses = np.array([prop.mass if prop else 1.0 for prop in self.props])
        volumes = _VOLUMES[self.kinds] * self.half_sizes.prod(-1)
        absent = self.kinds[:, 0] == NO_SHAPE
        shares = (volumes / (volumes.sum(1) + absent)[:, None])[..., None]
        turns, places = self.thing_from_solid[..., :3, :3], self.thing_from_solid[..., :3, 3]
        centres = (shares * places).sum(1)
        offsets, spreads = places - centres[:, None], _SPREADS[self.kinds] * self.half_sizes**2
        own = (turns * spreads[..., None, :]) @ turns.swapaxes(-1, -2)
        moments = (shares[..., None] * (own + offsets[..., None] * offsets[..., None, :])).sum(1)
        traces = np.trace(moments, axis1=1, axis2=2) + absent
        inertias = masses[:, None, None] * (traces[:, None, None] * np.eye(3) - moments)
        return masses, centres, inertias
