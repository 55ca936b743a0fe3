format: manivid3d/calibration
version: 1
aligned: true
reason: ''
base_frame: base_link
base_from_camera:
- - -8.151232401384081e-05
  - 0.49892966250171755
  - -0.8666424600989696
  - 1.0785412970187265
- - 0.99999988753755
  - -0.0003642312065274851
  - -0.00030374393500071784
  - 0.00010199215222113433
- - -0.00046720512449058857
  - -0.8666423904084176
  - -0.4989295784409737
  - 0.542261823418759
- - 0.0
  - 0.0
  - 0.0
  - 1.0
depth_correction: 0.99885
noise_mm: 1.61
uncertainty_mm: 1.14
camera_frame: camera_depth_optical_frame
translation:
  x: 1.078541
  y: 0.000102
  z: 0.542262
rotation:
  x: 0.61221163
  y: 0.61209617
  z: -0.35408903
  w: -0.35377418
command: ros2 run tf2_ros static_transform_publisher --x 1.078541 --y 0.000102 --z
  0.542262 --qx 0.61221163 --qy 0.61209617 --qz -0.35408903 --qw -0.35377418 --frame-id
  base_link --child-frame-id camera_depth_optical_frame
frames:
- file: depth.npy
  used: true
  confidence: 0.929
  gap_mm: 0.0
  reason: ''
  joints:
    joint1: 0.08002
    joint2: -1.25691
    joint3: 1.26596
    joint4: 1.5708
    joint5: -1.57984
    joint6: -1.53667
    g2_left_joint: 0.036
