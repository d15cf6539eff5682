"""Data sets on disk, and the generator of scenes and sentences."""
