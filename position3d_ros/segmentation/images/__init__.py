"""An image segmenter outlines things in pictures of a cloud, and its masks are lifted to the points."""
