"""This package writes sentences about generated scenes."""
