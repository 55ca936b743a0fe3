"""Carries a trained policy over to another arm.

The actor sees objects from its tool and moves that tool, so it knows little of its arm. What
changes is the robot, the workspace, and the ViewNet.
"""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from manivid3d_core.bundles import Manifest, is_bundle
from manivid3d_core.cache import cache_folder, locked
from manivid3d_core.errors import InputError
from manivid3d_core.registry import PICK
from manivid3d_description.model import Robot
from manivid3d_description.stored import bundle_robot, fingerprint
from manivid3d_description.workspace_map import WorkspaceMap, require_like_hands
from manivid3d_perception.viewnet.estimator import PoseEstimator, share_viewnet
from manivid3d_policy.agent import open_policy
from manivid3d_policy.bundle import ACTOR_FILE, Bundle
from manivid3d_policy.pick.bundle import MODEL_FILE, PickBundle
from manivid3d_policy.settings import AgentSettings


def bundle_for(folder: Path, robot: str | None) -> Path:
    """The bundle in `folder` if it is that robot's, or else a copy for that robot in the cache."""
    if not robot:
        return folder
    from manivid3d_description.load.robot_files import load_robot  # It imports MuJoCo.

    if fingerprint(model := load_robot(robot)) == fingerprint(bundle_robot(folder)):
        return folder
    is_pick = Manifest.read(folder).agent == PICK
    bundle = PickBundle.load(folder).for_robot(model) if is_pick else _retargeted(folder, model)
    weights = (folder / (MODEL_FILE if is_pick else ACTOR_FILE)).read_bytes()
    parts = bundle.settings, bundle.provenance, bundle.viewnet.provenance, fingerprint(model)
    key = hashlib.sha256(repr(parts).encode() + weights).hexdigest()
    with locked(copy := cache_folder("bundles", key[:16])):
        if not is_bundle(copy):
            bundle.save(copy)
    return copy


def _retargeted(folder: Path, robot: Robot) -> Bundle:
    bundle, subject = open_policy(folder), f"the policy in {folder}"
    remedy = f"run `manivid3d train {bundle.task} --robot` for it"
    if (
        not isinstance(bundle, Bundle)
        or bundle.settings.align.show != "objects"
        or bundle.settings.control.joints
    ):
        raise InputError(
            f"{subject} sees {bundle.robot.name} or steers its joints, so it cannot run "
            f"{robot.name}; {remedy}"
        )
    require_like_hands(bundle.robot, robot, subject)
    opening, trained = (each.arms[0].max_opening for each in (robot, bundle.robot))
    # A kind's width is from corner to corner, and fingers close on its faces.
    widths = [kind.width / np.sqrt(2) for kind in bundle.settings.align.kinds if kind.carried]
    if any(opening < width < trained for width in widths):
        raise InputError(
            f"{subject} handles things that are too wide for the {1e3 * opening:.0f} mm gripper of "
            f"{robot.name}; {remedy}"
        )
    if share_viewnet(bundle.robot, robot):
        viewnet = PoseEstimator.load(folder, robot)
    else:
        viewnet = PoseEstimator.find(robot)
    settings = bundle.settings.updated(_changes(bundle.settings, bundle.robot, robot))
    provenance = {"trained_on": bundle.robot.name} | bundle.provenance
    return replace(bundle, settings=settings, viewnet=viewnet, provenance=provenance)


def _changes(settings: AgentSettings, source: Robot, target: Robot) -> dict[str, Any]:
    """The settings that are places. Objects keep their sizes, which the actor has learned.

    The guard's box stays too, since it states a fact of the user's bench, such as a wall.
    """
    onto, control = WorkspaceMap(source.workspace, target.workspace), settings.control
    changes = {
        "trained_in": settings.trained_in or np.ravel(source.workspace).tolist(),
        "layout.scale": settings.layout.scale or 1.0,
        "preprocess.max_depth": max(settings.preprocess.max_depth, target.max_depth),
        "control.start": control.start and onto.place(control.start, control.table),
        "control.workspace": control.workspace and onto.box(control.workspace),
    }
    for section in ("objects", "others"):
        for name, stated in getattr(settings.layout, section).items():
            moved = onto.level(np.transpose([stated.x or (0, 0), stated.y or (0, 0)])).T.tolist()
            changes[f"layout.{section}.{name}.x"] = stated.x and moved[0]
            changes[f"layout.{section}.{name}.y"] = stated.y and moved[1]
    return changes
