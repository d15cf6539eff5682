.PHONY: setup demo test lint stress

setup:
	@scripts/setup

demo: setup
	scripts/run python -m position3d_ros.ros.tools.demo demo

# Two workers with a thread each, since the node's tests mostly wait. test/conftest.py shares the tests out.
test: setup
	OMP_NUM_THREADS=1 scripts/run python -m pytest --numprocesses 2 --dist loadgroup

stress: setup
	scripts/run python -m position3d_ros.ros.tools.stress

lint: setup
	scripts/run ruff check .
	scripts/run ruff format --check .
	scripts/run mypy
