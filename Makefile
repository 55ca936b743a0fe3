# Each target sets up what it needs. A set-up step runs again only when its inputs change.
.PHONY: demo ros-demo test prepare lint docs workspace clean distclean
.NOTPARALLEL:

BIN := .venv/bin
ROS := $(or $(ROS_DISTRO),wheels)
# Tests already fill the cores, so idle BLAS and OpenMP threads that spin would only slow them.
THREADS := OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive
PYTEST := MUJOCO_GL=osmesa $(THREADS) scripts/ros-env pytest --require-ros
# The longest files come first as they are collected, so neither worker is left alone at the end.
WORKERS := -n 2 --dist loadfile --no-loadscope-reorder --durations 40
KERNELS := $(BIN)/python tools/compile_kernels.py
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
test: export PYTHONPATH := $(CURDIR)/tools/test_site$(if $(PYTHONPATH),:$(PYTHONPATH))
# Installing, building and linting each keep one core busy, so the kernels compile beside them; a
# second time, if an installation got in the way. Tests of nodes wait much, so the others fill in.
test: .venv/.base
	$(KERNELS) 2>/dev/null & kernels=$$!; trap 'kill $$kernels' INT TERM; \
	  $(MAKE) prepare; prepared=$$?; { wait $$kernels || $(KERNELS); } && exit $$prepared
ifdef ARGS
	$(PYTEST) $(ARGS)
else
	nice -n 19 env $(PYTEST) -m 'not nodes and not slow' $(WORKERS) >log/tests.log 2>&1 & rest=$$!; \
	  trap 'kill $$rest' INT TERM; \
	  $(PYTEST) -m 'nodes and not slow'; nodes=$$?; wait $$rest; rest=$$?; cat log/tests.log; exit $$((nodes | rest))
endif

prepare: .venv/.dev .venv/.ros-$(ROS)
	@scripts/setup libraries
	@mkdir -p log
	$(MAKE) workspace & build=$$!; $(MAKE) lint; linted=$$?; wait $$build && exit $$linted

lint: .venv/.dev .venv/.ros-$(ROS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev workspace
	scripts/ros-env python tools/write_reference.py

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
