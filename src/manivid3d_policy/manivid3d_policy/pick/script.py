"""What the arm does for one goal, as one script that pauses at every tick.

It looks, plans, takes the thing, carries it, and looks again. Whatever goes wrong on the way, it
comes back to the look. It moves only for a plan, or to uncover what it hides.
"""

from collections.abc import Callable

import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.transforms import apply
from manivid3d_perception.scene.tracks import ALOFT, Track
from manivid3d_policy.pick import evidence
from manivid3d_policy.pick.bystanders import Bystanders
from manivid3d_policy.pick.containers import container_around
from manivid3d_policy.pick.following import End, Follower, Steps
from manivid3d_policy.pick.handling import Handling, NotDeliveredError
from manivid3d_policy.pick.load import is_long
from manivid3d_policy.pick.looking import HAND_ROOM, Looking
from manivid3d_policy.pick.moves import PLANNING, Moves, NoPlanError
from manivid3d_policy.pick.pipeline import PickPipeline
from manivid3d_policy.pick.placing import Place
from manivid3d_policy.pick.planning import Pick, PickPlanner, seen_beside
from manivid3d_policy.pick.pointing import Spot
from manivid3d_policy.pick.quarry import Quarry
from manivid3d_policy.pick.table import check_table

_GRASPS = 4  # that may fail on one thing
_PLANS = 12  # that are made for one thing, since a plan is also dropped when the scene changes
_SECOND_LOOKS = 2  # after which a thing with no plan is given up
_LONGER = 10  # frames of such a look, at least
_WORSE = 0.3  # the loss of chance at which a grasp is planned anew, from just before it
_DOUBTS = 2  # plans of which that is asked; later ones are followed through
_BORDER = 0.015  # metres around a thing that must show, for all of it to be known
_REGION = 0.15  # metres around the workspace in which it chooses things by itself
_SMALLEST = 12  # points of such a thing
_AJAR = 0.003  # metres from both their ends at which fingers may be holding something
_AHEAD = 0.02  # metres from the tool at which a thing in the fingers shows
_RISEN = 0.03  # metres over its top at which a thing that was let go has come up with the hand
_NO_PIECE = 0.035  # metres of height from which a thing that stood apart is no piece of the target
_UNPLACED = 0.07  # metres of a thing that do not show, from which its middle may be off its place
_GONE = "the thing has gone"
_ENDS = {End.PRESSING: "the hand landed on something", End.CALLED_OFF: "it was moved"}


class Script:
    """`Looking` explains `is_confirmed`."""

    def __init__(
        self,
        pipeline: PickPipeline,
        moves: Moves,
        planner: PickPlanner,
        arm: Follower,
        is_confirmed: Callable[[], bool],
    ) -> None:
        self._pipeline, self._moves, self._planner, self._arm = pipeline, moves, planner, arm
        self._eyes = Looking(pipeline, moves, arm, is_confirmed)
        self.handling = Handling(moves, arm, pipeline.hand, self._eyes)
        self.pick: Pick | None = None
        """The latest plan."""
        self.moved = 0
        """How many things have been put in their place."""
        self._bystanders = Bystanders()
        self._is_clearing = False
        self._given_up: list[Array] = []  # the middles of things that it chose, and could not move

    def run(self, clear: bool) -> Steps[None]:
        """It ends when the goal is seen to be reached, or else raises `NoPlanError`."""
        pick, place, hand = self._pipeline.pick, self._pipeline.place, self._pipeline.hand
        self._is_clearing = clear
        self._arm.doing, self._arm.is_laden = "looking", hand.load is not None
        yield from self._eyes.look(pick.at if pick else None)
        check_table(self._eyes.scene, self._moves.model.robot)
        if place:  # A place that will not do is refused before anything is tried.
            self._place()
        self.handling.forget_lost_load()
        if hand.track:
            if pick or not place:
                raise NoPlanError("the gripper holds a thing; give only a place, to put it down")
            quarry = Quarry(self._pipeline, hand.track)
            if not (yield from self._deliver(quarry)):
                yield from self._move(quarry)
        elif self.is_something_in_hand(or_on_table=not (pick or clear)):
            raise NoPlanError("there is a thing between the fingers; take it out")
        elif pick:
            yield from self._move(Quarry(self._pipeline, (yield from self._find(pick))))
        elif not clear:
            yield from self._move_easiest()
        if clear:
            yield from self._clear()
        elif self._bystanders.have_moved(self._eyes.scene):
            raise NoPlanError("it has moved the thing, but another has moved too")

    def is_something_in_hand(self, or_on_table: bool = False) -> bool:
        """Whether the fingers seem to hold a thing in the air, which no known grasp has taken."""
        jaws, readings = self._moves.jaws, self._arm.readings
        if not _AJAR < jaws.gap(readings) < jaws.gripper.opening - _AJAR:
            return False
        scene, tool = self._eyes.scene, self._moves.tool(readings)
        # The fingers hide what is between them, so the part that shows lies beyond their tips.
        beyond, lowest = apply(tool, np.array([[0, 0, _AHEAD]]))[0], scene.table + ALOFT
        for track in (t for t in scene.objects if t.count > _SMALLEST and t.is_compact):
            is_near = track.encloses(beyond, _BORDER) and (or_on_table or track.box[0, 2] > lowest)
            if track.appeared_in_hand or is_near:
                return True
        return False

    def _clear(self) -> Steps[None]:
        """Move every thing into the container, the easiest first."""
        if not self._place().container:
            yield from self._eyes.reveal(self._place().at, 1.5 * HAND_ROOM)
        scene, (at, box) = self._eyes.scene, self._place()
        if not (box := box or container_around(at, seen_beside(scene, None), scene.table)):
            raise NoPlanError(
                "the camera shows no box or bowl at the place, to clear the table into"
            )
        self._pipeline.filling, reason, lost = Place(np.append(at[:2], scene.table), box), "", 0
        while (yield from self._loose()):
            try:
                yield from self._move_easiest()
            except NoPlanError as fault:
                if self._pipeline.hand.load:
                    raise
                reason, lost = str(fault), lost + (str(fault) == _GONE)
        given_up, self._given_up = len(self._given_up), []
        if left := max(len((yield from self._loose())), given_up, lost):
            raise NoPlanError(f"it has moved {self.moved} and left {left}: {reason}")

    def _move_easiest(self) -> Steps[None]:
        chances, faults = {}, []
        for track in (yield from self._loose()):
            if track.count:
                chances[track] = self._planner.best_chance(self._eyes.scene, track)
                yield PLANNING
        for track in sorted(chances, key=chances.__getitem__, reverse=True):
            if not track.count:  # It was a piece of another.
                continue
            grasps, quarry = self.handling.grasps, Quarry(self._pipeline, track)
            try:
                yield from self._move(quarry)
            except NoPlanError as error:
                self._given_up.append(quarry.middle)
                if self.handling.grasps > grasps:
                    raise
                faults.append(error)
            else:
                self._given_up.clear()  # It may have stood in their way.
                return
        raise faults[0] if faults else NoPlanError("it sees no thing in or near the workspace")

    def _loose(self) -> Steps[list[Track]]:
        """The things that it may choose by itself. If none shows, it looks behind the arm."""
        low, high = np.add(self._moves.model.robot.workspace, [[-_REGION], [_REGION]])[:, :2]
        for is_last in (False, True):
            scene, place = self._eyes.scene, self._place() if self._pipeline.place else None
            things = [
                track
                for track in scene.objects
                if track.is_compact
                and track.count >= _SMALLEST
                and ((low < track.centre[:2]) & (track.centre[:2] < high)).all()
                and not any(track.encloses(middle, _BORDER / 2) for middle in self._given_up)
                and not (place and evidence.is_at(scene, track, place))
            ]
            if things or is_last or not (blind := scene.blind_spots.places).size:
                break
            yield from self._eyes.reveal(np.median(blind, axis=1), HAND_ROOM)
        return things

    def _find(self, spot: Spot) -> Steps[Track]:
        for _ in range(_SECOND_LOOKS):
            try:
                return spot.track(self._eyes.scene)
            except NoPlanError:
                if spot.fault:
                    raise
            hidden = spot.hidden_place(self._eyes.scene)
            if hidden is None or not (yield from self._eyes.reveal(hidden, HAND_ROOM / 2)):
                yield from self._eyes.look(spot.at, _LONGER)
        if spot.at is not None and not spot.is_found(self._eyes.scene):
            yield from self._eyes.stare(spot.at, lambda: spot.is_found(self._eyes.scene))
        return spot.track(self._eyes.scene, thin=True)

    def _move(self, quarry: Quarry) -> Steps[None]:
        """To the place, or else into the air."""
        eyes, failed, reason, looks = self._eyes, list[Array](), "", 0
        for plans in range(_PLANS):
            track, self._arm.doing = (yield from self._in_sight(quarry)), "planning"
            place = self._place() if self._pipeline.place else None
            may_tell = failed and place and (place.container or quarry.is_whole)
            if place and may_tell and evidence.has_arrived(eyes.scene, track, place):
                self._arrived()  # It fell into its place.
                return
            try:
                start, effort = self._arm.posture, 1 + looks
                plan = self._planner.plan(
                    eyes.scene, track, eyes.room(), start, place, failed, effort
                )
                self.pick = pick = yield from plan
            except NoPlanError:
                if (looks := looks + 1) > _SECOND_LOOKS:
                    raise
                if not (yield from eyes.reveal_near(quarry.middle)):
                    yield from eyes.look(quarry.middle, _LONGER)
                continue
            if not (reason := (yield from self._try(pick, quarry, failed, plans < _DOUBTS))):
                return
            if len(failed) >= _GRASPS:
                break
            yield from eyes.look(quarry.middle, most=_LONGER)
            if (
                failed
                and not self._is_clearing
                and self._bystanders.have_moved(eyes.scene, _NO_PIECE)
            ):
                # What has been knocked over is easily taken for the thing itself.
                raise NoPlanError(f"{reason}, and another thing has moved")
        raise NoPlanError(f"it has tried {max(len(failed), 1)} times, and the last time {reason}")

    def _try(self, pick: Pick, quarry: Quarry, failed: list[Array], may_doubt: bool) -> Steps[str]:
        """Follow a plan; why that failed, or nothing. `failed` gains a grasp that is to blame."""
        scene, handling = self._eyes.scene, self.handling
        self._bystanders.note(scene, quarry.track)
        eye = scene.view.base_from_camera[:3, 3]
        if (end := (yield from handling.come_near(pick, quarry))) == End.ARRIVED:
            # The camera may have seen the thing from another side by now.
            track = quarry.find()
            if track and may_doubt and self._is_outdated(pick, track, eye):
                return "it was not as it had seemed"
            end = yield from handling.reach_in(pick, quarry)
        if end != End.ARRIVED:
            failed += [pick.base_from_tool] * (end == End.PRESSING)
            return _ENDS.get(end, f"the way was blocked by {self._arm.obstacle}")
        self._bystanders.review(scene, quarry.points)
        reason = yield from handling.take(pick, quarry)
        try:
            if not reason and self._pipeline.place and not (yield from self._deliver(quarry)):
                reason = "it fell, or did not stay at its place"
        except NotDeliveredError as fault:
            if failed:
                raise
            reason = str(fault)
        failed += [pick.base_from_tool] * bool(reason)
        return reason

    def _is_outdated(self, pick: Pick, track: Track, eye: Array) -> bool:
        """`eye` is the camera's (3,) place at the plan. From there, the hand only hides more."""
        scene = self._eyes.scene
        if evidence.is_larger(scene, track, apply(pick.load.base_from_tool, pick.load.seen)):
            return True
        is_new = np.linalg.norm(scene.view.base_from_camera[:3, 3] - eye) > HAND_ROOM
        return bool(is_new and self._planner.chance_of(pick, scene, track) < pick.chance - _WORSE)

    def _in_sight(self, quarry: Quarry) -> Steps[Track]:
        """The chosen thing, wherever it now is, with the arm out of the camera's way."""
        for _ in range(_SECOND_LOOKS):
            if not (track := quarry.find()):
                if not (yield from self._eyes.reveal(quarry.middle, HAND_ROOM)):
                    yield from self._eyes.look(quarry.middle, _LONGER)
            elif (quarry.is_whole and track.is_distinct and track.arrived <= track.born) or not (
                yield from self._eyes.reveal(quarry.middle, quarry.reach + _BORDER)
            ):  # It was once in full view.
                return track
        if not (track := quarry.find()) and self.pick:
            yield from self._eyes.go_back(self.pick.way[0], quarry.middle)
            track = quarry.find()
        if not track:
            yield from self._eyes.stare(quarry.middle, quarry.sighted)
            track = quarry.find()
        if not track:
            raise NoPlanError(_GONE)
        return track

    def _deliver(self, quarry: Quarry) -> Steps[bool]:
        """Put the load in its place; whether it is then there, as far as the camera can tell."""
        if not (yield from self.handling.put(quarry, self._place)):
            return False
        eyes, place, put = self._eyes, self._place(), quarry.points
        self._arm.doing, was_partial = "checking", quarry.missing > _UNPLACED
        if (
            place.container
            or evidence.share_behind_robot(eyes.scene, put) < 0.25
            or not (yield from eyes.reveal(quarry.middle, quarry.radius, _LONGER))
        ):
            yield from eyes.look(place.at, most=_LONGER)
        track = quarry.find() if is_long(put) and not place.container else quarry.sighted()
        is_larger = track and evidence.is_larger(eyes.scene, track, put)
        # A long thing may have swung, and still cover most of the places at which it is expected.
        has_swung = track and is_long(put) and not evidence.lies_on(eyes.scene, track, put)
        is_vague = is_larger or has_swung
        if not (place.container or is_vague) and evidence.shows_at(eyes.scene, put):
            is_there = True
        elif track and track.seen == eyes.scene.seconds:  # What is only remembered proves nothing.
            is_there = evidence.has_arrived(eyes.scene, track, place)
            heights = eyes.scene.points(track, hidden=False)[:, 2]
            if is_there and (heights > put[:, 2].max() + _RISEN).sum() > len(heights) / 10:
                raise NoPlanError("the thing hangs on the open fingers; take it off")
        elif place.container:  # The fingers held it all the way down, and a wall now hides it.
            is_inside = place.container.holds(put[::4], walls=False).mean() > 0.5
            is_there = bool(is_inside) or not evidence.has_moved(eyes.scene, put)
        elif is_long(put) or evidence.has_moved(eyes.scene, put):
            is_there = False
        else:  # It may as well have come up with the hand, or rolled away.
            raise NoPlanError("it has let go at the place, but the camera does not show the thing")
        if is_there and was_partial and not (place.container or quarry.is_whole):
            raise NoPlanError(
                "a part of the thing is at the place, but its other end does not show"
            )
        if is_there:
            self._arrived()
        return is_there

    def _arrived(self) -> None:
        self.moved, self._pipeline.target = self.moved + 1, None
        self._eyes.scene.release()
        self._eyes.relax()

    def _place(self) -> Place:
        spot, scene = self._pipeline.place, self._eyes.scene
        assert spot is not None
        target = self._pipeline.target
        try:
            place = self._pipeline.filling or spot.place(scene, seen_beside(scene, target))
        except NoPlanError:
            if target and spot.at is not None and target.encloses(spot.at, _BORDER):
                why = "is on the thing itself, or on one that touches it"
                raise NoPlanError(f"{spot.pointer} {why}") from None
            raise
        self._pipeline.filling = place if place.container else None
        return place
