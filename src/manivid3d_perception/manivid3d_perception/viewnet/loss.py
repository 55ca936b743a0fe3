"""ViewNet's loss, Eq. 7 and 8 of the paper. Clouds are (B, N, 3), and results are (B,)."""

from torch import Tensor

from manivid3d_perception.pooling import nearest_points


def chamfer(a: Tensor, b: Tensor) -> Tensor:
    """Eq. 8: the mean squared distance to the other cloud's nearest point, summed both ways."""
    return _mean_square(a - nearest_points(a, b)) + _mean_square(b - nearest_points(b, a))


def viewnet_loss(
    warped: Tensor, world: Tensor, reference: Tensor, chamfer_weight: float = 1.0
) -> Tensor:
    """Eq. 7: `warped` against its own true positions, and against the reference view's cloud."""
    return (_mean_square(warped - world) + chamfer_weight * chamfer(warped, reference)) / 2


def _mean_square(offsets: Tensor) -> Tensor:
    return offsets.square().sum(-1).mean(-1)
