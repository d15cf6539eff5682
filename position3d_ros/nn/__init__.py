"""This package holds what the networks share: layers, losses, sparse convolution, devices and checkpoints."""
