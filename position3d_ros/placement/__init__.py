"""This package finds a free, supported spot for a thing in, on or beside a place."""
