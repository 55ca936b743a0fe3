layout:
  table:
    height: -0.01 # the robot stands on a 1 cm plate
  objects:
    cube:
      shape: cylinder
      size: [0.035, 0.035, 0.05]
      mass: 0.08
      x: [0.24, 0.36]
      y: [-0.15, 0.15]
