version: 1
seed: 0
device: cpu
threads: 1
checkpoint_seconds: 30.0
preprocess:
  max_depth: 2.0
  plane_threshold: 0.02
  plane_iterations: 1000
  planes: 5
  backdrops: true
  neighbours: 30
  std_ratio: 2.0
  outlier_group: 6
  percentile: 5.0
  points: 256
  max_dense: 32768
align:
  tolerance: 0.008
  min_confidence: 0.5
  max_tilt: 0.15
  reach: 0.08
  points: 24
  table: 0.0
  kinds: []
  objects: 0
  object_low: 0.0
  object_high: 2.0
  object_width: 2.0
  refine: true
  search: 150
control:
  rate: 10.0
  step: 0.03
  turn: 0.15
  max_yaw: 0.9
  workspace:
  - 0.17
  - -0.21
  - 0.017
  - 0.43
  - 0.19
  - 0.17
  table: 0.0
  guard:
    speed: 0.35
    ramp: 0.08
    smoothing: 0.1
    table: 0.0
    margin: 0.15
    workspace: null
network:
  point_width: 8
  features: 8
  hidden: 8
layout:
  table:
    height: 0.0
    x: null
    y: null
  objects:
    cube:
      size: null
      shape: null
      mesh: ''
      scale: 1.0
      mass: 0.04
      friction: null
      x: null
      y: null
      yaw: null
      sizes: null
scout: true
algo: distil
steps: 24
worlds: 2
views: orbit
scene: clean
clean_share: 0.8
lag: true
by_size: true
viewnet: viewnet
backend: mujoco
losses:
  weight: 0.002
  pairs: 16
  worlds: 0.25
  temperature: 0.1
  orthogonality: 1.0
  start: 0.2
  ramp: 0.067
  beta_min: 0.0
  beta_max: 1.0
augment:
  rotation: 0.087
  shift: 0.002
  scale: 0.05
  dropout: 0.1
  subsample: 0.1
  noise: 0.0005
warmup_steps: 4
steps_per_update: 2.0
batch_size: 4
learning_rate: 0.002
discount: 0.9
n_step: 2
target_rate: 0.04
temperature: 0.02
target_entropy: -4.0
critic_width: 8
replay_size: 200000
wander: 0.08
demonstrated: 0.0
teacher_share: 0.5
student_steps_per_update: 2.0
student_batch_size: 4
student_noise: 0.2
handover: 0.3
