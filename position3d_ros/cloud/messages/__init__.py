"""This package decodes the layouts of ROS's sensor messages, without importing ROS."""
