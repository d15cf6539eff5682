"""This package implements sparse convolution over voxel grids, and the U-Nets of Position3D and RefMask3D."""
