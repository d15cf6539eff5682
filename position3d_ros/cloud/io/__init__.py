"""This package reads clouds and images from files and from ROS bags."""
