"""Runs copies of a Gymnasium environment for `Environments`, in the environment's own Python.

That Python may have any release of MuJoCo and lack ManiVID-3D, so this file stands alone. A message
is a line of JSON, whose `arrays` names the `.npy` files that follow, each with its length.
"""

import io
import json
import os
import sys
import traceback
from importlib import metadata
from typing import IO, Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

_HIDDEN_GROUP = 3  # MuJoCo draws the groups of geoms below it
_GEOMS = "plane", None, "sphere", "capsule", "ellipsoid", "cylinder", "box", "mesh"  # by mjtGeom
_JOINTS = None, None, "slide", "hinge"  # by mjtJoint


def send(pipe: IO[bytes], message: dict[str, Any]) -> None:
    files = {k: io.BytesIO() for k, value in message.items() if isinstance(value, np.ndarray)}
    for name, file in files.items():
        np.save(file, message[name], allow_pickle=False)
    head = {name: value for name, value in message.items() if name not in files}
    head["arrays"] = {name: file.tell() for name, file in files.items()}
    pipe.write(
        b"".join([json.dumps(head).encode(), b"\n", *(f.getvalue() for f in files.values())])
    )
    pipe.flush()


def receive(pipe: IO[bytes]) -> dict[str, Any]:
    """It raises `EOFError` once the other side has gone."""
    if not (line := pipe.readline()):
        raise EOFError
    head = json.loads(line)
    lengths = head.pop("arrays").items()
    return dict(head, **{name: np.load(io.BytesIO(pipe.read(size))) for name, size in lengths})


def look_of(model: Any) -> str:
    """MJCF that needs no other file, of the bodies, their joints and all that a camera sees.

    The bodies keep their order, and MuJoCo would read the same poses from the same joints.
    """

    def add(parent: Element, tag: str, name: str = "", **values: Any) -> Element:
        words = {key: " ".join(map(str, np.ravel(value).tolist())) for key, value in values.items()}
        return SubElement(parent, tag, words | ({"name": name} if name else {}))

    root = Element("mujoco", model="environment")
    assets, bodies = add(root, "asset"), [add(root, "worldbody")]
    for body in map(model.body, range(1, model.nbody)):
        name, parent = body.name or f"#{body.id}", bodies[body.parentid[0]]
        bodies.append(add(parent, "body", name, pos=body.pos, quat=body.quat))
    for joint in map(model.joint, range(model.njnt)):
        if kind := _JOINTS[joint.type[0]]:
            rest = joint.qpos0 if kind == "slide" else np.degrees(joint.qpos0)
            place = {"pos": joint.pos, "axis": joint.axis, "ref": rest}
            add(bodies[joint.bodyid[0]], "joint", joint.name or f"#{joint.id}", type=kind, **place)
    for geom in map(model.geom, range(model.ngeom)):
        colour = model.mat_rgba[geom.matid[0]] if geom.matid[0] >= 0 else geom.rgba
        kind = _GEOMS[geom.type[0]] if geom.type[0] < len(_GEOMS) else None
        if not kind or geom.group[0] >= _HIDDEN_GROUP or not min(colour[3], geom.rgba[3]):
            continue
        shape = {"size": geom.size}
        if kind == "mesh":
            mesh, shape = model.mesh(geom.dataid[0]), {"mesh": geom.id}
            vertices = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
            faces = model.mesh_face[mesh.faceadr[0] :][: model.mesh_facenum[mesh.id]]
            add(assets, "mesh", str(geom.id), vertex=vertices, face=faces)
        add(bodies[geom.bodyid[0]], "geom", type=kind, pos=geom.pos, quat=geom.quat, **shape)
    return tostring(root, encoding="unicode")


class Server:
    """Actions are flat, and from -1 to 1."""

    def __init__(self, name: str, options: dict[str, Any], seeds: list[int]) -> None:
        import gymnasium

        self._envs: list[Any] = []
        for seed in seeds:
            np.random.seed(seed)  # noqa: NPY002 (Meta-World draws its goals from this generator.)
            env = gymnasium.make(name, disable_env_checker=True, **options)
            self._envs.append(gymnasium.wrappers.FlattenObservation(env))
        self._space: Any = env.action_space
        space = self._space
        if not hasattr(getattr(env.unwrapped, "model", None), "geom_type"):
            raise ValueError("it has no MuJoCo `model` and `data`")
        if not (isinstance(space, gymnasium.spaces.Box) and space.is_bounded()):
            raise ValueError(f"its actions must be a Box with bounds, not {space}")
        self._low, self._span = space.low.ravel(), (space.high - space.low).ravel()
        self._states: list[Any] = [None] * len(seeds)

    def describe(self) -> dict[str, Any]:
        self._envs[0].reset(seed=0)
        model, package = self._envs[0].unwrapped.model, type(self._envs[0].unwrapped).__module__
        providers = metadata.packages_distributions()
        names = [*providers.get("mujoco", ()), *providers.get(package.split(".")[0], ())]
        return {
            "look": look_of(model),
            "bounds": np.array([self._space.low, self._space.high]),
            "addresses": model.jnt_qposadr[model.jnt_type >= _JOINTS.index("slide")],
            "versions": {name: metadata.version(name) for name in names},
        }

    def step(
        self, actions: Any, repeat: int, seeds: list[int | None], success: str
    ) -> dict[str, Any]:
        """A copy that is given a seed starts an episode instead."""
        rows = []
        for env, action, seed in zip(self._envs, actions, seeds, strict=True):
            reward, ended, cut, succeeded = 0.0, False, False, False
            if seed is not None:
                env.unwrapped.np_random = np.random.default_rng(seed)  # Some ignore `seed`.
                state, _ = env.reset(seed=seed)
            action = (self._low + (action + 1) / 2 * self._span).astype(self._space.dtype)
            for _ in range(repeat if seed is None else 0):
                state, earned, ended, cut, info = env.step(action.reshape(self._space.shape))
                if success and success not in info:
                    raise ValueError(f"set env.success to '' or to a key of its info: {list(info)}")
                reward, succeeded = reward + earned / repeat, succeeded or bool(info.get(success))
                if ended or cut:
                    break
            data = env.unwrapped.data
            flags = reward, ended, cut, succeeded
            rows.append(np.hstack([flags, np.c_[data.xpos, data.xquat].ravel(), data.qpos, state]))
        return {"rows": np.array(rows), "bodies": len(data.xpos), "positions": len(data.qpos)}


def main() -> None:
    # What an environment prints goes to standard error.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    try:
        server = Server(**receive(sys.stdin.buffer))
        send(answers, server.describe())
        while True:
            send(answers, server.step(**receive(sys.stdin.buffer)))
    except (EOFError, BrokenPipeError):
        pass
    except Exception as error:  # The environment is anybody's code.
        last = traceback.extract_tb(error.__traceback__)[-1]
        where = "" if last.filename == __file__ else f" ({last.filename}, line {last.lineno})"
        send(answers, {"error": f"{type(error).__name__}: {error}{where}"})


if __name__ == "__main__":
    main()
