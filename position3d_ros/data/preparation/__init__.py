"""This package converts ScanNet with its annotations, or a user's labelled clouds, into a data set."""
