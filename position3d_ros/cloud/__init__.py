"""Point clouds, and the formats that they arrive in."""
