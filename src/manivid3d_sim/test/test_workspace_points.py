"""What the policy is shown of each task's objects, against the simulator's true shapes."""

from dataclasses import replace

import numpy as np
import pytest

from manivid3d_core import registry
from manivid3d_description.distance import signed_distance
from manivid3d_description.model import box
from manivid3d_description.solids import Figure
from manivid3d_description.surface import body_of
from manivid3d_perception.frames import columns
from manivid3d_perception.pose.aligner import Alignment
from manivid3d_perception.pose.registration import Fit
from manivid3d_perception.preprocess import preprocess
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_perception.scene.selection import Selection
from manivid3d_sim.batch import BatchSim, Purpose, episode_rng
from manivid3d_sim.task import find_task
from manivid3d_sim.training.recipe import fitted_to, train_settings

WORLDS = 8


def pens_beside(sim, world):
    """A pen near each corner of the workspace that has room for it."""
    low, high = np.array(sim.robot.workspace)[:, :2]
    corners = np.array([(x, y, 0.006) for x in (low[0], high[0]) for y in (low[1], high[1])])
    free = corners[signed_distance(sim.seen(world), columns(corners)) > 0.15]
    pens = [box((0.14, 0.012, 0.012), tuple(at)) for at in free]
    return Figure([pens]).place(np.eye(4)[None]) if pens else None


@pytest.mark.parametrize("name", registry.names("task"))
def test_among_pens_each_slot_holds_its_own_object_alone(name):
    task, right = find_task(name), 0
    settings = fitted_to(task, train_settings(task=name))
    sim = BatchSim(task, WORLDS, "paper", threads=1)
    sim.reset(range(WORLDS), [episode_rng(Purpose.EVALUATION, 0, i) for i in range(WORLDS)])
    for world, pose in enumerate(sim.base_from_camera[:, 0]):
        sim.stages[world] = replace(sim.stages[world], scenery=pens_beside(sim, world))
        if sim.colour:  # The pens need colours too.
            sim.colour.reset([world], [np.random.default_rng(world)])
        scene, selection = SceneMap(sim.robot), Selection(sim.robot, settings.align)
        joints, aligned = sim.state.joints[world], Alignment(Fit(pose), 1.0, "")
        surface = body_of(sim.robot).at(joints)
        for seconds in (0.0, 0.1):
            frame = sim.frame(world, seconds)
            scene.update(seen := preprocess(frame, settings.preprocess), surface, joints, Fit(pose))
            objects = selection.update(scene, seen, aligned)
        props, owners, slots = sim.seen(world), sim.objects_seen(world), range(len(task.props))
        gaps = [signed_distance(props.only(owners == k), columns(objects[k])) for k in slots]
        right += all(len(gap) >= 5 and np.abs(gap).max() < 0.012 for gap in gaps)
    assert right >= WORLDS - 1
