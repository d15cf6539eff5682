.PHONY: setup demo test lint

setup:
	@scripts/setup

demo: setup
	scripts/run python -m position3d_ros.ros.demo demo

test: setup
	scripts/run python -m pytest

lint: setup
	scripts/run ruff check .
	scripts/run ruff format --check .
	scripts/run mypy
