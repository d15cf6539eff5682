"""This package implements RefMask3D (He and Ding, ACM MM 2024). Equation numbers are those of the paper."""
