# docker compose -f docker/compose.yaml run --rm SERVICE [COMMAND]. See docs/how-to/docker.md.
name: manivid3d

x-jazzy: &jazzy
  image: manivid3d:jazzy
  build: { context: .., dockerfile: docker/Dockerfile, target: jazzy }
  init: true
  stop_grace_period: 15s # the driver brakes and the recorder closes its file

x-runs: &runs ../runs:/opt/manivid3d/runs
x-kernels: &kernels kernels:/var/cache/numba # compiled once, not in every container
x-screen: &screen /tmp/.X11-unix:/tmp/.X11-unix:ro

x-environment: &environment
  NUMBA_CACHE_DIR: /var/cache/numba
  DISPLAY: ${DISPLAY:-}
  ROS_DOMAIN_ID: ${ROS_DOMAIN_ID:-0}

# The host's loopback reaches the arm's server, and its shared memory carries the frames. The DDS
# profile still binds 127.0.0.1 only. /dev is mounted so that a camera can be plugged in again.
x-devices: &devices
  network_mode: host
  ipc: host
  device_cgroup_rules:
    - c 81:* rmw # video
    - c 189:* rmw # USB

services:
  sim:
    <<: *jazzy
    profiles: [sim]
    command: [manivid3d, ros-demo]
    network_mode: none
    shm_size: 1gb
    environment: *environment
    volumes: [*runs, *kernels, *screen]

  hardware:
    <<: [*jazzy, *devices]
    profiles: [hardware]
    command: [manivid3d, bringup, "camera:=realsense", "arm:=arm_sdk", "dry_run:=true"]
    environment: *environment
    volumes: [*runs, *kernels, *screen, "/dev:/dev"]

  l515:
    <<: *devices
    profiles: [l515]
    image: manivid3d:l515
    build: { context: .., dockerfile: docker/Dockerfile, target: l515 }
    platform: linux/amd64
    init: true
    environment: *environment
    volumes: ["/dev:/dev"]

  train:
    <<: *jazzy
    profiles: [train]
    image: manivid3d:cuda
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: jazzy
      args: { EXTRAS: "cuda,maniskill" }
    command: [manivid3d, train, cube-lift, --out, runs/cube-lift, --device, cuda]
    shm_size: 2gb
    environment:
      <<: *environment
      NVIDIA_DRIVER_CAPABILITIES: compute,utility,graphics
    volumes: [*runs, *kernels]
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }

volumes:
  kernels:
