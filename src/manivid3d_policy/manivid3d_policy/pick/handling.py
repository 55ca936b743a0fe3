"""The arm's work with one thing: to take it up by a plan, and to put it down at a place."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply, invert
from manivid3d_policy.pick import evidence, swing
from manivid3d_policy.pick.following import End, Follower, Steps
from manivid3d_policy.pick.hand import Hand
from manivid3d_policy.pick.load import Load
from manivid3d_policy.pick.looking import HAND_ROOM, Looking
from manivid3d_policy.pick.moves import Moves, NoPlanError, Room, Work, first_contact
from manivid3d_policy.pick.placing import Place, set_down
from manivid3d_policy.pick.planning import LIFT, Pick
from manivid3d_policy.pick.quarry import Quarry
from manivid3d_policy.pick.ways import find_way

_NEAR, _AWAY = 0.1, 0.2  # metres a second of the tool: towards a thing or the table, and away
_CLEAR = 0.03  # metres beyond its fingers' depth by which the hand leaves what it has put down
_ALMOST = 0.012  # metres over its place at which a load that gets no lower is let go
_RELEASE = 0.025  # metres by which the fingers open to let go
_THINNEST = 0.0003  # metres of a rim that the fingers can feel
_BULKY, _RAMP = 0.11, 0.4  # metres from which a jolt would twist a load out; and seconds to set off
_SLIPPED = "the fingers did not hold it"
_STUCK = "the fingers do not open"
_WAYS = 4  # to a place that are planned, before it is given up


class NotDeliveredError(NoPlanError):
    """The thing is on the table again, and another grasp may yet get it to its place."""


class Handling:
    def __init__(self, moves: Moves, arm: Follower, hand: Hand, eyes: Looking) -> None:
        self._moves, self._jaws, self._arm, self._hand, self._eyes = (
            moves,
            moves.jaws,
            arm,
            hand,
            eyes,
        )
        self._squeeze = 0.0  # when the load was first seen to be held
        self.grasps = 0
        """How often the fingers have closed."""

    def come_near(self, pick: Pick, quarry: Quarry) -> Steps[End]:
        yield from self._eyes.confirm()
        self._arm.doing = "reaching"
        return (yield from self._arm.travel(pick.way, lambda: not quarry.has_moved()))

    def reach_in(self, pick: Pick, quarry: Quarry) -> Steps[End]:
        """If it does not arrive, it backs out."""
        arm = self._arm
        end = yield from arm.slide(pick.approach, _NEAR, lambda: not quarry.has_moved())
        if (end := (yield from arm.settle()) if end == End.ARRIVED else end) != End.ARRIVED:
            yield from self._back_to(pick.approach[0], _AWAY)
        return end

    def take(self, pick: Pick, quarry: Quarry) -> Steps[str]:
        """Close the fingers, and lift. Why the thing is not in the air; empty if it is."""
        arm, lying = self._arm, quarry.points
        arm.doing, self.grasps = "grasping", self.grasps + 1
        if (yield from arm.slide(pick.closing, _NEAR)) != End.ARRIVED:
            yield from self._retreat(pick, quarry, lying)
            return "the hand could not close in on it"
        yield from arm.grip(0.0)
        # A jaw that swings has pushed the thing against the other.
        gap = self._jaws.gap(arm.readings)
        if gap < _THINNEST:
            yield from self._retreat(pick, quarry, lying)
            return "the fingers closed on nothing"
        before, now = self._jaws.tool_from_grasp(np.array([self._jaws.gap(pick.closing[-1]), gap]))
        load = pick.load.shifted(now @ invert(before)).held_at(gap, now)
        # The plan has found the way up free. What shows at the load now is noise, or its own piece.
        self._hand.take(load, quarry.track, has_shape=False)
        arm.doing, arm.is_laden = "lifting", True
        arm.ramp = _RAMP * (np.ptp(lying, axis=0).max() > _BULKY or gap < _ALMOST)
        self._squeeze = 0.0
        end = yield from arm.slide(pick.lift, _AWAY, self._holds)
        if end == End.CALLED_OFF:
            quarry.expect(lying)
            yield from self._let_go(pick.opening)
            return _SLIPPED
        for height in (LIFT, LIFT / 2) if end != End.ARRIVED else ():
            with suppress(NoPlanError):
                left = height + pick.base_from_tool[2, 3] - self._moves.tool(arm.command)[2, 3]
                rise = self._moves.rise(arm.posture, max(left, 0.01), self._eyes.room())
                if (end := (yield from arm.slide(rise, _AWAY))) == End.ARRIVED:
                    break
        if end != End.ARRIVED:
            yield from self._back_to(pick.closing[-1], _NEAR)
            yield from self._retreat(pick, quarry, lying)
            return f"its way up was blocked by {arm.obstacle}"
        if self._hand.track:
            self._hand.take(load, self._hand.track)
        yield from arm.settle()
        yield from self._eyes.look(self._moves.tool(arm.command)[:3, 3], 2, 5)
        self._squeeze = self._squeeze_now()
        has_left = self._squeeze > 3 * _THINNEST and evidence.has_moved(self._eyes.scene, lying)
        scene, hand = self._eyes.scene, self._hand
        # Fingers that read wrongly seem to hold something, so the camera must not say otherwise.
        has_stayed = evidence.shows_at(scene, lying[lying[:, 2] < lying[:, 2].min() + _CLEAR])
        is_held = not has_stayed and (has_left or evidence.is_held(scene, load, self._squeeze))
        if not (is_held and hand.load and hand.track):
            quarry.expect(lying)
            yield from self._let_go(pick.opening)
            return _SLIPPED
        # In the air, a thin end shows that lay too flat on the table.
        swung = scene.base_from_tool[0] @ swing.turn(load, swing.measure(scene, load))
        points = apply(invert(swung), scene.points(hand.track, hidden=False))
        hand.take(hand.load.completed_by(points, scene.table), hand.track)
        return ""

    def put(self, quarry: Quarry, place_of: Callable[[], Place]) -> Steps[bool]:
        """Carry the load to a place, let it go and leave; False if it fell on the way.

        If the place will not do, it puts the thing back where it stood, and raises `NoPlanError`.
        """
        load = self._hand.load
        assert load is not None
        try:
            return (yield from self._put(load, quarry, place_of))
        except NoPlanError as fault:
            if str(fault) == _STUCK or not self._hand.load:
                raise
            stood = Place(apply(load.base_from_tool, load.foot[None])[0])
            try:
                is_back = yield from self._put(load, quarry, lambda: stood)
            except NoPlanError:
                raise NoPlanError(f"{fault}; it still holds the thing") from None
            end = "it has put the thing back" if is_back else "the thing fell on its way back"
            raise NotDeliveredError(f"{fault}; {end}") from None

    def _put(self, load: Load, quarry: Quarry, place_of: Callable[[], Place]) -> Steps[bool]:
        arm, moves = self._arm, self._moves
        is_down = yield from self._lower(load, quarry, place_of)
        tool = moves.tool(arm.readings)
        points = apply(tool, load.seen)
        if not is_down:
            quarry.expect(points - np.array([0, 0, points[:, 2].min() - self._eyes.scene.table]))
            yield from self._let_go(load.opening)
            return False
        # Fingers that open wider could wedge in a handle, and take the thing up again.
        release = _RELEASE / (2 if swing.may_swing(load) else 1)
        yield from self._let_go(min(load.opening, self._jaws.gap(arm.readings) + release))
        arm.doing, back = "withdrawing", -(self._jaws.gripper.depth + _CLEAR) * tool[:3, 2]
        (path,), (reached,) = moves.lines(arm.command[None], back)
        yield from arm.slide(path[reached], _AWAY)
        # Whatever comes next starts best from over the thing, and over the walls around it.
        box = place_of().container
        top = max(points[:, 2].max(), box.rim if box else -np.inf) + _CLEAR
        if (low := top - moves.tool(arm.command)[2, 3]) > _ALMOST:
            with suppress(NoPlanError):
                yield from arm.slide(
                    moves.rise(arm.command, low, self._eyes.room(), low / 2), _AWAY
                )
        # The map has moved the load with the hand, so it may hold one that swung in mid-air.
        quarry.expect(points, is_sure=not swing.may_swing(load))
        self._eyes.vouch(None)
        return True

    def _lower(self, load: Load, quarry: Quarry, place_of: Callable[[], Place]) -> Steps[bool]:
        arm, moves, eyes, fault = self._arm, self._moves, self._eyes, NoPlanError("")

        def holds() -> bool:
            quarry.passed(eyes.scene.base_from_tool[0, :3, 3])
            return self._holds()

        for tries in range(_WAYS):
            arm.doing, arm.is_laden, place = "carrying", True, place_of()
            if (
                tries == _WAYS // 2
            ):  # No view has cleared the guesses there, but a person did point.
                eyes.vouch(
                    place.at, float(np.linalg.norm(load.whole - load.foot, axis=1).max()) + _CLEAR
                )
            room, angle = eyes.room(), swing.measure(eyes.scene, load)
            try:
                down = yield from set_down(moves, load, arm.posture, place, room)
                way = yield from self._way(load, angle, down[0], room)
            except NoPlanError as error:
                fault = error
                near = place.at if tries % 2 == 0 else moves.tool(arm.command)[:3, 3]
                if not (yield from eyes.reveal_near(near)) and not (
                    tries or (yield from eyes.reveal(near, HAND_ROOM / 2))
                ):
                    yield from eyes.look(near)
                continue
            last = np.diff(moves.tool(way[-2:])[:, :3, 3], axis=0)[0]
            if angle and len(way) > 2 and np.hypot(*last[:2]) < _ALMOST:
                way, down = way[:-1], np.vstack([way[-2], down])  # It hangs from that height.
            yield from eyes.confirm()
            arm.doing = "carrying"
            if (end := (yield from arm.travel(way, holds))) == End.ARRIVED:
                arm.doing = "placing"
                end = yield from arm.slide((yield from self._laid(load, down)), _NEAR, holds)
                left = np.linalg.norm((moves.tool(arm.command) - moves.tool(down[-1]))[:3, 3])
                # It may land early, on a container's contents or on its own end that hangs.
                early = (
                    _CLEAR
                    + swing.droop(load, angle)
                    + (place.container.rim - place.at[2] if place.container else 0)
                )
                if end == End.ARRIVED or left < (early if end == End.PRESSING else _ALMOST):
                    yield from arm.settle()
                    return True
            if end == End.CALLED_OFF:
                return False
            obstacle = "something unseen" if end == End.PRESSING else arm.obstacle
            fault = NoPlanError(f"the way to the place is blocked by {obstacle}")
        raise fault

    def _way(self, load: Load, angle: float, end: Array, room: Room) -> Work[Array]:
        """With room for a long load to swing either way, or at least as it has swung."""
        arm, ranges = self._arm, [(-swing.WIDEST, swing.WIDEST)] * swing.may_swing(load)
        ranges += [(0.0, float(np.sign(angle) * swing.WIDEST))] * bool(angle)
        for first, last in ranges:
            shape = swing.swept(load, first, last)
            lowest, own = (
                apply(load.base_from_tool, each)[:, 2].min() for each in (shape, load.whole)
            )
            try:
                wide = room.carrying(shape, arm.readings, own - lowest)
                return (yield from find_way(self._moves, arm.posture, end, wide))
            except NoPlanError:
                if not first and abs(angle) > swing.SLIDES:
                    raise
        return (yield from find_way(self._moves, arm.posture, end, room))

    def _laid(self, load: Load, down: Array) -> Steps[Array]:
        """The path `down`, or for a load that hangs, an arc about its low end to the same place."""
        moves, eyes = self._moves, self._eyes
        if not swing.may_swing(load):
            return down
        yield from eyes.look(moves.tool(down[0])[:3, 3], 2, 2)
        if abs(angle := swing.measure(eyes.scene, load)) < swing.SLIDES:
            return down
        shifts = swing.arc(load, angle, moves.tool(down[-1]))
        shifts = np.vstack([shifts[0] + (0, 0, _ALMOST), shifts])
        paths, reached = moves.lines(np.tile(down[-1], (len(shifts), 1)), shifts)
        path = np.vstack([down[0], paths[reached[:, -1], -1]])
        return down if first_contact(path, eyes.room().checker(0.0)) else path

    def _let_go(self, opening: float) -> Steps[None]:
        load, track, self._arm.is_laden = self._hand.load, self._hand.track, False
        self._hand.let_go()
        least = min(self._jaws.gap(self._arm.readings) + _RELEASE / 4, opening - _RELEASE / 2)
        yield from self._arm.grip(opening)
        if _THINNEST < self._jaws.gap(self._arm.readings) < least:
            if load and track:
                self._hand.take(load, track)
            raise NoPlanError(_STUCK)

    def _retreat(self, pick: Pick, quarry: Quarry, lying: Array) -> Steps[None]:
        """From a grasp of a thing whose (N, 3) points were `lying` there."""
        if len(pick.closing) > 1:  # Only there is the hand known to have room to open fully.
            self._hand.let_go()
            self._arm.is_laden = False
            yield from self._arm.slide(np.vstack([self._arm.posture, pick.closing[::-1]]), _NEAR)
        yield from self._let_go(pick.opening)
        yield from self._back_to(pick.approach[0], _AWAY)
        quarry.expect(lying)

    def _back_to(self, posture: Array, speed: float) -> Steps[None]:
        """Straight to where the tool is in a posture, with the fingers as they are."""
        start = self._arm.command
        shift = (self._moves.tool(posture) - self._moves.tool(start))[:3, 3]
        yield from self._arm.slide(self._moves.lines(start[None], shift)[0][0], speed)

    def forget_lost_load(self) -> None:
        """Somebody may have taken it out of the fingers since the last goal."""
        if (load := self._hand.load) and not evidence.is_held(
            self._eyes.scene, load, self._squeeze_now()
        ):
            self._hand.let_go()
            self._arm.is_laden = False

    def _holds(self) -> bool:
        """To open the fingers by mistake would drop it, so they must agree that it has gone."""
        load, scene, squeeze = self._hand.load, self._eyes.scene, self._squeeze_now()
        is_as_before = squeeze > max(self._squeeze / 2, _THINNEST)
        return load is not None and (is_as_before or evidence.is_held(scene, load, squeeze))

    def _squeeze_now(self) -> float:
        """Metres by which the fingers are wider than they are told to be."""
        return self._jaws.gap(self._arm.readings) - self._jaws.gap(self._arm.command)
