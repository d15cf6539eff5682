"""This package implements Position3D (Wang et al., CVPR 2026). Equation numbers are those of the paper."""
