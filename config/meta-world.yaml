# For `manivid3d train-gym metaworld:Meta-World/MT1 --option env_name=TASK`; see docs/how-to/gym.md.
version: 2
env:
  repeat: 4 # 20 frames a second
  success: success
  tool: hand
  workspace: [-0.4, 0.28, 0, 0.4, 0.97, 0.4] # within the table's low walls
teacher:
  reward_scale: 0.1
