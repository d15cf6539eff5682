"""`position3d-open`: Position3D at a small width, over segments and phrase matches."""
