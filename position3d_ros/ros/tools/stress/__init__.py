"""`make stress`: trials of the real node over DDS, on loopback. Each returns its figures, and whether it `passed`."""
