"""This package trains the networks of `position3d-open` on generated scenes."""
