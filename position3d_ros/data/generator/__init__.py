"""This package generates tabletops and rooms, views them with a simulated RGB-D camera, and describes them."""
