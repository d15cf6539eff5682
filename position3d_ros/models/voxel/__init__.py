"""Both papers' networks take voxels and word pieces, and give masks over tokens. This package is what they share."""
