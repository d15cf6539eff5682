"""This package holds plain geometric functions on arrays of points. Lengths are in metres."""
