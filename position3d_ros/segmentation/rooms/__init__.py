"""This package segments a fused room, whose things are too large for the tabletop segmenter."""
