"""Plain functions on arrays of points. Lengths are in metres."""
