"""What the two papers' networks share: voxels and word pieces in, masks over tokens out."""
