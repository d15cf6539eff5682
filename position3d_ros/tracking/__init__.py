"""This package follows a scene over time: it detects changes, reuses what has not changed, and keeps objects' ids."""
