# Build from the repository's root, or through compose.yaml. docs/how-to/docker.md describes both images.

# The L515's last library release has no wheel for Jazzy's Python 3.12, so this image has
# Python 3.11 and ROS from the community wheels. x86-64 only.
FROM python:3.11-slim-bookworm AS l515
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends cmake g++ libusb-1.0-0 make \
    && rm -rf /var/lib/apt/lists/*
ENV PIP_NO_CACHE_DIR=1
WORKDIR /opt/manivid3d
COPY . .
RUN make workspace && .venv/bin/pip install pyrealsense2==2.54.2.5684
ENTRYPOINT ["/opt/manivid3d/scripts/ros-env"]
CMD ["install/manivid3d_perception/lib/manivid3d_perception/camera"]

FROM ros:jazzy-ros-base AS jazzy
# Neither archive keeps old versions, so pinned ones would soon stop building.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgl1 libglib2.0-0t64 libusb-1.0-0 libvulkan1 \
       python3-dev python3-venv ros-jazzy-control-msgs ros-jazzy-controller-manager-msgs \
       ros-jazzy-rviz2 ros-jazzy-sensor-msgs-py \
       ros-jazzy-tf-transformations ros-jazzy-tf2-ros-py \
    && rm -rf /var/lib/apt/lists/*
ENV PIP_NO_CACHE_DIR=1
WORKDIR /opt/manivid3d
COPY . .
ARG EXTRAS=realsense,view
SHELL ["/bin/bash", "-o", "pipefail", "-c"]
# tf_transformations needs a transforms3d that knows NumPy 2, which Ubuntu's does not.
# The arm's SDK comes last and unconstrained, because it pins a gRPC of its own.
# hadolint ignore=SC1091
RUN source /opt/ros/jazzy/setup.bash \
    && make workspace \
    && .venv/bin/pip install -c constraints.txt -e ".[${EXTRAS}]" transforms3d \
    && find docker -name '*.whl' -exec .venv/bin/pip install {} +
ENTRYPOINT ["/opt/manivid3d/scripts/ros-env"]
CMD ["manivid3d", "ros-demo"]
