# Each target sets up what it needs. A set-up step runs again only when its inputs change.
.PHONY: demo ros-demo test lint workspace clean distclean
.NOTPARALLEL:

BIN := .venv/bin
ROS := $(or $(ROS_DISTRO),wheels)
# Tests of nodes fill the cores with their own processes, so only the others run side by side.
PYTEST := MUJOCO_GL=osmesa scripts/ros-env pytest --require-ros
PYTHON_INPUTS := pyproject.toml constraints.txt scripts/setup
WORKSPACE_INPUTS := scripts/colcon_package.py $(wildcard launch/*.* config/*.* \
  $(foreach package,src/* ros_wheels/*,$(addprefix $(package)/,package.xml setup.* CMakeLists.txt msg/* action/*)))

demo: .venv/.base
	$(BIN)/manivid3d demo $(ARGS)

ros-demo: workspace
	scripts/ros-env manivid3d ros-demo $(ARGS)

# Few of the installed modules are ever imported, so each is compiled when it first is, and kept.
test: export PIP_COMPILE := false
test: export PYTHONDONTWRITEBYTECODE :=
# The build and the type check each keep one core busy, so they run side by side.
test: .venv/.dev .venv/.ros-$(ROS)
	@scripts/setup libraries
	$(MAKE) workspace & build=$$!; $(MAKE) lint; linted=$$?; wait $$build && exit $$linted
ifdef ARGS
	$(PYTEST) $(ARGS)
else
	$(PYTEST) -m 'not nodes' -n 2 --dist loadfile
	$(PYTEST) -m nodes
endif

lint: .venv/.dev .venv/.ros-$(ROS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

workspace: install/.built-$(ROS)

clean:
	rm -rf build install log dist

distclean: clean
	rm -rf .venv

.venv/.base: $(PYTHON_INPUTS)
	scripts/setup base
	@touch $@

.venv/.dev: .venv/.base
	scripts/setup dev
	@touch $@

.venv/.ros-$(ROS): .venv/.base
	scripts/setup ros
	@touch $@

install/.built-$(ROS): .venv/.ros-$(ROS) $(WORKSPACE_INPUTS)
	scripts/setup workspace
	@touch $@
