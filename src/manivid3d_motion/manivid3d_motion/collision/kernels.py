"""Collision tests of eight configurations at a time, one in each lane.

A pair of bodies is tested by a sphere, then by its trees of boxes, and last by its convex hulls.
A motion is cut into steps. During a step no point strays from its own chord by more than a known
sag, so the step is free if the hull of a piece at both ends keeps that much more of a gap.

A pair that is already too near can be let off if it only retreats: its intrusion must never grow.
That is the sum, over its leaves, of the fourth power of how far they are inside the gap. So the
nearest leaves decide, and yet a finger between two things can leave along them.
"""

from typing import Any, NamedTuple

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.compute import finite_kernel
from manivid3d_core.kernels.allocation import empty
from manivid3d_core.kernels.lanes import (
    WIDTH,
    Lanes,
    Pointer,
    absolute,
    address,
    floor,
    following,
    inlined,
    least,
    load,
    lowest_bit,
    merged,
    most,
    outlined,
    passing,
    ramp,
    scratch,
    short_loops,
    store,
)
from manivid3d_core.kernels.signatures import Floats2D, OutIntegers
from manivid3d_core.kernels.triples import Triple, dot, minus, plus
from manivid3d_motion.collision import tables as t
from manivid3d_motion.collision.convex import apart
from manivid3d_motion.collision.tables import Tables
from manivid3d_motion.collision.tree import MAX_DEPTH

ALL_LANES = (1 << WIDTH) - 1
_STEPS = WIDTH - 1  # between the lanes
_POSE = 12 * WIDTH  # floats in a body's (3, 4, lanes) pose
_PADDED_POSE = _POSE + 1  # so that it can be read one float on
_NODE_STACK = 3 * (2 * MAX_DEPTH + 1)
_LEVELS = 5  # of cutting a step in seven; what is still in doubt then counts as a contact
_STEP_STACK = 2 * (_LEVELS * _STEPS + 1)
_FIRST_SAG = 0.02  # metres; a motion is first cut into steps that sag no more than this
_RETREAT_STEP = 0.002  # metres, or half the gap if that is more, between measures of an intrusion
_OVERLAP = 1e-6  # metres within which two hulls count as overlapping

# What a test of a pair looks for.
_EVERY = 0  # lane in which it touches
_ANY = 1  # such lane
_INTRUSION = 2  # every such lane, and `Context.intrusions`
_INSIDE = 3  # the other body's leaves that touch, which are then put out of reach
_NOWHERE = 1e6  # metres

# What `check` does.
STRICT = 0
LENIENT = 1  # the pairs that touch at a motion's start need only retreat
SIFT = 2  # it takes the obstacles' points that are inside the robot out of the tables


class Context(NamedTuple):
    """Pointers to the `Tables`, and to the memory that the tests work in."""

    bodies: Pointer
    nodes: Pointer
    vertices: Pointer
    chains: Pointer
    pairs: Pointer
    """A copy, in which a pair that has touched moves to the front."""
    poses: Pointer
    """(bodies, 3, 4, lanes) `base_from_body`."""
    joints: Pointer
    """(joints, lanes)."""
    bends: Pointer
    """For each chain, a bound on the second derivative of any point's path."""
    intrusions: Pointer
    """(lanes,): those of the pair that was measured last."""
    touched: Pointer
    """The offsets of the two nodes that touched last."""
    robot_bodies: int
    pair_count: int
    chain_count: int
    chain_size: int
    joint_count: int


@inlined
def prepared(tables: Tables, joints: int) -> tuple[Context, Array]:
    """A context, and its memory, which the caller must keep alive."""
    short_loops()
    bodies, nodes, vertices, pairs, chains, robot_bodies = tables
    at_joints = len(bodies) * _POSE
    at_pairs = at_joints + joints * WIDTH
    at_bends = at_pairs + pairs.size
    memory = empty(at_bends + len(chains) + WIDTH + 2, np.float32)
    context = Context(
        address(bodies),
        address(nodes),
        address(vertices),
        address(chains),
        address(memory[at_pairs:]),
        address(memory),
        address(memory[at_joints:]),
        address(memory[at_bends:]),
        address(memory[at_bends + len(chains) :]),
        address(memory[at_bends + len(chains) + WIDTH :]),
        robot_bodies,
        len(pairs),
        len(chains),
        chains.shape[1] * t.ENTRY_SIZE,
        joints,
    )
    for i in range(pairs.size):
        context.pairs[i] = address(pairs)[i]
    for body in range(len(bodies)):
        for i in range(12):
            store(context.poses, body * _POSE + i * WIDTH, ramp() * 0 + bodies[body, i])
    return context, memory


@inlined
def _sin_cos(angle: Lanes) -> tuple[Lanes, Lanes]:
    """By Taylor's series for half the angle, to within 1e-6."""
    x = angle * 0.5 - floor(angle * (0.5 / np.pi) + 0.5) * np.pi
    s = x * x
    sin = 1 + s * (-1 / 6 + s * (1 / 120 + s * (-1 / 5040 + s * (1 / 362880 - s * (1 / 39916800)))))
    cos = 1 / 24 + s * (-1 / 720 + s * (1 / 40320 + s * (-1 / 3628800 + s * (1 / 479001600))))
    sin, cos = sin * x, 1 + s * (s * cos - 0.5)
    return 2 * sin * cos, cos * cos - sin * sin


@inlined
def _lanes(table: Pointer, at: int, stride: int) -> Triple:
    return load(table, at), load(table, at + stride), load(table, at + 2 * stride)


@inlined
def _numbers(table: Pointer, at: int, stride: int) -> Triple:
    """Three numbers, each in every lane."""
    zero = ramp() * 0
    return zero + table[at], zero + table[at + stride], zero + table[at + 2 * stride]


@outlined
def _pose(context: Context) -> None:
    """Forward kinematics, from `context.joints` to `context.poses`."""
    bodies, poses = context.bodies, context.poses
    for body in range(1, context.robot_bodies):
        row = body * t.BODY_SIZE
        leader = load(context.joints, int(bodies[row + t.SLOT]) * WIDTH)
        value = leader * 0
        for power in range(t.TERM_COUNT):
            value = value * leader + bodies[row + t.TERMS + t.TERM_COUNT - 1 - power]
        angle = value * bodies[row + t.TURNS]
        sin, cos = _sin_cos(angle)
        for i in range(3):
            source = int(bodies[row + t.PARENT]) * _POSE + 4 * i * WIDTH
            above, at = _lanes(poses, source, WIDTH), body * _POSE + 4 * i * WIDTH
            x, y = dot(above, _numbers(bodies, row, 4)), dot(above, _numbers(bodies, row + 1, 4))
            z = dot(above, _numbers(bodies, row + 2, 4))
            origin = dot(above, _numbers(bodies, row + 3, 4)) + load(poses, source + 3 * WIDTH)
            store(poses, at, cos * x + sin * y)
            store(poses, at + WIDTH, cos * y - sin * x)
            store(poses, at + 2 * WIDTH, z)
            store(poses, at + 3 * WIDTH, origin + (value - angle) * z)


@inlined
def pose_between(context: Context, start: Pointer, end: Pointer, shares: Lanes) -> None:
    """Pose the robot at eight shares of the way between two joint vectors."""
    short_loops()
    for j in range(context.joint_count):
        store(context.joints, j * WIDTH, shares * (end[j] - start[j]) + start[j])
    _pose(context)


@inlined
def _turned(poses: Pointer, at: int, v: Triple) -> Triple:
    """A pose's rotation times a vector."""
    x, y = _lanes(poses, at, WIDTH), _lanes(poses, at + 4 * WIDTH, WIDTH)
    return dot(x, v), dot(y, v), dot(_lanes(poses, at + 8 * WIDTH, WIDTH), v)


@inlined
def _turned_back(poses: Pointer, at: int, v: Triple) -> Triple:
    """The inverse of a pose's rotation times a vector."""
    x, y = _lanes(poses, at, 4 * WIDTH), _lanes(poses, at + WIDTH, 4 * WIDTH)
    return dot(x, v), dot(y, v), dot(_lanes(poses, at + 2 * WIDTH, 4 * WIDTH), v)


@inlined
def _placed(poses: Pointer, at: int, point: Triple) -> Triple:
    turned, origin = _turned(poses, at, point), _lanes(poses, at + 3 * WIDTH, 4 * WIDTH)
    return turned[0] + origin[0], turned[1] + origin[1], turned[2] + origin[2]


@inlined
def _sizes(v: Triple) -> Triple:
    return absolute(v[0]), absolute(v[1]), absolute(v[2])


@inlined
def _clamped(v: Triple, low: Triple, high: Triple) -> Triple:
    x, y = least(most(v[0], low[0]), high[0]), least(most(v[1], low[1]), high[1])
    return x, y, least(most(v[2], low[2]), high[2])


@inlined
def _square_gap(nodes: Pointer, at: int, centre: Lanes, half: Lanes, swept: bool) -> Lanes:
    """Along one axis, between a node's box and an interval, or all that it sweeps in a step."""
    low, high = centre - half, centre + half
    if swept:
        low, high = least(low, following(low)), most(high, following(high))
    gap = most(most(low - nodes[at + t.HIGH], nodes[at] - high), 0)
    return gap * gap


@inlined
def _sphere_near(context: Context, pair: int, gap: float, swept: bool) -> int:
    """The lanes in which the moving body's sphere is near the other's outermost box."""
    bodies, nodes, poses = context.bodies, context.nodes, context.poses
    body, other = int(context.pairs[pair]), int(context.pairs[pair + t.OTHER])
    sphere = body * t.BODY_SIZE + t.SPHERE
    centre = _placed(poses, body * _POSE, _numbers(bodies, sphere, 1))
    centre = minus(centre, _lanes(poses, other * _POSE + 3 * WIDTH, 4 * WIDTH))
    x, y, z = _turned_back(poses, other * _POSE, centre)
    root, zero = int(bodies[other * t.BODY_SIZE + t.ROOT]) * t.NODE_SIZE, ramp() * 0
    square = _square_gap(nodes, root, x, zero, swept) + _square_gap(nodes, root + 1, y, zero, swept)
    square = square + _square_gap(nodes, root + 2, z, zero, swept)
    reach = bodies[sphere + 3] + gap
    return int(passing(reach * reach - square))


@inlined
def _boxes_near(
    nodes: Pointer, moving: int, other: int, poses: Pointer, gap: float, swept: bool, lanes: int
) -> int:
    """Those of `lanes` in which two nodes' boxes may be within `gap`. `poses` is as for `apart`."""
    own_low, own_high = _numbers(nodes, moving, 1), _numbers(nodes, moving + t.HIGH, 1)
    half = minus(own_high, own_low)
    half = half[0] * 0.5, half[1] * 0.5, half[2] * 0.5
    centre = _placed(poses, 0, minus(own_high, half))
    square = ramp() * 0
    for axis in range(3):
        extent = dot(_sizes(_lanes(poses, 4 * axis * WIDTH, WIDTH)), half)
        square = square + _square_gap(nodes, other + axis, centre[axis], extent, swept)
    lanes &= passing(gap * gap - square)
    if not lanes:
        return 0
    # The other's axes part them badly if it is the smaller, so try the way from the moving box.
    low, high = _numbers(nodes, other, 1), _numbers(nodes, other + t.HIGH, 1)
    origin = _lanes(poses, 3 * WIDTH, 4 * WIDTH)
    point = _turned_back(poses, 0, minus(_clamped(centre, low, high), origin))
    own_way = minus(point, _clamped(point, own_low, own_high))
    way = _turned(poses, 0, own_way)
    front = dot(way, centre) + dot(_sizes(own_way), half)
    if swept:  # Reading the poses one float on gives each lane the next one's.
        later = _placed(poses, 1, minus(own_high, half))
        front = most(front, dot(way, later) + dot(_sizes(_turned_back(poses, 1, way)), half))
    room = (dot(way, plus(low, high, 1.0)) - dot(_sizes(way), minus(high, low))) * 0.5 - front
    return int(lanes & passing(gap * gap * dot(way, way) - room * absolute(room)))


@inlined
def _above(context: Context, hull: int, poses: Pointer, plane: Pointer, swept: bool) -> int:
    """The lanes in which a hull is above a plane from `apart`. One plane often serves them all."""
    normal, vertices = _numbers(plane, 0, 1), context.vertices
    own, first = _turned_back(poses, 0, normal), int(context.nodes[hull + t.FIRST])
    lowest = ramp() + 1e30
    for block in range(int(context.nodes[hull + t.KIND])):
        at, least_here = first + block * t.BLOCK_SIZE, ramp() + 1e30
        for vertex in range(WIDTH):
            least_here = least(least_here, dot(own, _numbers(vertices, at + vertex, WIDTH)))
        lowest = least(lowest, least_here)
    lowest = lowest + dot(normal, _lanes(poses, 3 * WIDTH, 4 * WIDTH))
    return int(passing((least(lowest, following(lowest)) if swept else lowest) - plane[3]))


@inlined
def _girth(nodes: Pointer, at: int) -> Any:
    high = nodes[at + t.HIGH] + nodes[at + t.HIGH + 1] + nodes[at + t.HIGH + 2]
    return high - nodes[at] - nodes[at + 1] - nodes[at + 2]


@inlined
def _between_centres(nodes: Pointer, moving: int, other: int, poses: Pointer, lane: int) -> Any:
    """Metres between the centres of two nodes' boxes. `poses` is as for `apart`."""
    square = 0.0
    for i in range(3):
        at = poses[(4 * i + 3) * WIDTH + lane] - (nodes[other + i] + nodes[other + t.HIGH + i]) / 2
        for k in range(3):
            centre = (nodes[moving + k] + nodes[moving + t.HIGH + k]) / 2
            at += poses[(4 * i + k) * WIDTH + lane] * centre
        square += at * at
    return np.sqrt(square)


@outlined
def _trees_touch(
    context: Context, pair: int, gap: float, swept: bool, lanes: int, wanted: int
) -> int:
    """See `_touching`. This descends both bodies' trees."""
    nodes, poses = context.nodes, context.poses
    body, other = int(context.pairs[pair]), int(context.pairs[pair + t.OTHER])
    relative, stack, plane = scratch(_PADDED_POSE), scratch(_NODE_STACK), scratch(4)
    relative[_POSE] = 0
    for k in range(4):
        column = _lanes(poses, body * _POSE + k * WIDTH, 4 * WIDTH)
        if k == 3:
            column = minus(column, _lanes(poses, other * _POSE + 3 * WIDTH, 4 * WIDTH))
        column = _turned_back(poses, other * _POSE, column)
        for i in range(3):
            store(relative, (4 * i + k) * WIDTH, column[i])
    stack[0] = context.bodies[body * t.BODY_SIZE + t.ROOT]
    stack[1], stack[2] = context.bodies[other * t.BODY_SIZE + t.ROOT], lanes
    top, found, measure = 3, 0, wanted == _INTRUSION
    while top and lanes:
        top -= 3
        a, b, near = int(stack[top]) * t.NODE_SIZE, int(stack[top + 1]) * t.NODE_SIZE, 0
        if int(stack[top + 2]) & lanes:
            near = _boxes_near(nodes, a, b, relative, gap, swept, int(stack[top + 2]) & lanes)
        splits_a, splits_b = nodes[a + t.KIND] == t.BRANCH, nodes[b + t.KIND] == t.BRANCH
        left = 0 if splits_a or splits_b else near
        while left:
            lane = int(lowest_bit(left))
            left &= left - 1
            if apart(nodes, context.vertices, a, b, relative, lane, 1 + swept, gap, plane, measure):
                if left:
                    left &= ~_above(context, a, relative, plane, swept)
                continue
            found |= 1 << lane
            context.touched[0], context.touched[1] = a, b
            if wanted == _ANY:
                return found
            if wanted == _INSIDE:
                nodes[b] = nodes[b + t.HIGH] = _NOWHERE
            elif measure:
                depth = max(1 - plane[3] / gap, 0.0)
                # Hulls that overlap have no distance, so their centres must part instead.
                if plane[3] < _OVERLAP and nodes[b + t.KIND] > 0:
                    depth += 1 / (1 + _between_centres(nodes, a, b, relative, lane))
                context.intrusions[lane] += depth * depth * depth * depth
            else:
                lanes &= ~(1 << lane)
        if near and (splits_a or splits_b):
            splits_a = splits_a and (not splits_b or _girth(nodes, a) > _girth(nodes, b))
            for child in range(2):
                stack[top] = nodes[a + t.FIRST] + child if splits_a else a // t.NODE_SIZE
                stack[top + 1] = b // t.NODE_SIZE if splits_a else nodes[b + t.FIRST] + child
                stack[top + 2] = near
                top += 3
    return found


@merged
def _touching(context: Context, pair: int, sag: float, swept: bool, lanes: int, wanted: int) -> int:
    """Those of `lanes` in which a pair touches or, if `swept`, may touch before the next lane."""
    gap = context.pairs[pair + t.GAP] + sag
    lanes &= _sphere_near(context, pair, gap, swept)
    if lanes:
        lanes = _trees_touch(context, pair, gap, swept, lanes, wanted)
    return lanes


@inlined
def _to_front(pairs: Pointer, pair: int, front: int) -> None:
    short_loops()
    for column in range(t.PAIR_SIZE):
        value = pairs[pair + column]
        for at in range(pair + column, front + column, -t.PAIR_SIZE):
            pairs[at] = pairs[at - t.PAIR_SIZE]
        pairs[front + column] = value


@outlined
def free_lanes(context: Context, lanes: int, all_or_none: bool) -> int:
    """Those of `lanes` in which the posed robot touches nothing."""
    short_loops()
    for pair in range(0, context.pair_count * t.PAIR_SIZE, t.PAIR_SIZE):
        found = _touching(context, pair, 0.0, False, lanes, _ANY if all_or_none else _EVERY)
        if found:
            _to_front(context.pairs, pair, 0)
            lanes = 0 if all_or_none else lanes & ~found
            if not lanes:
                break
    return lanes


@outlined
def motion_free(context: Context, start: Pointer, end: Pointer, skipped: int) -> bool:
    """Whether all of the straight motion between two joint vectors is free.

    The first `skipped` pairs are not tested, and keep their places.
    """
    short_loops()
    first = skipped * t.PAIR_SIZE
    chains, bends, sharpest = context.chains, context.bends, 0.0
    for chain in range(context.chain_count):
        bend = turned = 0.0
        for at in range(chain * context.chain_size, (chain + 1) * context.chain_size, t.ENTRY_SIZE):
            move = abs(end[int(chains[at])] - start[int(chains[at])]) * chains[at + t.RATE]
            bend += chains[at + t.LEVER] * move * (move + 2 * turned)
            turned += move
        bends[chain], sharpest = bend, max(sharpest, bend)
    parts = int(np.sqrt(sharpest / 8 / _FIRST_SAG) / _STEPS) + 1
    first_step = 1 / (parts * _STEPS)
    finest, steps = first_step / _STEPS ** (_LEVELS - 1.5), ALL_LANES >> 1
    stack = scratch(_STEP_STACK)
    for part in range(parts):
        for pair in range(first, context.pair_count * t.PAIR_SIZE, t.PAIR_SIZE):
            begin, step, top = part / parts, first_step, 0
            if pair == first:
                pose_between(context, start, end, ramp() * step + begin)
            bend = bends[int(context.pairs[pair + t.CHAIN])]
            while True:
                doubts = _touching(context, pair, bend * step * step / 8, True, steps, _EVERY)
                if doubts and (
                    step < finest
                    or _touching(context, pair, 0.0, False, doubts | doubts << 1, _ANY)
                ):
                    _to_front(context.pairs, pair, first)
                    return False
                while doubts:
                    stack[top], stack[top + 1] = begin + lowest_bit(doubts) * step, step / _STEPS
                    top, doubts = top + 2, doubts & (doubts - 1)
                if not top:
                    break
                top -= 2
                begin, step = np.float64(stack[top]), np.float64(stack[top + 1])
                pose_between(context, start, end, ramp() * step + begin)
            if step != first_step:
                pose_between(context, start, end, ramp() * first_step + part / parts)
    return True


@inlined
def _too_near(context: Context, joints: Pointer) -> int:
    """The number of pairs that touch at a joint vector. They move to the front."""
    short_loops()
    pose_between(context, joints, joints, ramp())
    count = 0
    for pair in range(0, context.pair_count * t.PAIR_SIZE, t.PAIR_SIZE):
        if _trees_touch(context, pair, np.float64(context.pairs[pair + t.GAP]), False, 1, _ANY):
            _to_front(context.pairs, pair, 0)
            count += 1
    return count


@inlined
def _sift(context: Context) -> None:
    """Drop the points inside the posed robot. An obstacle that is one solid shape stays."""
    short_loops()
    for pair in range(0, context.pair_count * t.PAIR_SIZE, t.PAIR_SIZE):
        other = int(context.pairs[pair + t.OTHER])
        root = int(context.bodies[other * t.BODY_SIZE + t.ROOT]) * t.NODE_SIZE
        is_cloud = context.nodes[root + t.KIND] == t.BRANCH or _girth(context.nodes, root) == 0
        if other >= context.robot_bodies and is_cloud:
            _trees_touch(context, pair, _OVERLAP, False, 1, _INSIDE)


@inlined
def _retreats(context: Context, pair: int, start: Pointer, end: Pointer) -> bool:
    """Whether a pair's intrusion never grows on the straight motion between two joint vectors."""
    short_loops()
    chains, intrusions, travel = context.chains, context.intrusions, 0.0
    chain = int(context.pairs[pair + t.CHAIN]) * context.chain_size
    gap = np.float64(context.pairs[pair + t.GAP])
    for at in range(chain, chain + context.chain_size, t.ENTRY_SIZE):
        move = abs(end[int(chains[at])] - start[int(chains[at])])
        travel += move * chains[at + t.RATE] * chains[at + t.LEVER]
    steps, done = int(np.ceil(travel / max(_RETREAT_STEP, gap / 2))), 0
    while done < steps:
        count = min(_STEPS, steps - done) if done else 1  # The first step refuses most motions.
        pose_between(context, start, end, (ramp() + done) * (1 / steps))
        store(intrusions, 0, ramp() * 0)
        _trees_touch(context, pair, gap, False, (2 << count) - 1, _INTRUSION)
        for lane in range(count):
            if intrusions[lane + 1] > intrusions[lane]:
                return False
        done += count
    return True


@finite_kernel
def check(
    tables: Tables, starts: Floats2D, ends: Floats2D, mode: int, touched: OutIntegers
) -> Array:
    """(N,): whether each of (N, joints) `starts` is free or, if there are `ends`, each motion.

    `mode` is `STRICT`, `LENIENT` or `SIFT`. `touched` receives the indices of the two nodes that
    touched last.
    """
    short_loops()
    context, memory = prepared(tables, starts.shape[1])
    free = empty(len(starts), np.bool_)
    near = 0
    for row in range(len(ends)):
        start, end, is_new = address(starts[row]), address(ends[row]), row == 0
        for j in range(starts.shape[1]):
            is_new |= starts[row, j] != starts[max(row - 1, 0), j]
        if mode == LENIENT and is_new:
            near = _too_near(context, start)
        free[row] = motion_free(context, start, end, near)
        for pair in range(0, near * t.PAIR_SIZE, t.PAIR_SIZE):
            free[row] = free[row] and _retreats(context, pair, start, end)
    for first in range(len(ends), len(starts), WIDTH):
        count = min(WIDTH, len(starts) - first)
        for j in range(starts.shape[1]):
            for lane in range(WIDTH):
                context.joints[j * WIDTH + lane] = starts[first + min(lane, count - 1), j]
        _pose(context)
        if mode == SIFT:
            _sift(context)
        lanes = free_lanes(context, (1 << count) - 1, False)
        for lane in range(count):
            free[first + lane] = lanes >> lane & 1
    for i in range(2):
        touched[i] = memory[len(memory) - 2 + i] / t.NODE_SIZE
    return free
