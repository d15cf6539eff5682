"""This package is the `position3d` command, with a module for each subcommand."""
