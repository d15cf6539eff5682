"""This package is the grounding node."""
