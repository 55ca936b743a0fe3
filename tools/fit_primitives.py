"""Refine a robot's visual shapes against its maker's meshes, and print them as source.

    python tools/fit_primitives.py airbot-play MAKER.urdf MESH_FOLDER [--link NAME ...]
    python tools/fit_primitives.py ur5e FOLDER_OF_UNPACKED_REFERENCE_MODELS

Place rough shapes in the description first: this moves and resizes them, and adds none. Angles that
are multiples of 90° stay as they are, and equal shapes stay equal, as on a pair of fingers.
"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from torch import Tensor

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import invert
from manivid3d_description.comparison import PARTS, VisualModel, random_poses
from manivid3d_description.model import Robot, Shape, Vector, find_robot

MM = 1e-3
LEVER = 0.03  # angles are stepped as arcs of this radius, so one learning rate serves all
_EYE = torch.eye(3, dtype=torch.float64)


class Shapes(torch.nn.Module):
    """The visuals of a robot as parameters. `index` (N,) picks the shape of each point (N, 3)."""

    def __init__(self, robot: Robot, links: list[str]) -> None:
        super().__init__()
        self._robot = robot
        placed = [(link, shape) for link in robot.links for shape in link.visuals]
        self._start = list(dict.fromkeys(shape for _, shape in placed))
        self.geom_shapes = torch.tensor([self._start.index(shape) for _, shape in placed])
        chosen = {shape for link, shape in placed if not links or link.name in links}
        self._values = torch.tensor([[s.half_size, s.xyz, s.rpy] for s in self._start]).double()
        self._steps = torch.ones_like(self._values)
        self._steps[:, 2] = (torch.sin(2 * self._values[:, 2]).abs() > 1e-3) / LEVER
        self._steps[[shape not in chosen for shape in self._start]] = 0
        axes = {"box": (0, 1, 2), "cylinder": (0, 0, 2), "sphere": (0, 0, 0)}
        self._axes = torch.tensor([axes[shape.kind] for shape in self._start])
        self.change = torch.nn.Parameter(torch.zeros_like(self._values))

    def values(self) -> tuple[Tensor, Tensor, Tensor]:
        """Half sizes, positions and angles, each (shapes, 3)."""
        half_size, xyz, rpy = (self._values + self.change * self._steps).unbind(1)
        return half_size.gather(1, self._axes).clamp(min=0.5 * MM), xyz, rpy

    def local(self, points_link: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
        """The points in their shapes' frames, and those shapes' half sizes."""
        half_size, xyz, rpy = self.values()
        generators = torch.linalg.cross(*torch.broadcast_tensors(_EYE[None], _EYE[:, None]))
        roll, pitch, yaw = torch.linalg.matrix_exp(rpy[..., None, None] * generators).unbind(1)
        rotation = (yaw @ pitch @ roll)[index]
        return ((points_link - xyz[index])[:, :, None] * rotation).sum(1), half_size[index]

    def signed_distance(self, points_link: Tensor, index: Tensor) -> Tensor:
        points, half_size = self.local(points_link, index)
        # Coordinates that share a radius are measured together.
        squares = torch.zeros_like(points).scatter_add(1, self._axes[index], points**2)
        beyond = (squares + 1e-18).sqrt() - half_size
        beyond = beyond.where(self._axes[index] == torch.arange(3), -1.0)
        return (beyond.relu().square().sum(1) + 1e-18).sqrt() + beyond.amax(1).clamp(max=0)

    def robot(self) -> Robot:
        """The robot with the present shapes, their dimensions rounded to 0.1 mm."""
        fitted = {
            shape: Shape(shape.kind, _rounded(half, 4), _rounded(xyz, 4), _rounded(rpy, 4))
            for shape, half, xyz, rpy in zip(self._start, *self.values(), strict=True)
        }
        links = [
            replace(link, visuals=tuple(fitted[shape] for shape in link.visuals))
            for link in self._robot.links
        ]
        return replace(self._robot, links=tuple(links))


def fit(
    robot: Robot, maker: VisualModel, links: list[str], power: float, rounds: int, count: int
) -> Robot:
    """Alternate between pairing visible points with the other surface, and gradient descent.

    Each view casts `count` rays.
    """
    rng = np.random.default_rng(0)
    shapes = Shapes(robot, links)
    optimiser = torch.optim.Adam(shapes.parameters())
    views = [
        (pose, maker.surface(pose), maker.rays(pose, rng, count))
        for pose in random_poses(robot, rng, 24)
    ]
    for done in range(rounds):
        ours = VisualModel.from_robot(shapes.robot())
        seen, own = [], []
        for view in rng.choice(len(views), 8, replace=False):
            pose, true, rays = views[view]
            frames, fitted = ours.frames(pose), ours.surface(pose)
            link_from_base = invert(np.array([frames[name] for name in ours.geom_links]))
            points, _ = true.visible(rays)
            _, geoms = fitted.closest(points)
            seen.append((_moved(link_from_base[geoms], points), shapes.geom_shapes[geoms]))
            points, geoms = fitted.visible(rays)
            ends = [_moved(link_from_base[geoms], end) for end in (points, true.closest(points)[0])]
            own.append((*ends, shapes.geom_shapes[geoms]))
        true_points, nearest = map(torch.cat, zip(*seen, strict=True))
        own_points, targets, owners = map(torch.cat, zip(*own, strict=True))
        with torch.no_grad():
            local, half_size = shapes.local(own_points, owners)
            anchors = local / half_size  # where on its shape each point stays as the shape changes
            normals = torch.nn.functional.normalize(shapes.local(targets, owners)[0] - local)

        optimiser.param_groups[0]["lr"] = 0.15 * MM * (1 - done / rounds)
        for _ in range(8):
            local, half_size = shapes.local(targets, owners)
            excess = ((local - anchors * half_size) * normals).sum(1)
            gaps = torch.cat([shapes.signed_distance(true_points, nearest), excess]).abs() / MM
            optimiser.zero_grad()
            torch.autograd.backward(gaps.pow(power).mean())
            optimiser.step()
        typer.echo(f"round {done + 1}: mean {gaps.mean():.2f} mm", err=True)
    return shapes.robot()


def source(shape: Shape) -> str:
    x, y, z = shape.half_size
    size = {"box": f"{(2 * x, 2 * y, 2 * z)}", "cylinder": f"{x}, {2 * z}", "sphere": f"{x}"}
    turn = f", {shape.rpy}" if any(shape.rpy) else ""
    return f"{shape.kind}({size[shape.kind]}, {shape.xyz}{turn})"


def _moved(a_from_b: Array, points_b: Array) -> Tensor:
    """Each of (N, 3) points through its own one of (N, 4, 4) transforms."""
    return torch.tensor(np.einsum("nij,nj->ni", a_from_b[:, :3, :3], points_b) + a_from_b[:, :3, 3])


def _rounded(vector: Tensor, digits: int) -> Vector:
    x, y, z = (round(value, digits) + 0.0 for value in vector.tolist())
    return x, y, z


def main(
    robot: str,
    reference: Path,
    meshes: Annotated[Path | None, typer.Argument()] = None,
    link: Annotated[list[str] | None, typer.Option(help="Fit only these links.")] = None,
    power: Annotated[float, typer.Option(help="Higher trades the mean for the worst case.")] = 2.0,
    rounds: int = 30,
    rays: int = 40_000,
) -> None:
    """Refine ROBOT's visual shapes against the maker's URDF, whose meshes lie in MESHES.

    If ROBOT names an arm or a hand alone, REFERENCE is the folder of unpacked makers' models.
    """
    torch.set_num_threads(1)
    if part := PARTS.get(robot):
        ours, maker = part.robot, part.maker(reference)
    else:
        ours, maker = find_robot(robot), VisualModel.from_urdf(reference.read_text(), meshes)
    for fitted in fit(ours, maker, link or [], power, rounds, rays).links:
        if fitted.visuals and (not link or fitted.name in link):
            typer.echo("\n".join([fitted.name, *(f"    {source(s)}," for s in fitted.visuals)]))


if __name__ == "__main__":
    typer.run(main)
