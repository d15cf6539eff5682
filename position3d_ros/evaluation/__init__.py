"""Measuring accuracy and time."""
