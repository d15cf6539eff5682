"""This package fuses the frames of moving cameras into one map."""
