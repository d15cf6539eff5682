"""Sparse convolution over voxel grids, and the two papers' U-Nets."""
