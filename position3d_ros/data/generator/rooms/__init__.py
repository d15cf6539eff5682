"""Furnished rooms, scanned as a handheld camera would."""
