"""This package segments a close view of a workspace, such as a table, a shelf or a bin."""
