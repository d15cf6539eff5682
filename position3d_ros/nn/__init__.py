"""Pretrained encoders, small layers and checkpoints."""
