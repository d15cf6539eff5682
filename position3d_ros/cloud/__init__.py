"""This package holds the PointCloud class, and reads clouds from files, bags and sensor messages."""
