"""Grasps on the two real `tabletop` clouds, as pictures: python benchmarks/tabletop.py FOLDER

They show no robot, so each thing gets the best grasp of a floating hand that opens 8 cm. It writes
a picture of each cloud into the folder, and results/grasps/tabletop.json.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from manivid3d.bench.grasp.choosing import HAND
from manivid3d.bench.harness import data_file
from manivid3d.cli.common import RESULT
from manivid3d.drawing import project
from manivid3d_core.provenance import commit
from manivid3d_core.transforms import apply, compose
from manivid3d_description.model import find_robot
from manivid3d_description.surface import Surface, body_of
from manivid3d_perception.camera import Frame
from manivid3d_perception.pose.registration import Fit
from manivid3d_perception.preprocess import PreprocessSettings, preprocess
from manivid3d_perception.readers import read_cloud
from manivid3d_perception.scene.scene_map import SceneMap
from manivid3d_perception.scene.view import Reach
from manivid3d_policy.pick.bundle import PickBundle
from manivid3d_policy.pick.grasps import Target, fork
from manivid3d_policy.pick.search import Search

CLOUDS = "milk_cartoon_all_small_clorox", "table_scene_mug_stereo_textured"
COLOURS = "orange", "deepskyblue", "limegreen", "violet", "gold"
ROBOT = find_robot("airbot-play")
ZOOM = 5
CRUMB = 40  # points, under which a stereo camera's mismatches are left out


def grasps_on(name: str, picture: Path) -> list[dict[str, Any]]:
    cloud = read_cloud(data_file(f"depth/tabletop/{name}.pcd"))
    seen, model = preprocess(Frame(cloud), PreprocessSettings()), PickBundle.load().model
    *up, height = seen.segmented.plane
    left = np.cross(up, (0, 0, 1)) / np.linalg.norm(np.cross(up, (0, 0, 1)))
    pose = compose(np.array([np.cross(left, up), left, up]), (-0.45, 0, height))
    body, home, scene = body_of(ROBOT), np.array(ROBOT.home), SceneMap(ROBOT, reach=Reach(0.0, 1.0))
    # A map needs a robot, so one stands far out of the picture.
    absent = Surface(body, compose(np.eye(3), (-5, 0, 0)) @ body.frames(home))
    scene.update(seen, absent, home, Fit(pose))
    view, rng = scene.view, np.random.default_rng(0)
    lens, rows = np.diag([ZOOM, ZOOM, 1]) @ view.lens, []
    sheet = Image.new("RGB", (ZOOM * view.width, ZOOM * len(view.shows) // view.width))
    pen, things = ImageDraw.Draw(sheet), [scene.points(t) for t in scene.objects if t.count > CRUMB]
    for index, points in enumerate(things):
        for u, v, _ in project(points, pose, lens).tolist():
            pen.rectangle([u - 1, v - 1, u + 1, v + 1], COLOURS[index % len(COLOURS)])
        others = np.vstack([points[:0], *things[:index], *things[index + 1 :]])
        target = Target.of(points, others, view, rng)
        ((grasp,), (opening,)), (chance,) = Search(target, HAND, model.chances, 0.004, rng).best()
        ends = project(apply(grasp, fork(opening, HAND)), pose, lens)[:, :2]
        for line in ends.reshape(-1, 4).tolist():
            pen.line(line, "white", 3)
        row = {"height": points[:, 2].max(), "grasp_height": grasp[2, 3], "opening": opening}
        row |= {
            "tilt": np.degrees(np.arccos(min(-grasp[2, 2], 1))),
            "chance": model.calibrated(chance),
        }
        rows.append({key: round(float(value), 3) for key, value in row.items()})
    sheet.save(picture)
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    result = {name: grasps_on(name, folder / f"{name}.png") for name in CLOUDS}
    print(result)
    path = Path(__file__).parent / "results/grasps/tabletop.json"
    RESULT.write_json(path, {"commit": commit()} | result)
