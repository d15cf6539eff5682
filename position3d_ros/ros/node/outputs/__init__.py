"""This package publishes the node's answers."""
