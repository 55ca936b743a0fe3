format: manivid3d/calibration
version: 1
aligned: true
reason: ''
base_frame: base_link
base_from_camera:
- - -0.7733437765730419
  - 0.42009549137769026
  - -0.4748254541589961
  - 0.7700831801438623
- - 0.6098156867009507
  - 0.28806743372457444
  - -0.7383372627785032
  - 0.7312982412665262
- - -0.1733904019523366
  - -0.8605445220685335
  - -0.4789559689895022
  - 0.5676289358464794
- - 0.0
  - 0.0
  - 0.0
  - 1.0
depth_correction: 1.00062
noise_mm: 1.44
uncertainty_mm: 0.83
camera_frame: camera_depth_optical_frame
translation:
  x: 0.770083
  y: 0.731298
  z: 0.567629
rotation:
  x: 0.32308852
  y: 0.79692647
  z: -0.50157759
  w: -0.09456175
command: ros2 run tf2_ros static_transform_publisher --x 0.770083 --y 0.731298 --z
  0.567629 --qx 0.32308852 --qy 0.79692647 --qz -0.50157759 --qw -0.09456175 --frame-id
  base_link --child-frame-id camera_depth_optical_frame
frames:
- file: frame.npy
  used: true
  confidence: 0.997
  gap_mm: 0.0
  reason: ''
