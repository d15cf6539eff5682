"""Fused rooms: no one viewpoint, no pictures, and things too large for a tabletop's grouping."""
