flags:
  check: --views --scene --config --set --json
  expert: --driver --episodes --out --views --scene --seed --backend --config --set --json
settings:
  sac: control.start align.table control.workspace control.table layout.table.height layout.table.x layout.table.y
    layout.objects.NAME.size layout.objects.NAME.shape layout.objects.NAME.mesh layout.objects.NAME.scale
    layout.objects.NAME.mass layout.objects.NAME.friction layout.objects.NAME.x layout.objects.NAME.y
    layout.objects.NAME.yaw layout.objects.NAME.sizes wander demonstrated
  ppo: control.start align.table control.workspace control.table layout.table.height layout.table.x layout.table.y
    layout.objects.NAME.size layout.objects.NAME.shape layout.objects.NAME.mesh layout.objects.NAME.scale
    layout.objects.NAME.mass layout.objects.NAME.friction layout.objects.NAME.x layout.objects.NAME.y
    layout.objects.NAME.yaw layout.objects.NAME.sizes
  viewnet: large_share margin
  distil: control.start seed device threads checkpoint_seconds preprocess.max_depth preprocess.plane_threshold
    preprocess.plane_iterations preprocess.planes preprocess.backdrops preprocess.neighbours preprocess.std_ratio
    preprocess.outlier_group preprocess.percentile preprocess.points preprocess.max_dense align.tolerance
    align.min_confidence align.max_tilt align.reach align.points align.table align.refine align.search
    control.rate control.step control.turn control.max_yaw control.workspace control.table control.guard.speed
    control.guard.ramp control.guard.smoothing control.guard.table control.guard.margin control.guard.workspace
    network.point_width network.features network.hidden layout.table.height layout.table.x layout.table.y
    layout.objects.NAME.size layout.objects.NAME.shape layout.objects.NAME.mesh layout.objects.NAME.scale
    layout.objects.NAME.mass layout.objects.NAME.friction layout.objects.NAME.x layout.objects.NAME.y
    layout.objects.NAME.yaw layout.objects.NAME.sizes scout algo steps worlds views scene clean_share
    lag by_size viewnet backend losses.weight losses.pairs losses.worlds losses.temperature losses.orthogonality
    losses.start losses.ramp losses.beta_min losses.beta_max augment.rotation augment.shift augment.scale
    augment.dropout augment.subsample augment.noise warmup_steps steps_per_update batch_size learning_rate
    discount n_step target_rate temperature target_entropy critic_width replay_size wander demonstrated
    teacher_share student_steps_per_update student_batch_size student_noise handover
