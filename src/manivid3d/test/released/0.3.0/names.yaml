flags:
  train-viewnet: --preset
  pretrain: --out --preset --co3d --seed --steps --resume --device --config --set --json
  eval: --yaw
  novel-views: --task --out --image --episodes --seed --json
  probe: --policy --views --episodes --seed --json
  report: --out --export --reference --rename --episodes --max-simulated --no-simulation --json
  import-demos: --out --frames-topic --info-topic --joints-topic --commands-topic --from-motion --keep-unfit --max-gap
    --lead --depth-scale --rectified --allow-repeats --config --set --json
settings:
  bc: seed device threads checkpoint_seconds control.rate control.step control.turn control.max_yaw control.workspace
    control.table control.start control.joints control.joint_step control.guard.speed control.guard.ramp control.guard.smoothing
    control.guard.table control.guard.margin control.guard.workspace layout.table.height layout.table.x layout.table.y
    layout.objects.NAME.size layout.objects.NAME.shape layout.objects.NAME.mesh layout.objects.NAME.scale layout.objects.NAME.mass
    layout.objects.NAME.friction layout.objects.NAME.x layout.objects.NAME.y layout.objects.NAME.yaw layout.objects.NAME.sizes
    algo steps worlds views scene clean_share lag backend preprocess.max_depth preprocess.plane_threshold preprocess.plane_iterations
    preprocess.planes preprocess.backdrops preprocess.neighbours preprocess.std_ratio preprocess.outlier_group preprocess.percentile
    preprocess.points preprocess.max_dense align.tolerance align.min_confidence align.max_tilt align.show align.reach
    align.points align.table align.pose align.refine align.search network.point_width network.features network.hidden
    network.published network.neck network.transformer scout frames proprioception by_size viewnet losses.weight
    losses.pairs losses.worlds losses.temperature losses.invariance losses.orthogonality losses.start losses.ramp
    losses.beta_min losses.beta_max augment.rotation augment.shift augment.scale augment.dropout augment.subsample
    augment.noise demonstrations camera batch_size learning_rate dagger dagger_frames vary.forget vary.turn vary.shift
    vary.twist vary.opening
  dexpoint: seed device threads checkpoint_seconds control.rate control.step control.turn control.max_yaw control.workspace
    control.table control.start control.joints control.joint_step control.guard.speed control.guard.ramp control.guard.smoothing
    control.guard.table control.guard.margin control.guard.workspace layout.table.height layout.table.x layout.table.y
    layout.objects.NAME.size layout.objects.NAME.shape layout.objects.NAME.mesh layout.objects.NAME.scale layout.objects.NAME.mass
    layout.objects.NAME.friction layout.objects.NAME.x layout.objects.NAME.y layout.objects.NAME.yaw layout.objects.NAME.sizes
    algo steps worlds views scene clean_share lag backend preprocess.max_depth preprocess.plane_threshold preprocess.plane_iterations
    preprocess.planes preprocess.backdrops preprocess.neighbours preprocess.std_ratio preprocess.outlier_group preprocess.percentile
    preprocess.points preprocess.max_dense align.tolerance align.min_confidence align.max_tilt align.show align.reach
    align.points align.table align.pose align.refine align.search network.point_width network.features network.hidden
    network.published network.neck network.transformer scout frames proprioception by_size viewnet losses.weight
    losses.pairs losses.worlds losses.temperature losses.invariance losses.orthogonality losses.start losses.ramp
    losses.beta_min losses.beta_max augment.rotation augment.shift augment.scale augment.dropout augment.subsample
    augment.noise warmup_steps steps_per_update batch_size learning_rate discount n_step target_rate temperature
    target_entropy critic_width privileged replay_size wander demonstrated teacher_share student_steps_per_update
    student_batch_size student_noise handover teacher imagined
  distil: control.joints control.joint_step align.show align.pose network.published network.neck network.transformer
    frames proprioception losses.invariance privileged teacher
  dp3: seed device threads checkpoint_seconds control.rate control.step control.turn control.max_yaw control.workspace
    control.table control.start control.joints control.joint_step control.guard.speed control.guard.ramp control.guard.smoothing
    control.guard.table control.guard.margin control.guard.workspace layout.table.height layout.table.x layout.table.y
    layout.objects.NAME.size layout.objects.NAME.shape layout.objects.NAME.mesh layout.objects.NAME.scale layout.objects.NAME.mass
    layout.objects.NAME.friction layout.objects.NAME.x layout.objects.NAME.y layout.objects.NAME.yaw layout.objects.NAME.sizes
    algo steps worlds views scene clean_share lag backend preprocess.max_depth preprocess.plane_threshold preprocess.plane_iterations
    preprocess.planes preprocess.backdrops preprocess.neighbours preprocess.std_ratio preprocess.outlier_group preprocess.percentile
    preprocess.points preprocess.max_dense align.tolerance align.min_confidence align.max_tilt align.show align.reach
    align.points align.table align.pose align.refine align.search network.point_width network.features network.hidden
    network.published network.neck network.transformer scout frames proprioception by_size viewnet losses.weight
    losses.pairs losses.worlds losses.temperature losses.invariance losses.orthogonality losses.start losses.ramp
    losses.beta_min losses.beta_max augment.rotation augment.shift augment.scale augment.dropout augment.subsample
    augment.noise demonstrations camera batch_size learning_rate diffusion.horizon diffusion.observations diffusion.executed
    diffusion.point_widths diffusion.features diffusion.widths diffusion.kernel diffusion.embedding diffusion.levels
    diffusion.passes
  drqv2: seed device threads checkpoint_seconds control.rate control.step control.turn control.max_yaw control.workspace
    control.table control.start control.joints control.joint_step control.guard.speed control.guard.ramp control.guard.smoothing
    control.guard.table control.guard.margin control.guard.workspace layout.table.height layout.table.x layout.table.y
    layout.objects.NAME.size layout.objects.NAME.shape layout.objects.NAME.mesh layout.objects.NAME.scale layout.objects.NAME.mass
    layout.objects.NAME.friction layout.objects.NAME.x layout.objects.NAME.y layout.objects.NAME.yaw layout.objects.NAME.sizes
    algo steps worlds views scene clean_share lag backend preprocess.max_depth preprocess.plane_threshold preprocess.plane_iterations
    preprocess.planes preprocess.backdrops preprocess.neighbours preprocess.std_ratio preprocess.outlier_group preprocess.percentile
    preprocess.points preprocess.max_dense align.tolerance align.min_confidence align.max_tilt align.show align.reach
    align.points align.table align.pose align.refine align.search network.point_width network.features network.hidden
    network.published network.neck network.transformer scout frames proprioception by_size viewnet losses.weight
    losses.pairs losses.worlds losses.temperature losses.invariance losses.orthogonality losses.start losses.ramp
    losses.beta_min losses.beta_max augment.rotation augment.shift augment.scale augment.dropout augment.subsample
    augment.noise warmup_steps steps_per_update batch_size learning_rate anneal discount n_step target_rate noise_start
    noise_end noise_steps noise_clip saturation replay_size projection anchored random_share
  maniwhere: seed device threads checkpoint_seconds control.rate control.step control.turn control.max_yaw control.workspace
    control.table control.start control.joints control.joint_step control.guard.speed control.guard.ramp control.guard.smoothing
    control.guard.table control.guard.margin control.guard.workspace layout.table.height layout.table.x layout.table.y
    layout.objects.NAME.size layout.objects.NAME.shape layout.objects.NAME.mesh layout.objects.NAME.scale layout.objects.NAME.mass
    layout.objects.NAME.friction layout.objects.NAME.x layout.objects.NAME.y layout.objects.NAME.yaw layout.objects.NAME.sizes
    algo steps worlds views scene clean_share lag backend image.size image.fov image.frames image.depth encoder.model
    encoder.width encoder.layers encoder.strided encoder.stages encoder.dense encoder.normalise encoder.centre encoder.transformers
    keypoints features neck hidden proprioception variety augment.shift augment.brightness augment.contrast augment.saturation
    augment.hue augment.spectrum weights frozen encoder_share bfloat16 warmup_steps steps_per_update batch_size
    learning_rate anneal discount n_step target_rate privileged replay_size contrast.weight contrast.feature_weight
    contrast.temperature contrast.projection contrast.start curriculum.start curriculum.rate random_share noise_end
    noise_steps noise_clip saturation
  maniwhere-3d: seed device threads checkpoint_seconds control.rate control.step control.turn control.max_yaw control.workspace
    control.table control.start control.joints control.joint_step control.guard.speed control.guard.ramp control.guard.smoothing
    control.guard.table control.guard.margin control.guard.workspace layout.table.height layout.table.x layout.table.y
    layout.objects.NAME.size layout.objects.NAME.shape layout.objects.NAME.mesh layout.objects.NAME.scale layout.objects.NAME.mass
    layout.objects.NAME.friction layout.objects.NAME.x layout.objects.NAME.y layout.objects.NAME.yaw layout.objects.NAME.sizes
    algo steps worlds views scene clean_share lag backend preprocess.max_depth preprocess.plane_threshold preprocess.plane_iterations
    preprocess.planes preprocess.backdrops preprocess.neighbours preprocess.std_ratio preprocess.outlier_group preprocess.percentile
    preprocess.points preprocess.max_dense align.tolerance align.min_confidence align.max_tilt align.show align.reach
    align.points align.table align.pose align.refine align.search network.point_width network.features network.hidden
    network.published network.neck network.transformer scout frames proprioception by_size viewnet losses.weight
    losses.pairs losses.worlds losses.temperature losses.invariance losses.orthogonality losses.start losses.ramp
    losses.beta_min losses.beta_max augment.rotation augment.shift augment.scale augment.dropout augment.subsample
    augment.noise warmup_steps steps_per_update batch_size learning_rate discount n_step target_rate temperature
    target_entropy critic_width privileged replay_size wander demonstrated teacher_share student_steps_per_update
    student_batch_size student_noise handover teacher feature_weight
  ppo: control.joints control.joint_step align.show align.pose network.published network.neck network.transformer
    frames proprioception losses.invariance
  rl3d: seed device threads checkpoint_seconds control.rate control.step control.turn control.max_yaw control.workspace
    control.table control.start control.joints control.joint_step control.guard.speed control.guard.ramp control.guard.smoothing
    control.guard.table control.guard.margin control.guard.workspace layout.table.height layout.table.x layout.table.y
    layout.objects.NAME.size layout.objects.NAME.shape layout.objects.NAME.mesh layout.objects.NAME.scale layout.objects.NAME.mass
    layout.objects.NAME.friction layout.objects.NAME.x layout.objects.NAME.y layout.objects.NAME.yaw layout.objects.NAME.sizes
    algo steps worlds views scene clean_share lag backend image.size image.fov image.frames image.depth encoder.model
    encoder.width encoder.layers encoder.strided encoder.stages encoder.dense encoder.normalise encoder.centre encoder.transformers
    keypoints features neck hidden proprioception variety augment.shift augment.brightness augment.contrast augment.saturation
    augment.hue augment.spectrum weights frozen encoder_share bfloat16 warmup_steps steps_per_update batch_size
    learning_rate anneal discount n_step target_rate privileged replay_size temperature voxels.depth voxels.doublings
    voxels.channels voxels.refined voxels.decoder voxels.pose pretrained finetune_scale finetune_rate finetune_batch
    phi
  sac: control.joints control.joint_step align.show align.pose network.published network.neck network.transformer
    frames proprioception losses.invariance privileged
  sac-image: seed device threads checkpoint_seconds control.rate control.step control.turn control.max_yaw control.workspace
    control.table control.start control.joints control.joint_step control.guard.speed control.guard.ramp control.guard.smoothing
    control.guard.table control.guard.margin control.guard.workspace layout.table.height layout.table.x layout.table.y
    layout.objects.NAME.size layout.objects.NAME.shape layout.objects.NAME.mesh layout.objects.NAME.scale layout.objects.NAME.mass
    layout.objects.NAME.friction layout.objects.NAME.x layout.objects.NAME.y layout.objects.NAME.yaw layout.objects.NAME.sizes
    algo steps worlds views scene clean_share lag backend image.size image.fov image.frames image.depth encoder.model
    encoder.width encoder.layers encoder.strided encoder.stages encoder.dense encoder.normalise encoder.centre encoder.transformers
    keypoints features neck hidden proprioception variety augment.shift augment.brightness augment.contrast augment.saturation
    augment.hue augment.spectrum weights frozen encoder_share bfloat16 warmup_steps steps_per_update batch_size
    learning_rate anneal discount n_step target_rate privileged replay_size temperature
  sac-imagenet: seed device threads checkpoint_seconds control.rate control.step control.turn control.max_yaw control.workspace
    control.table control.start control.joints control.joint_step control.guard.speed control.guard.ramp control.guard.smoothing
    control.guard.table control.guard.margin control.guard.workspace layout.table.height layout.table.x layout.table.y
    layout.objects.NAME.size layout.objects.NAME.shape layout.objects.NAME.mesh layout.objects.NAME.scale layout.objects.NAME.mass
    layout.objects.NAME.friction layout.objects.NAME.x layout.objects.NAME.y layout.objects.NAME.yaw layout.objects.NAME.sizes
    algo steps worlds views scene clean_share lag backend image.size image.fov image.frames image.depth encoder.model
    encoder.width encoder.layers encoder.strided encoder.stages encoder.dense encoder.normalise encoder.centre encoder.transformers
    keypoints features neck hidden proprioception variety augment.shift augment.brightness augment.contrast augment.saturation
    augment.hue augment.spectrum weights frozen encoder_share bfloat16 warmup_steps steps_per_update batch_size
    learning_rate anneal discount n_step target_rate privileged replay_size temperature
  viewnet: views schedule square_root network.published
  pretrain: seed device threads checkpoint_seconds image.size image.fov image.frames image.depth encoder.model encoder.width
    encoder.layers encoder.strided encoder.stages encoder.dense encoder.normalise encoder.centre encoder.transformers
    voxels.depth voxels.doublings voxels.channels voxels.refined voxels.decoder voxels.pose steps batch_size learning_rate
    anneal bfloat16 interval co3d categories tasks views sequences frames stride
  eval: yaw
