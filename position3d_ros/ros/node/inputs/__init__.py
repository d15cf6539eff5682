"""This package receives the node's clouds, images and transforms."""
