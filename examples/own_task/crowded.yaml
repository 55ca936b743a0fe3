layout:
  objects:
    cube: {x: 0.36, y: 0.14}
  others:
    bottle: {size: [0.06, 0.06, 0.2], mass: 0.3, x: 0.38, y: 0.08}
    spare: {like: cube, count: 2}
