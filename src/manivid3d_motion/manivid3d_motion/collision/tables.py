"""The float32 tables that the collision kernels read, and their columns.

Indices are stored as floats too, so that every table is reached through one kind of bare pointer.
"""

from typing import TypeAlias

from manivid3d_core.kernels.signatures import Floats, Floats2D, Floats3D

Tables: TypeAlias = tuple[Floats2D, Floats2D, Floats, Floats2D, Floats3D, int]
"""Bodies, nodes, vertices, pairs, chains, and how many of the first bodies are the robot's."""

# A body is a rigid part of the robot, or an obstacle. Its row starts with a (3, 4) transform:
# `parent_from_body` with the joint at 0. A joint turns about its body's z, or slides along it.
PARENT = 12
SLOT = 13  # the joint's index in a joint vector
TURNS = 14  # 1 for a revolute joint
ROOT = 15  # the node that bounds the whole body
TERMS = 16  # as `Joint.terms`, padded with zeros
TERM_COUNT = 5  # MJCF couples joints by a quartic at most
SPHERE = 21  # the centre and the radius of a sphere around the body
BODY_SIZE = 25

# A node is a box along its body's axes. Its row starts with the lowest corner.
FIRST = 3  # the first of two adjacent children, or where a hull starts among the vertices
HIGH = 4  # the highest corner
KIND = 7  # one of the following, or else the number of a hull's blocks
NODE_SIZE = 8
BOX = 0
CYLINDER = -1
BRANCH = -2

BLOCK_SIZE = 24  # vertices come in blocks of eight x, eight y and eight z

# A pair is a moving body of the robot, and then any body that it must not touch.
OTHER = 1
CHAIN = 2  # the joints between the two
GAP = 3  # metres that they must keep between them
PAIR_SIZE = 4

# A chain lists joints from the other body to the moving one. Each entry starts with a slot.
RATE = 1  # the most that the joint moves for a unit of its slot
LEVER = 2  # the most metres that a point of the moving body goes for a unit of the joint
ENTRY_SIZE = 3
