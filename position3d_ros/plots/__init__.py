"""This package draws answers and evaluations."""
