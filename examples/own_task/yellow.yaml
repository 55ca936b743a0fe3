layout:
  objects:
    cube: {colour: [0.9, 0.8, 0.15]} # red, green and blue, from 0 to 1
