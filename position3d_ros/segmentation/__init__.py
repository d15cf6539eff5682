"""Segmenters divide a scene into candidates: the things that a sentence may mean."""
