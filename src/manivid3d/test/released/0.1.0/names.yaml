flags:
  demo: --out --policy --episodes --seed --json
  list: --json
  settings: --json
  train: --out --preset --algo --seed --steps --resume --backend --scene --device --config --set
    --json
  train-viewnet: --out --seed --steps --resume --device --config --set --json
  sweep: --out --seeds --grid --variant --eval --episodes --preset --config --set --address
    --cores --gpus --dry-run --json
  eval: --policy --views --scene --instances --clutter --occlude --robot-model --blind --episodes
    --seed --backend --json
  eval-viewnet: --viewnet --views --scene --frames --seed --json
  preprocess: --camera-info --depth-scale --out --stages --seed --config --set --json
  align: --robot --joints --camera-info --depth-scale --seed --config --set --json
  calibrate: --robot --joints --out --camera-frame --camera-info --depth-scale --seed --config
    --set --json
  inspect: --robot --joints --out --camera-info --depth-scale --seed --config --set --json
  bench: --threads --seconds --json
  doctor: --seconds --json
  bringup: ''
  arm: --seconds --namespace --json
  replay: --task --policy --all-frames --frames-topic --info-topic --joints-topic --out --config
    --set --json
  ros-demo: --episodes --seed --policy --scene --camera-jump --cover-lens --json
settings:
  sac: seed device threads checkpoint_seconds preprocess.max_depth preprocess.plane_threshold
    preprocess.plane_iterations preprocess.planes preprocess.backdrops preprocess.neighbours
    preprocess.std_ratio preprocess.outlier_group preprocess.percentile preprocess.points preprocess.max_dense
    align.tolerance align.min_confidence align.max_tilt align.reach align.points align.refine
    align.search control.rate control.step control.turn control.max_yaw control.guard.speed
    control.guard.ramp control.guard.smoothing control.guard.table control.guard.margin control.guard.workspace
    network.point_width network.features network.hidden scout algo steps worlds views scene
    clean_share lag by_size viewnet backend losses.weight losses.pairs losses.worlds losses.temperature
    losses.orthogonality losses.start losses.ramp losses.beta_min losses.beta_max augment.rotation
    augment.shift augment.scale augment.dropout augment.subsample augment.noise warmup_steps
    steps_per_update batch_size learning_rate discount n_step target_rate temperature target_entropy
    critic_width replay_size
  ppo: seed device threads checkpoint_seconds preprocess.max_depth preprocess.plane_threshold
    preprocess.plane_iterations preprocess.planes preprocess.backdrops preprocess.neighbours
    preprocess.std_ratio preprocess.outlier_group preprocess.percentile preprocess.points preprocess.max_dense
    align.tolerance align.min_confidence align.max_tilt align.reach align.points align.refine
    align.search control.rate control.step control.turn control.max_yaw control.guard.speed
    control.guard.ramp control.guard.smoothing control.guard.table control.guard.margin control.guard.workspace
    network.point_width network.features network.hidden scout algo steps worlds views scene
    clean_share lag by_size viewnet backend losses.weight losses.pairs losses.worlds losses.temperature
    losses.orthogonality losses.start losses.ramp losses.beta_min losses.beta_max augment.rotation
    augment.shift augment.scale augment.dropout augment.subsample augment.noise rollout epochs
    minibatches learning_rate discount gae_lambda clip entropy_bonus critic_width
  viewnet: seed device threads checkpoint_seconds steps scenes scene clean_share batch_size
    learning_rate chamfer_weight network.points network.width
  preprocess: max_depth plane_threshold plane_iterations planes backdrops neighbours std_ratio
    outlier_group percentile points max_dense
  align: tolerance min_confidence max_tilt search preprocess.max_depth preprocess.plane_threshold
    preprocess.plane_iterations preprocess.planes preprocess.backdrops preprocess.neighbours
    preprocess.std_ratio preprocess.outlier_group preprocess.percentile preprocess.points preprocess.max_dense
  eval: views scene instances blind episodes seed backend robot_model
