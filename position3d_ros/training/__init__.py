"""Training the default model on generated data."""
