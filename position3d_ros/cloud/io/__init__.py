"""Readers of files and recordings."""
