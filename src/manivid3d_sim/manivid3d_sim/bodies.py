"""What cameras see of the robot and the props, in each world of a batch."""

from collections.abc import Sequence

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_description.model import Robot
from manivid3d_description.solids import Figure, Solids
from manivid3d_sim.objects.props import Prop
from manivid3d_sim.task import PropState


class Bodies:
    """The robot's links, then the props, then the parts of those props that have one."""

    def __init__(self, robot: Robot, props: Sequence[Prop], worlds: int) -> None:
        shapes = [link.visuals for link in robot.links]
        shapes += [prop.visuals or prop.shapes for prop in props]
        shapes += [prop.part.shapes for prop in props if prop.part]
        self._figure = Figure(shapes)
        self.owners = self._figure.owners
        """(S,): the body of each solid."""
        links, jointed = len(robot.links), [index for index, prop in enumerate(props) if prop.part]
        self.objects = np.array([*[-1] * links, *range(len(props)), *jointed])[self.owners]
        """(S,): the prop of each solid; the robot is -1."""
        self._scales = np.ones((worlds, len(shapes)))
        self.prop_scales = self._scales[:, links : links + len(props)]
        """(B, P), to be changed in place."""

    def place(
        self, base_from_link: Array, base_from_prop: Array, states: Sequence[PropState]
    ) -> Solids:
        """At (B, links, 4, 4) and (B, P, 4, 4) poses, with each part where its state has it."""
        parts = [state.base_from_part[:, None] for state in states if state.prop.part]
        poses = np.concatenate([base_from_link, base_from_prop, *parts], 1)
        return self._figure.place(poses, self._scales)
