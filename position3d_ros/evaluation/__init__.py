"""This package measures accuracy and time."""
