"""This package trains the default model and the papers' models."""
