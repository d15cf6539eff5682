"""This package holds a model-written corpus of what people say near a robot, from which the reader learns."""
