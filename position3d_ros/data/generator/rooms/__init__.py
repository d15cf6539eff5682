"""This package generates furnished rooms, and scans them as a handheld camera would."""
