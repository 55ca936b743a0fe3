"""Fewer triangles within a tolerance, by collapsing edges.

Quadrics (Garland and Heckbert) order the collapses and place the merged vertex. They bound no
distance, so each collapse is also checked both ways: sample points of the original against the new
triangles, and sample points of the new triangles against the original.
"""

from typing import NamedTuple

import numpy as np

from manivid3d_core.arrays import Array, Scalar
from manivid3d_core.compute import finite_kernel
from manivid3d_description.lanes import inlined
from manivid3d_description.model import Mesh
from manivid3d_description.triples import Triple, cross, dot, minus, plus

_SPACING = 5  # between samples of the original, in tolerances
_MAX_SAMPLES = 1_000_000
_LEAF = 4
_MAX_RING, _MAX_PROBES = 64, 6
# Tight passes go first, so that flat regions merge before curved ones spend the tolerance.
_STAGES = (0.4, 1.0)


class _Original(NamedTuple):
    corners: Array
    """(F, 3, 3), `_LEAF` to each leaf of the tree."""
    boxes: Array
    """(nodes, 2, 3) bounds of a complete binary tree, in which node n has children 2n, 2n + 1."""
    samples: Array
    """(P, 3)."""


def simplify(mesh: Mesh, tolerance: float) -> Mesh:
    """A mesh within `tolerance` of `mesh`, both ways. Vertices that coincide must be shared."""
    vertices, faces = mesh.vertices.copy(), mesh.faces.astype(np.int64)
    corners = vertices[faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    areas = np.linalg.norm(normals, axis=1) / 2
    samples, homes = _samples(vertices, faces, areas, _SPACING * tolerance)
    original = _Original(*_tree(corners), samples)
    quadrics = _quadrics(vertices, faces, normals, areas)
    for stage in _STAGES:
        stale = np.ones(len(vertices), bool)
        while stale.any():  # an edge is tried again only after something near it has changed
            edges = _edges(faces, stale)
            targets, costs = _place(vertices, quadrics, edges)
            order = np.argsort(costs)
            rings, tenants = _groups(faces.ravel(), len(vertices)), _groups(homes, len(faces))
            stale = _collapse(
                (vertices, faces, quadrics, homes),
                (edges[order], targets[order]),
                (*rings, *tenants),
                original,
                stage * tolerance,
            )
            alive = faces[:, 0] >= 0
            faces, homes = faces[alive], (np.cumsum(alive) - 1)[homes]
    faces = faces[np.unique(np.sort(faces), axis=0, return_index=True)[1]]
    used, faces = np.unique(faces, return_inverse=True)
    return Mesh(vertices[used], faces.reshape(-1, 3))


def _samples(vertices: Array, faces: Array, areas: Array, spacing: float) -> tuple[Array, Array]:
    """Every vertex, and points spread evenly over the faces: (P, 3), and the face of each."""
    count = int(min(areas.sum() / spacing**2, _MAX_SAMPLES))
    homes = np.searchsorted(np.cumsum(areas), np.linspace(0, areas.sum(), count + 2)[1:-1])
    weights = np.random.default_rng(0).dirichlet((1, 1, 1), count)
    used, corner = np.unique(faces, return_index=True)
    spread = np.einsum("pc,pcx->px", weights, vertices[faces[homes]])
    return np.vstack([vertices[used], spread]), np.append(corner // 3, homes)


def _tree(corners: Array) -> tuple[Array, Array]:
    """Faces are halved, level by level, along the axis on which their centres spread most."""
    depth = max(int(np.ceil(np.log2(len(corners) / _LEAF))), 0)
    order: Array = np.resize(np.arange(len(corners)), _LEAF << depth)
    centres = corners.mean(axis=1).T
    for level in range(depth):
        order = order.reshape(1 << level, -1)
        points = centres.take(order, axis=1)
        keys = points[np.ptp(points, axis=2).argmax(axis=0), np.arange(len(order))]
        order = np.take_along_axis(order, np.argpartition(keys, keys.shape[1] // 2), axis=1)
    corners, boxes = corners[order.ravel()], np.zeros((2 << depth, 2, 3))
    below = corners.reshape(1 << depth, -1, 3)
    for first in 1 << np.arange(depth, -1, -1):
        boxes[first : 2 * first] = np.stack([below.min(axis=1), below.max(axis=1)], axis=1)
        below = boxes[first : 2 * first].reshape(max(first // 2, 1), -1, 3)
    return corners, boxes


def _quadrics(vertices: Array, faces: Array, normals: Array, areas: Array) -> Array:
    """(V, 4, 4): the area-weighted squared distance to the planes around each vertex."""
    planes = np.column_stack([normals, -(normals * vertices[faces[:, 0]]).sum(axis=1)])
    products = planes[:, :, None] * planes[:, None] / (4 * areas[:, None, None] + 1e-30)
    terms = products.reshape(-1, 16).T
    sums = [np.bincount(faces.ravel(), term.repeat(3), len(vertices)) for term in terms]
    return np.stack(sums, axis=1).reshape(-1, 4, 4)


def _edges(faces: Array, wanted: Array) -> Array:
    """(E, 2): each edge that has a wanted vertex, once."""
    a, b = faces.ravel(), np.roll(faces, 1, axis=1).ravel()
    keys = np.sort((np.minimum(a, b) * len(wanted) + np.maximum(a, b))[wanted[a] | wanted[b]])
    return np.stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], len(wanted)), axis=1)


def _groups(keys: Array, count: int) -> tuple[Array, Array]:
    """The positions of key k are `members[starts[k] : starts[k + 1]]`."""
    starts = np.append(0, np.cumsum(np.bincount(keys, minlength=count)))
    return starts, np.sort(keys * len(keys) + np.arange(len(keys))) % len(keys)


@finite_kernel
def _place(vertices: Array, quadrics: Array, edges: Array) -> tuple[Array, Array]:
    """Where each edge's merged vertex has the least error, and that error."""
    targets, costs = np.empty((len(edges), 3)), np.empty(len(edges))
    q = np.empty((4, 4))
    for edge in range(len(edges)):
        a, b = edges[edge, 0], edges[edge, 1]
        for i in range(16):
            q[i // 4, i % 4] = quadrics[a, i // 4, i % 4] + quadrics[b, i // 4, i % 4]
        # A slight pull towards the edge's middle settles the directions that no plane does.
        pull = 1e-4 * (q[0, 0] + q[1, 1] + q[2, 2]) + 1e-30
        along = minus(_row(vertices, b), _row(vertices, a))
        middle = plus(_row(vertices, a), along, 0.5)
        goal = plus((-q[3, 0], -q[3, 1], -q[3, 2]), middle, pull)
        x, y = (q[0, 0] + pull, q[0, 1], q[0, 2]), (q[1, 0], q[1, 1] + pull, q[1, 2])
        z = (q[2, 0], q[2, 1], q[2, 2] + pull)
        cofactors, cost = (cross(y, z), cross(z, x), cross(x, y)), q[3, 3]
        for i in range(3):
            targets[edge, i] = dot(cofactors[i], goal) / dot(cofactors[0], x)
        for i in range(3):
            cost += targets[edge, i] * (dot(_row(q, i), _row(targets, edge)) + 2 * q[3, i])
        costs[edge] = cost + 1e-4 * pull * dot(along, along)  # on a plane, short edges first
    return targets, costs


@finite_kernel
def _collapse(
    state: tuple[Array, ...],
    candidates: tuple[Array, Array],
    groups: tuple[Array, ...],
    original: _Original,
    limit: float,
) -> Array:
    """Collapse the edges that pass and share no face; which vertices have a changed face.

    Each sample has a home, a face within `limit` of it. A vanished face gets the vertex -1.
    """
    (vertices, faces, quadrics, homes), (edges, targets) = state, candidates
    ring_starts, ring_corners, tenant_starts, tenants = groups
    changed = np.zeros(len(vertices), np.bool_)
    ring, trial = np.empty(_MAX_RING, np.int64), np.empty((_MAX_RING, 3, 3))
    moves = np.empty((len(homes), 2), np.int64)
    for edge in range(len(edges)):
        a, b = edges[edge, 0], edges[edge, 1]
        size = ring_starts[a + 1] - ring_starts[a] + ring_starts[b + 1] - ring_starts[b]
        if changed[a] or changed[b] or size > _MAX_RING:
            continue
        # Faces that stay fill the ring from its start, and those that vanish from its end.
        kept, lost, fits = 0, _MAX_RING, True
        for end in (a, b):
            for slot in range(ring_starts[end], ring_starts[end + 1]):
                face, corner = divmod(ring_corners[slot], 3)
                p, q = faces[face, (corner + 1) % 3], faces[face, (corner + 2) % 3]
                if p != a + b - end and q != a + b - end:
                    for i in range(3):
                        trial[kept, 0, i] = targets[edge, i]
                        trial[kept, 1, i], trial[kept, 2, i] = vertices[p, i], vertices[q, i]
                    new, left, right = _triangle(trial, kept)
                    old = _normal(_row(vertices, end), left, right)
                    fits &= dot(old, _normal(new, left, right)) > -(limit**4)  # no real fold
                    ring[kept], kept = face, kept + 1
                elif end == a:
                    ring[lost - 1], lost = face, lost - 1
        moved = guess = 0
        for i in range(lost - _MAX_RING, kept):
            for slot in range(tenant_starts[ring[i]], tenant_starts[ring[i] + 1]):
                if fits:
                    sample = _row(original.samples, tenants[slot])
                    guess = _first_near(sample, trial, kept, i if i >= 0 else guess, limit)
                    moves[moved, 0], moves[moved, 1] = tenants[slot], ring[guess]
                    moved, fits = moved + 1, guess >= 0
        if not (fits and _stays_on(trial, kept, original.corners, original.boxes, limit)):
            continue
        for i in range(moved):
            homes[moves[i, 0]] = moves[i, 1]
        for i in range(lost - _MAX_RING, kept):
            for corner in range(3):
                vertex = faces[ring[i], corner]
                changed[vertex] = True
                faces[ring[i], corner] = -1 if i < 0 else a if vertex == b else vertex
        for i in range(3):
            vertices[a, i] = targets[edge, i]
        for i in range(16):
            quadrics[a, i // 4, i % 4] += quadrics[b, i // 4, i % 4]
    return changed


@inlined
def _first_near(point: Triple, triangles: Array, count: int, guess: int, limit: float) -> int:
    """A triangle within `limit` of the point, trying `guess` first; or -1."""
    for step in range(count):
        index = guess + step - (count if guess + step >= count else 0)
        if _is_near(point, _triangle(triangles, index), limit):
            return index
    return -1


@inlined
def _stays_on(fan: Array, count: int, corners: Array, boxes: Array, limit: float) -> bool:
    """Whether a fan's hub, points along its spokes and its faces' centres are near the mesh."""
    for side in range(2 * count):
        hub, left, right = _triangle(fan, side // 2)
        tip, again = right if side % 2 else left, False
        for earlier in range(side):  # most spokes belong to two faces
            again |= _triangle(fan, earlier // 2)[1 + earlier % 2] == tip
        spoke = minus(tip, hub)
        steps = min(int(np.sqrt(dot(spoke, spoke)) / (_SPACING * limit)) + 2, _MAX_PROBES)
        for step in range(min(side, 1), 0 if again else steps):
            if not _near_mesh(plus(hub, spoke, step / steps), corners, boxes, limit):
                return False
        centre = plus(plus(hub, minus(left, hub), 1 / 3), minus(right, hub), 1 / 3)
        if side % 2 and not _near_mesh(centre, corners, boxes, limit):
            return False
    return True


@inlined
def _near_mesh(point: Triple, corners: Array, boxes: Array, limit: float) -> bool:
    node = 1
    while node:
        gap = 0.0
        for i in range(3):
            gap += max(boxes[node, 0, i] - point[i], point[i] - boxes[node, 1, i], 0.0) ** 2
        if gap <= limit * limit:
            leaf = node - len(boxes) // 2
            if leaf < 0:
                node *= 2
                continue
            for face in range(_LEAF * leaf, _LEAF * (leaf + 1)):
                if _is_near(point, _triangle(corners, face), limit):
                    return True
        while node & 1:  # up from each right-hand child, then across
            node >>= 1
        node += node > 0
    return False


@inlined
def _is_near(point: Triple, triangle: tuple[Triple, Triple, Triple], limit: float) -> bool:
    a, b, c = minus(triangle[0], point), minus(triangle[1], point), minus(triangle[2], point)
    normal = _normal(a, b, c)
    if dot(normal, a) ** 2 > limit * limit * dot(normal, normal):
        return False
    above = min(dot(cross(a, b), normal), dot(cross(b, c), normal), dot(cross(c, a), normal))
    return bool(above > 0 or min(_to_edge(a, b), _to_edge(b, c), _to_edge(c, a)) <= limit * limit)


@inlined
def _to_edge(a: Triple, b: Triple) -> Scalar:
    """The squared distance from the origin."""
    along = minus(b, a)
    nearest = plus(a, along, min(max(-dot(a, along) / (dot(along, along) + 1e-30), 0), 1))
    return dot(nearest, nearest)


@inlined
def _row(array: Array, i: int) -> Triple:
    return array[i, 0], array[i, 1], array[i, 2]


@inlined
def _triangle(t: Array, i: int) -> tuple[Triple, Triple, Triple]:
    a, b = (t[i, 0, 0], t[i, 0, 1], t[i, 0, 2]), (t[i, 1, 0], t[i, 1, 1], t[i, 1, 2])
    return a, b, (t[i, 2, 0], t[i, 2, 1], t[i, 2, 2])


@inlined
def _normal(a: Triple, b: Triple, c: Triple) -> Triple:
    return cross(minus(b, a), minus(c, a))
