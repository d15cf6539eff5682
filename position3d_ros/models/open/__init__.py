"""`position3d-open` is the default model: segmenters, candidates, appearance, and a narrow Position3D decoder."""
