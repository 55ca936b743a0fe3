ur5e-2f85:
  workspace:
  - [0.35, -0.22, 0.025]
  - [0.8, 0.22, 0.28]
  camera_distance: 1.4
  links: base shoulder_link upper_arm_link forearm_link wrist_1_link wrist_2_link wrist_3_link
    flange gripper_base_mount gripper_base gripper_right_driver gripper_right_coupler gripper_right_spring_link
    gripper_right_pin gripper_right_follower gripper_right_pad gripper_right_silicone_pad gripper_left_driver
    gripper_left_coupler gripper_left_spring_link gripper_left_pin gripper_left_follower gripper_left_pad
    gripper_left_silicone_pad tool
ur5e-allegro:
  workspace:
  - [0.4, -0.22, 0.026]
  - [0.76, 0.22, 0.28]
  camera_distance: 1.4
  links: base shoulder_link upper_arm_link forearm_link wrist_1_link wrist_2_link wrist_3_link
    flange spacer palm ff_base ff_proximal ff_medial ff_distal ff_tip mf_base mf_proximal mf_medial
    mf_distal mf_tip rf_base rf_proximal rf_medial rf_distal rf_tip th_base th_proximal th_medial
    th_distal th_tip tool
panda-allegro:
  workspace:
  - [0.36, -0.3, 0.026]
  - [0.64, 0.3, 0.26]
  camera_distance: 1.4
  links: link0 link1 link2 link3 link4 link5 link6 link7 flange spacer palm ff_base ff_proximal
    ff_medial ff_distal ff_tip mf_base mf_proximal mf_medial mf_distal mf_tip rf_base rf_proximal
    rf_medial rf_distal rf_tip th_base th_proximal th_medial th_distal th_tip tool
dual-panda:
  workspace:
  - [0.38, -0.5, 0.015]
  - [0.62, 0.4, 0.28]
  camera_distance: 1.4
  links: base giver_link0 giver_link1 giver_link2 giver_link3 giver_link4 giver_link5 giver_link6
    giver_link7 giver_flange giver_hand giver_left_finger giver_right_finger giver_tool taker_link0
    taker_link1 taker_link2 taker_link3 taker_link4 taker_link5 taker_link6 taker_link7 taker_flange
    taker_spacer taker_palm taker_ff_base taker_ff_proximal taker_ff_medial taker_ff_distal taker_ff_tip
    taker_mf_base taker_mf_proximal taker_mf_medial taker_mf_distal taker_mf_tip taker_rf_base
    taker_rf_proximal taker_rf_medial taker_rf_distal taker_rf_tip taker_th_base taker_th_proximal
    taker_th_medial taker_th_distal taker_th_tip taker_tool
