"""MuJoCo's own depth rendering, which ours is tested and timed against.

It is set up to be as quick as it can be: depth only, with no lights, shadows, reflections or
multisampling, and no more triangles than a shape needs. MUJOCO_GL picks the OpenGL back end.
"""

from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from manivid3d_core.arrays import Array
from manivid3d_core.errors import MissingDependencyError
from manivid3d_description.load.model_files import compile_look
from manivid3d_description.render import FAR, NEAR

_FLOOR_REACH = 3 * FAR


class MujocoCamera:
    """Sees an `MjSpec`, to which it adds a floor at the height `floor`. Close it after use."""

    def __init__(self, spec: Any, width: int, height: int, floor: float | None = None) -> None:
        if floor is not None:
            plane = mujoco.mjtGeom.mjGEOM_PLANE
            spec.worldbody.add_geom(type=plane, size=[_FLOOR_REACH] * 3, pos=(0, 0, floor))
        self.model = model = compile_look(spec)
        model.vis.global_.offwidth, model.vis.global_.offheight = width, height
        quality, model.vis.headlight.active = model.vis.quality, 0
        quality.offsamples, quality.shadowsize, quality.numquads = 0, 0, 1
        round_ends = [mujoco.mjtGeom.mjGEOM_SPHERE, mujoco.mjtGeom.mjGEOM_CAPSULE]
        round_ends.append(mujoco.mjtGeom.mjGEOM_ELLIPSOID)
        if not np.isin(model.geom_type, [kind.value for kind in round_ends]).any():
            quality.numstacks = 2  # with fewer, cylinders lose their ends
        try:
            self._gl = mujoco.GLContext(width, height)
            self._gl.make_current()
            self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        except Exception as error:  # each back end fails in a way of its own
            raise MissingDependencyError(
                f"MuJoCo cannot render ({error}); it needs manivid3d[opengl], Mesa's OSMesa or "
                "EGL library, and MUJOCO_GL=osmesa or egl"
            ) from None
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self._context.readDepthMap = mujoco.mjtDepthMap.mjDEPTH_ZEROFAR
        self._viewport = mujoco.MjrRect(0, 0, width, height)
        self._raw = np.empty((height, width), np.float32)

    def scene(
        self, joints: Mapping[str, Array | float], world_from_camera: Array, intrinsics: Array
    ) -> Any:
        """The model with its named joints set, seen by a camera with optical axes."""
        data, scene = mujoco.MjData(self.model), mujoco.MjvScene(self.model, self.model.ngeom)
        for name, position in joints.items():
            data.joint(name).qpos = position
        mujoco.mj_kinematics(self.model, data)
        options, shown = mujoco.MjvOption(), mujoco.mjtCatBit.mjCAT_ALL
        options.sitegroup[:] = options.tendongroup[:] = 0
        mujoco.mjv_updateScene(self.model, data, options, None, mujoco.MjvCamera(), shown, scene)
        scene.flags[:], scene.nlight = 0, 0
        for flag in (mujoco.mjtRndFlag.mjRND_CULL_FACE, mujoco.mjtRndFlag.mjRND_SEGMENT):
            scene.flags[flag] = 1  # flat colours spare the shading
        (fx, _, cx), (_, fy, cy), _ = intrinsics
        height, width = self._raw.shape
        for eye in scene.camera:
            eye.pos, eye.forward = world_from_camera[:3, 3], world_from_camera[:3, 2]
            eye.up, eye.frustum_near, eye.frustum_far = -world_from_camera[:3, 1], NEAR, FAR
            eye.frustum_top = NEAR * (cy + 0.5) / fy
            eye.frustum_bottom = NEAR * (cy + 0.5 - height) / fy
            eye.frustum_width = NEAR * width / 2 / fx
            eye.frustum_center = NEAR * ((width - 1) / 2 - cx) / fx
        return scene

    def render(self, scene: Any, out: Array) -> Array:
        """Fill (H, W) float32 `out` as `render_depth` does."""
        mujoco.mjr_render(self._viewport, scene, self._context)
        mujoco.mjr_readPixels(None, self._raw, self._viewport, self._context)
        np.multiply(self._raw[::-1], 1 / NEAR - 1 / FAR, out=out)
        out += 1 / FAR
        return np.divide(self._raw[::-1] > 0, out, out=out)

    def close(self) -> None:
        self._context.free()
        self._gl.free()


def away_from_silhouettes(depth: Array, step: float = 0.01) -> Array:
    """(H, W): the pixels whose neighbours continue their surface to within `step` metres.

    A plane's inverse depth is linear, so a floor counts as continuous however far it recedes.
    """
    w = np.pad(np.divide(1, depth, out=np.zeros(depth.shape), where=depth > 0), 1, "edge")
    pairs = [(w[1:-1, :-2], w[1:-1, 2:]), (w[:-2, 1:-1], w[2:, 1:-1])]
    pairs += [(w[:-2, :-2], w[2:, 2:]), (w[:-2, 2:], w[2:, :-2])]
    bend = np.max([np.abs(a + b - 2 * w[1:-1, 1:-1]) for a, b in pairs], axis=0)
    return np.asarray(bend <= step * w[1:-1, 1:-1] ** 2)
