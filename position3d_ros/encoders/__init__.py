"""This package downloads and runs the pretrained image and text encoders."""
