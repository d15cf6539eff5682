"""The `position3d` command."""
