"""Generated tabletops, seen by a simulated RGB-D camera, and sentences about them."""
