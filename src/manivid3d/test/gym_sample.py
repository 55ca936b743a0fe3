"""Somebody else's environment: an arm on a stand is to touch a ball. It uses MuJoCo alone."""

import os

import gymnasium
import mujoco
import numpy as np

MODEL = """
<mujoco>
  <asset><mesh name="wedge" vertex="0 0 0  .08 0 0  0 .08 0  0 0 .1"/></asset>
  <default><geom contype="0" conaffinity="0"/></default>
  <worldbody>
    <geom type="plane" size="0 0 1"/>
    <geom type="box" size=".6 .6 .02" pos=".2 .1 .68"/>
    <geom type="box" size=".1 .1 .1" pos=".4 .1 .8" group="3"/>
    <body name="ball" pos=".4 .1 .73"><freejoint/><geom size=".03"/></body>
    <body pos=".5 -.2 .7"><joint name="door"/><geom type="mesh" mesh="wedge"/></body>
    <body name="base" pos=".1 0 .7" euler="0 0 30">
      <geom type="box" size=".06 .08 .03" pos="0 0 .03"/>
      <body name="stand"><geom type="cylinder" size=".05 .3" pos="0 0 -.35"/></body>
      <body pos="0 0 .06">
        <joint name="waist" axis="0 0 1"/>
        <geom type="box" size=".035 .045 .1" pos="0 0 .1"/>
        <body name="upper" pos="0 .06 .18">
          <joint name="shoulder" axis="0 1 0" ref="20" pos="0 0 .01"/>
          <geom type="capsule" size=".035" fromto="0 0 0 .2 0 .1"/>
          <body name="fore" pos=".2 -.06 .1">
            <joint name="elbow" axis="0 1 0"/>
            <geom type="box" size=".03 .025 .11" pos="0 0 -.09"/>
            <body name="tip" pos="0 0 -.22"><geom type="ellipsoid" size=".02 .03 .04"/></body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
"""


class Touch(gymnasium.Env):
    """An action is the joints' changes, in radians."""

    def __init__(self, near=0.06, loose=False, hidden=0, girth=1.0, stride=0.1, lasts=np.inf):
        print("Environments are chatty.")
        free = '<freejoint/><geom type="box" size=".06'
        self.model = mujoco.MjModel.from_xml_string(
            MODEL.replace('<geom type="box" size=".06', free) if loose else MODEL
        )
        self.model.geom_size[-6:] *= girth
        self.model.geom_group[self.model.ngeom - hidden :] = 3  # MuJoCo does not draw that group.
        self.data, self._near, self._loose = mujoco.MjData(self.model), near, loose
        self._lasts = lasts
        self.action_space = gymnasium.spaces.Box(-stride, stride, (3,))
        state = gymnasium.spaces.Box(-10, 10, (3,), float)
        self.observation_space = gymnasium.spaces.Dict(joints=state, ball=state)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        mujoco.mj_resetData(self.model, self.data)
        heading = self.np_random.uniform(-0.2, 1.2)
        self.data.qpos[:2] = 0.1 + 0.25 * np.cos(heading), 0.25 * np.sin(heading)
        return self._observed(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self._lasts -= 1
        if self._lasts < 0:
            os._exit(1)
        self.data.qpos[-3:] += action
        self.data.qpos[8] += 0.02 * self._loose
        state = self._observed()
        gap = np.linalg.norm(self.data.body("tip").xpos - state["ball"])
        return state, -gap / 0.2, False, False, {"is_success": gap < self._near}

    def _observed(self):
        mujoco.mj_kinematics(self.model, self.data)
        return {"joints": self.data.qpos[-3:].copy(), "ball": self.data.qpos[:3].copy()}


gymnasium.register("Touch-v0", Touch, max_episode_steps=20)
