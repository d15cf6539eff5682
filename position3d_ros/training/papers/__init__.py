"""This package trains Position3D and RefMask3D as their papers do."""
