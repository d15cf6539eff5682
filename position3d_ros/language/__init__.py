"""This package reads a sentence, before any scene is consulted."""
