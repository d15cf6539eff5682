"""`position3d prepare`: ScanNet with its annotations, or a user's labelled clouds, as a data set."""
